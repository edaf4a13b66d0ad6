# shellcheck shell=bash
# lab: guests only
# Takes the device, and then the link, from under busy connections. It is not among the lab's jobs
# because it does not pass: see "Known faults" in doc/reliability.md.
role=server
((NODE == 1)) || role=client
export DAPL_ACK_TIMER=16

# during NAME COMMAND...: node 1 runs the command while each provider has a connection in use.
during() {
	local name=$1 ia pid pids=() status=0
	shift
	for ia in cma scm ucm; do
		"$BUILD/test/reliability/outage" "$ia" "$role" "$SHARE/$name-$ia" &
		pids+=($!)
	done
	for ia in cma scm ucm; do await "$SHARE/$name-$ia.$role"; done
	barrier "$name-busy"
	((NODE == 2)) || "$@" || status=1
	for pid in "${pids[@]}"; do wait "$pid" || status=1; done
	barrier "$name-over"
	return "$status"
}

restore() {
	ip link set "$NETDEV" up
	[[ -e /sys/class/infiniband/$DEVICE ]] || rdma link add "$DEVICE" type rxe netdev "$NETDEV"
	until [[ $(<"/sys/class/infiniband/$DEVICE/ports/1/state") == *ACTIVE ]]; do nap; done
}
trap restore EXIT

during device rdma link delete "$DEVICE"
restore
barrier restored
during link ip link set "$NETDEV" down
