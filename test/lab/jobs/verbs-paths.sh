# shellcheck shell=bash
# lab: guests only
# lab: extended
# Paths between hosts: one that dies under idle connections, and one with a small MTU. The first part
# has the default settings, and a peer on uDAPL 2.1 shows that it tolerates the probes.
need_reference
status=0

fail() {
	echo "$*"
	status=1
}

# Node 1 serves. start NAME IA SECONDS [VARIABLE=VALUE...]
start() {
	local stem=$SHARE/$1 role=server
	((NODE == 1)) || { await "${stem}1.listening" && role=$SERVER; }
	env "${@:4}" "$BUILD/test/verbs/idle" "$2" "$role" 1 "$3" "$stem$NODE" >"$stem$NODE.out" 2>&1 &
}

# finish PATTERN NAME...: what each printed must match.
finish() {
	local name
	for name in "${@:2}"; do await "$SHARE/$name$NODE.reported"; done
	barrier "$2-reported"
	restore
	barrier "$2-restored"
	for name in "${@:2}"; do
		: >"$SHARE/$name$NODE.over"
		echo "$name: $(<"$SHARE/$name$NODE.out")"
		[[ $(<"$SHARE/$name$NODE.out") =~ $1 ]] || fail "$name: that does not match $1"
	done
	wait
	barrier "$2-over"
}

restore() {
	tc qdisc del dev "$NETDEV" root 2>/dev/null || true
	tc qdisc del dev "$NETDEV" ingress 2>/dev/null || true
}
trap restore EXIT

for ia in cma scm ucm; do start "cut-$ia" $ia 45; done
for ia in cma scm ucm; do await "$SHARE/cut-$ia$NODE.connected"; done
barrier connected
tc qdisc add dev "$NETDEV" root netem loss 100%
finish 'stopped answering.*broken after' cut-{cma,scm,ucm}

for theirs in 1 2; do
	setting=DAPL_KEEPALIVE_MS=200
	((NODE != theirs)) || setting=LD_LIBRARY_PATH=$REFERENCE_LIB
	for ia in cma scm; do start "mixed$theirs-$ia" $ia 4 "$setting" DAPL_ACK_TIMER=15; done
	finish '^nothing after' "mixed$theirs"-{cma,scm}
done

# The ports' MTU is 1024, and node 1 drops the packets that are longer than that.
write_across() {
	local log=$SHARE/$1$NODE.out peer=()
	((NODE == 1)) || { await "$SHARE/$1.listening" && peer=(-h "$SERVER"); }
	env "${@:3}" DAPL_ACK_TIMER=15 timeout 30 dtest -P "$2" -b 4096 -B 1 "${peer[@]}" >"$log" 2>&1 &
	if ((NODE == 1)); then
		until grep -q ':3DD4 0*:0000 0A' /proc/net/tcp{,6}; do nap; done
		: >"$SHARE/$1.listening"
	fi
	wait $!
}

if ((NODE == 1)); then
	tc qdisc add dev "$NETDEV" ingress
	tc filter add dev "$NETDEV" ingress protocol ip u32 match u16 0x400 0x400 at 2 action drop
fi
for ia in scm ucm; do
	! write_across "narrow-$ia" $ia || fail "$ia: long packets crossed the narrow path"
	((NODE == 1)) || grep 'DAPL_IB_MTU' "$SHARE/narrow-${ia}2.out" || fail "$ia: the MTU was not named"
done
write_across lowered scm DAPL_IB_MTU=512 || fail "the remedy did not work"
exit $status
