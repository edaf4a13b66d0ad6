# shellcheck shell=bash
# For jobs that separate the two nodes while they are connected.
role=server
((NODE == 1)) || role=client

cut_link() {
	tc qdisc add dev "$NETDEV" root netem loss 100%
}

down_port() {
	((NODE == 2)) || ip link set "$NETDEV" down
}

delete_device() {
	((NODE == 2)) || rdma link delete "$DEVICE"
}

restore() {
	tc qdisc del dev "$NETDEV" root 2>/dev/null || true
	ip link set "$NETDEV" up
	[[ -e /sys/class/infiniband/$DEVICE ]] || rdma link add "$DEVICE" type rxe netdev "$NETDEV"
	until [[ $(<"/sys/class/infiniband/$DEVICE/ports/1/state") == *ACTIVE ]]; do nap; done
}
trap restore EXIT

# during FAULT KIND IA...: calls FAULT while each IA has a connection in use. outage.c has the kinds.
during() {
	local fault=$1 kind=$2 name=$1-$2 ia status=0
	local -A pids
	shift 2
	for ia; do
		"$BUILD/test/reliability/outage" "$ia" "$role" "$kind" "$SHARE/$name-$ia" &
		pids[$ia]=$!
	done
	reach busy
	"$fault"
	reach ready
	restore
	barrier "$name-restored"
	for ia; do : >"$SHARE/$name-$ia.restored"; done
	for ia; do wait "${pids[$ia]}" || status=1; done
	return "$status"
}

# Waits until every program on both nodes is at that stage, or has ended without reaching it.
reach() {
	for ia in "${!pids[@]}"; do
		until [[ -e $SHARE/$name-$ia.$role-$1 ]] || ! kill -0 "${pids[$ia]}" 2>/dev/null; do nap; done
	done
	barrier "$name-$1"
}
