# shellcheck shell=bash
# What every job can call. Starting a process is slow under emulation, so the waits start none.

nap() {
	read -rt 0.1 -u "$NAP_FD" || true
}

await() {
	until [[ -e $1 ]]; do
		if [[ -e $SHARE/status$((3 - NODE)) && ! -e $1 ]]; then
			echo "the other node ended before ${1##*/}"
			return 1
		fi
		nap
	done
}

barrier() {
	: >"$SHARE/barrier.$1.$NODE"
	await "$SHARE/barrier.$1.$((3 - NODE))"
}

# For a guest's job whose tests change the node's address, in case one fails before changing it back.
restore_address() {
	local own=ADDRESS$NODE
	[[ $(ip -4 -o address show dev "$NETDEV") != *" ${!own}/24 "* ]] || return 0
	ip -4 address flush dev "$NETDEV"
	ip address add "${!own}/24" dev "$NETDEV"
}

# Makes a guest's device anew, with rxe or siw.
use_driver() {
	rdma link delete "$DEVICE"
	rdma link add "$DEVICE" type "$1" netdev "$NETDEV"
}

need_reference() {
	[[ $REFERENCE ]] && return
	echo "uDAPL 2.1's binaries are not available"
	exit 77
}

# A pipe that never has data, for nap to time out on.
NAP_FIFO=$(mktemp -u)
mkfifo "$NAP_FIFO"
exec {NAP_FD}<>"$NAP_FIFO"
rm "$NAP_FIFO"
