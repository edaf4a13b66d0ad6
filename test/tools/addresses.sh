#!/bin/bash
# The tools find their server when its adapter's address would not lead to it. Two network
# namespaces stand for two hosts, joined by a veth pair.
# shellcheck source=test/tools/common.sh
. "$SOURCE/test/tools/common.sh"
[[ ${OWN_NETWORK:-} ]] || exit 77
unset DAPL_TCP_INTERFACE

start other unshare -n sh -c 'echo ready; exec sleep 200'
will_say other ready
other=(nsenter --preserve-credentials -t "${pids[other]}" -n)
"${other[@]}" ip link set lo up
ip link add cluster type veth peer name cluster netns "${pids[other]}" || exit 77
ip address add 10.77.0.1/24 dev cluster
"${other[@]}" ip address add 10.77.0.2/24 dev cluster
ip link set cluster up
"${other[@]}" ip link set cluster up

is_up() { [[ $("${@:2}" ip -o link show "$1") == *"state UP"* ]]; }
eventually "the link stays down" is_up cluster
eventually "the link stays down" is_up cluster "${other[@]}"

# add_nat [COMMAND...]: gives a host a default route through NAT, with the same address on each.
add_nat() {
	"$@" ip link add nat type veth peer name gateway
	"$@" ip link set nat up
	"$@" ip link set gateway up
	"$@" ip address add 192.168.121.15/24 dev nat
	"$@" ip route add default via 192.168.121.1
	eventually "the link stays down" is_up nat "$@"
}

# reaches HOST TOOL ARGUMENT...
reaches() {
	start server "${@:2}" -P ofa-v2-tcp --timeout 30
	run 0 "${other[@]}" "${@:2}" -P ofa-v2-tcp --timeout 30 -h "$1"
	ends server 0
}

export DAT_OVERRIDE=
add_nat
# The client has no route to the address of the server's adapter.
reaches 10.77.0.1 dtest -b 4096 -B 10
says server 'address 192\.168\.121\.15'

# That address is now the client's own as well.
add_nat "${other[@]}"
reaches 10.77.0.1 dtest -b 4096 -B 10
reaches 10.77.0.1 dtestx -u

ip address add fd77::1/64 dev cluster nodad || exit 0
"${other[@]}" ip address add fd77::2/64 dev cluster nodad
echo 'ofa-v2-tcp u2.0 nonthreadsafe default libdaplofi.so.2 dapl.2.0 "fd77::1 0" ""' >server.conf
sed s/::1/::2/ server.conf >client.conf
other+=(env DAT_OVERRIDE=client.conf)
DAT_OVERRIDE=server.conf reaches fd77::1 dtest -b 4096 -B 10
