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
