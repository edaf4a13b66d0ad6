# shellcheck shell=bash
# lab: guests only
# lab: timeout 150
# Discovery on a real sysfs, and each registry with the other's verbs providers.
# shellcheck source=test/registry/common.sh
. "$SOURCE/test/registry/common.sh"
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"
ours=$PREFIX/lib

# Runs a command as on a machine with no dat.conf.
bare() {
	# shellcheck disable=SC2016
	unshare -m bash -ec '[[ ! -d $PREFIX/etc ]] || mount -t tmpfs none "$PREFIX/etc"
		for conf in {/etc,/etc/rdma,/usr/local/etc}/dat.conf; do
			[[ ! -e $conf ]] || mount --bind /dev/null "$conf"
		done
		exec "$@"' - "$@"
}

like "discovery" "$(bare "$LOADER" "$ours/libdat2.so.2" list maps | xargs)" \
	"^ofa-v2-$NETDEV ofa-v2-cma-roe-$NETDEV ofa-v2-$DEVICE-1 ofa-v2-$DEVICE-1s ofa-v2-$DEVICE-1u ofa-v2-shm-tcp ofa-v2-tcp ofa-v2-shm$"
barrier discovered
if ((NODE == 1)); then role=(-s); else role=(-h "$SERVER"); fi
out=$(bare timeout 60 dtestx -u "${role[@]}") || fail "dtestx -u: $out"
like "dtestx -u with no dat.conf" "$out" " on ofa-v2-$NETDEV, .*PASSED"

need_reference
export DAT_OVERRIDE=$work/dat.conf
if ((NODE == 2)); then
	registry=("$ours/libdat2.so.2") providers=$REFERENCE_LIB
else
	registry=("$REFERENCE_LIB/libdat2.so.2" global) providers=$ours
fi
{
	entry cma "$providers/libdaplofa.so.2" "$NETDEV 0"
	entry scm "$providers/libdaploscm.so.2" "$DEVICE 1"
	entry ucm "$providers/libdaploucm.so.2" "$DEVICE 1"
} >"$DAT_OVERRIDE"
same "$providers under ${registry[0]}" \
	"$("$LOADER" "${registry[@]}" open={cma,scm,ucm} open={cma,scm,ucm} | xargs)" "ok ok ok ok ok ok"

# Node 1 serves with their registry and our provider, and node 2 calls the other way about.
barrier mixed
run_case theirs/theirs ours/ours cma dtestx
matrix_verdict
