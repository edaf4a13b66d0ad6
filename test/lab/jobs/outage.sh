# shellcheck shell=bash
# lab: guests only
# lab: extended
# Takes the device from under busy connections, and first the link if OUTAGE_LINK is set.
role=server
((NODE == 1)) || role=client
export DAPL_ACK_TIMER=16

restore() {
	ip link set "$NETDEV" up
	[[ -e /sys/class/infiniband/$DEVICE ]] || rdma link add "$DEVICE" type rxe netdev "$NETDEV"
	until [[ $(<"/sys/class/infiniband/$DEVICE/ports/1/state") == *ACTIVE ]]; do nap; done
}
trap restore EXIT

# during NAME "IA..." once|again COMMAND...: node 1 runs the command while each IA has a connection in
# use. With "again", the same processes connect once more when the outage is over.
during() {
	local name=$1 ias=$2 times=$3 ia pid pids=() status=0
	shift 3
	for ia in $ias; do
		"$BUILD/test/reliability/outage" "$ia" "$role" "$times" "$SHARE/$name-$ia" &
		pids+=($!)
	done
	for ia in $ias; do await "$SHARE/$name-$ia.$role"; done
	barrier "$name-busy"
	((NODE == 2)) || "$@" || status=1
	for ia in $ias; do await "$SHARE/$name-$ia.$role-ended"; done
	barrier "$name-over"
	restore
	barrier "$name-restored"
	for ia in $ias; do : >"$SHARE/$name-$ia.restored"; done
	for pid in "${pids[@]}"; do wait "$pid" || status=1; done
	return "$status"
}

# This can stall or panic the guest's kernel, so it runs only when asked for.
if [[ ${OUTAGE_LINK-} ]]; then
	during link "scm ucm" again ip link set "$NETDEV" down

	# The kernel's own handshake queue does not survive cma's disconnect over a link that is down.
	# Only a new device mends it: see doc/reliability.md.
	during cma-link cma once ip link set "$NETDEV" down
	rdma link delete "$DEVICE"
	restore
	barrier mended
fi

during device "cma scm ucm" once rdma link delete "$DEVICE"
