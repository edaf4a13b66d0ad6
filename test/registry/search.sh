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
same "no dat.conf" "$(run list maps)" "ofa-v2-shm-tcp ofa-v2-tcp ofa-v2-shm"
same "a discovered entry" "$(run open=ofa-v2-shm)" ok
same "DAT_DISCOVER=0" "$(DAT_DISCOVER=0 run list)" ""

places=(/usr/local/etc /etc/rdma /etc)
[[ ! -d $sysconfdir || " ${places[*]} " == *" $sysconfdir "* ]] || places+=("$sysconfdir")
for directory in "${places[@]}"; do
	mkdir -p "$directory"
	entry "in$directory" "$MOCK" "" >"$directory/dat.conf"
	expected=$directory
	[[ ! -f $sysconfdir/dat.conf ]] || expected=$sysconfdir
	same "with $directory" "$(run list)" "in$expected ofa-v2-shm-tcp ofa-v2-tcp ofa-v2-shm"
done
for directory in "${places[@]}"; do
	for other in "${places[@]}"; do cp "$SOURCE/dat/dat.conf" "$other"; done
	same "only samples" "$(run list)" "ofa-v2-ib0 ofa-v2-shm-tcp ofa-v2-tcp ofa-v2-shm"
	entry site "$MOCK" "" >>"$directory/dat.conf"
	same "samples hide no file in $directory" "$(run list)" "ofa-v2-ib0 site ofa-v2-shm-tcp ofa-v2-tcp ofa-v2-shm"
done
same "DAT_OVERRIDE" "$(DAT_OVERRIDE=/dev/null run list)" ""

tcp_interface lo
DAPL_TCP_INTERFACE=192.0.2.9 tcp_interface 192.0.2.9
same "a named interface" "$(DAPL_TCP_INTERFACE=show run open=ofa-v2-tcp)" "[show 0] ok"

# add NAME ADDRESS [bridge] makes a running interface.
add() {
	ip link add "p$1" type veth peer name "${3:+q}$1" || skip "no veth"
	if [[ ${3-} ]]; then
		ip link add "$1" type bridge || skip "no bridges"
		ip link set "q$1" master "$1" up
	fi
	ip address add "$2" dev "$1"
	ip link set "p$1" up
	ip link set "$1" up
	for _ in {1..100}; do
		[[ $(ip -o link show "$1") != *'state UP'* ]] || return 0
		sleep 0.1
	done
	fail "$1 does not come up"
}

ip link set lo up
ip link add unplugged type veth peer name punplugged || skip "no veth"
ip address add 203.0.113.1/24 dev unplugged
tcp_interface lo

# Each of these is better than all before it, though the kernel lists it later.
add docker0 172.17.0.1/16 bridge
add bmc 169.254.3.1/16
tcp_interface bmc
if [[ -e /proc/net/if_inet6 ]]; then
	add six 2001:db8::1/64
	tcp_interface six
fi
add br0 203.0.113.2/24 bridge
tcp_interface br0
add nat 10.0.2.15/24
ip route add default dev nat
add first 192.0.2.1/24
tcp_interface first
add show 169.254.4.1/16
ip route replace default dev show
tcp_interface first
ip address add 198.51.100.1/24 dev show
tcp_interface 198.51.100.1
ip address del 169.254.4.1/16 dev show
same "a chosen interface" "$(run open=ofa-v2-tcp)" "[show 0 listen=any] ok"
same "with shared memory" "$(run open=ofa-v2-shm-tcp)" "[show 0 local=shm listen=any] ok"
ip address add 198.51.100.2/24 dev show
ip route replace default dev show src 198.51.100.2
tcp_interface 198.51.100.2
ip address add 203.0.113.77/32 dev lo
ip route replace default dev show src 203.0.113.77
tcp_interface 203.0.113.77
ip route replace default dev br0
ip address del 203.0.113.77/32 dev lo
tcp_interface br0

for interface in docker0 bmc six br0 nat first show; do ip link set "$interface" down 2>/dev/null || true; done
ip address add 198.51.100.7/32 dev lo
tcp_interface 198.51.100.7
