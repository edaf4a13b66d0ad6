#!/bin/bash
# The diagnoses of a network interface, in a namespace of the test's own.
# shellcheck source=test/tools/datinfo/common.sh
. "$SOURCE/test/tools/datinfo/common.sh"
isolate

entry tcp libdaplofi.so.2 "near 0" >dat.conf
diagnoses tcp no-device "no interface or address near"
ip link add near type veth peer name far || skip "no veth"
diagnoses tcp link-down near
ip link set lo up
ip link set near up
ip link set far up
for _ in {1..100}; do
	[[ $(ip -o link show near) != *"state UP"* ]] || break
	sleep 0.1
done
diagnoses tcp no-address near
ip address add 192.0.2.1/24 dev near
diagnoses tcp ok null --test
like "its address" "$out" '"RC",[[:space:]]+"UD".*"address": "192.0.2.1"'

ip address add 198.51.100.1/24 dev far
printf '198.51.100.9 other\r\n198.51.100.1\tfast.example Fast # near\r\n' >hosts
echo "hosts: files" >nsswitch.conf
mount --bind hosts /etc/hosts
[[ ! -e /etc/nsswitch.conf ]] || mount --bind nsswitch.conf /etc/nsswitch.conf
for choice in fast 198.51.100.0/24 198.51.0.0/17,near absent,203.0.113.0/24,far,near; do
	entry tcp libdaplofi.so.2 "$choice 0" >dat.conf
	diagnoses tcp ok null
	like "the address of $choice" "$out" '"address": "198.51.100.1"'
done
entry tcp libdaplofi.so.2 "other 0" >dat.conf
diagnoses tcp no-device other
DAT_ADAPTER=ofa-v2-tcp DAPL_TCP_INTERFACE="eth7, 198.51.100.0/24" diagnoses ofa-v2-tcp ok null
like "DAPL_TCP_INTERFACE" "$out" '"address": "198.51.100.1"'
