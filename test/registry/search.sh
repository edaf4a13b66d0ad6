#!/bin/bash
# The real search path and discovery, in namespaces whose files and interfaces are the test's.
# shellcheck source=test/registry/common.sh
. "$SOURCE/test/registry/common.sh"
isolate

# shellcheck disable=SC2016
sysconfdir=$(MAKEFLAGS='' make -s -C "$BUILD" -o Makefile --eval='where: ; @echo $(sysconfdir)' where)
cp "$LIBS/libdat2.so.2" "$work"
cp "$MOCK" "$work/libdaplshm.so.2"
cp "$MOCK" "$work/libdaplofi.so.2"

run() {
	"$LOADER" "$work/libdat2.so.2" "$@" 2>&1 | xargs
}

tcp_interface() {
	like "ofa-v2-tcp" "$(DAT_DBG_TYPE=4 run list)" "ofa-v2-tcp: libdaplofi.so.2 $1 0"
}

for directory in /usr/local "$sysconfdir" /etc; do
	[[ $BUILD != /usr/local/* ]] || skip "the build is in the way"
	[[ ! -d $directory ]] || mount -t tmpfs none "$directory"
done
same "no dat.conf" "$(run list maps)" "ofa-v2-tcp ofa-v2-shm"
same "a discovered entry" "$(run open=ofa-v2-shm)" ok
same "DAT_DISCOVER=0" "$(DAT_DISCOVER=0 run list)" ""

places=(/usr/local/etc /etc/rdma /etc)
[[ ! -d $sysconfdir || " ${places[*]} " == *" $sysconfdir "* ]] || places+=("$sysconfdir")
for directory in "${places[@]}"; do
	mkdir -p "$directory"
	entry "in$directory" "$MOCK" "" >"$directory/dat.conf"
	expected=$directory
	[[ ! -f $sysconfdir/dat.conf ]] || expected=$sysconfdir
	same "with $directory" "$(run list)" "in$expected ofa-v2-tcp ofa-v2-shm"
done
same "DAT_OVERRIDE" "$(DAT_OVERRIDE=/dev/null run list)" ""

tcp_interface lo
DAPL_TCP_INTERFACE=192.0.2.9 tcp_interface 192.0.2.9
ip link add first type veth peer name second || skip "no veth"
ip address add 192.0.2.1/24 dev first
ip address add 198.51.100.1/24 dev second
tcp_interface lo
ip link set first up
ip link set second up
for _ in {1..100}; do
	[[ $(ip -o link show | grep -c 'state UP') != 2 ]] || break
	sleep 0.1
done
for interface in first second; do
	ip route replace default dev "$interface"
	tcp_interface "$interface"
done
