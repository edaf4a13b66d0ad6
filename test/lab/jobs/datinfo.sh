# shellcheck shell=bash
# lab: guests only
# lab: timeout 150
# datinfo on a verbs device. Node 1 takes away its address and link, node 2 the right to use it.
# shellcheck source=test/tools/datinfo/common.sh
. "$SOURCE/test/tools/datinfo/common.sh"

# all_are CODE checks the three providers in one run, as starting a process is slow here.
all_are() {
	exits 1 --json cma scm ucm
	same "IAs that are $1, in $out" "$(grep -c "\"status\": \"$1\"" <<<"$out")" 3
}

describe() {
	entry cma libdaplofa.so.2 "$1 0"
	entry scm libdaploscm.so.2 "$2"
	entry ucm libdaploucm.so.2 "$2"
}

if ((NODE == 1)); then
	describe "$NETDEV" "$DEVICE 1" >dat.conf
	exits 0 --test
	same "IAs that pass, in $out" "$(grep -c 'RC and UD passed' <<<"$out")" 3
	describe lo "mlx5_9 1" >dat.conf
	all_are no-device

	describe "$NETDEV" "$DEVICE 1" >dat.conf
	trap 'ip address replace "$SERVER/24" dev "$NETDEV"; ip link set "$NETDEV" up; rm -r "$work"' EXIT
	ip address del "$SERVER/24" dev "$NETDEV"
	diagnoses cma no-address "$NETDEV"
	ip address add "$SERVER/24" dev "$NETDEV"
	ip link set "$NETDEV" down
	all_are link-down
	DAT_OVERRIDE='' exits 1
	like "a working shm hides nothing" "$out" "ofa-v2-shm .* ok.*ofa-v2-$DEVICE-1u [^;]* link down"
	ip link set "$NETDEV" up
	for _ in {1..20}; do
		if datinfo cma scm >/dev/null; then break; fi
	done
	exits 0
else
	describe "$NETDEV" "$DEVICE 1" >dat.conf
	cat >confined <<-'END'
		#!/bin/bash
		[[ ! ${HIDE:-} ]] || mount -t tmpfs none /dev/infiniband
		[[ ! ${DENY:-} ]] || { cp -a /dev/infiniband nodes && chmod 0 nodes/* && mount --bind nodes /dev/infiniband; }
		ulimit -l "${LOCKED:-unlimited}"
		exec setpriv --bounding-set=-ipc_lock,-dac_override,-dac_read_search "$@"
	END
	WRAPPER="unshare -m bash confined"
	HIDE=1 all_are no-device-file
	DENY=1 all_are no-permission
	LOCKED=8192 all_are low-memlock
	LOCKED=0 all_are low-memlock
	WRAPPER="prlimit --memlock=65536" diagnoses cma ok null
fi
barrier restored
