#!/bin/bash
# The fabrics that are present, and the names that a DAT 1.2 program sees.
# shellcheck source=test/tools/datinfo/common.sh
. "$SOURCE/test/tools/datinfo/common.sh"
isolate
ip link set lo up

old_entry() { echo "$1 u1.2 nonthreadsafe default $2 dapl.1.2 \"$3\" \"\""; }
{
	old_entry OpenIB-cma libdaplcma.so.1 "absent0 0"
	old_entry OpenIB-local libdaplshm.so.2 "shm 0"
	old_entry vendor libvendor.so.1 ""
	entry tcp libdaplofi.so.2 "lo 0"
} >dat.conf

exits 0
like "a 2.0 program's view" "$out" $'\nOpenIB-local [^\n]*not DAT 2\n'
like "the list, of working names" "$out" "lists adapters sees: OpenIB-local tcp$"
exits 0 --dat-1.2 --test
like "a 1.2 program's view" "$out" $'\nOpenIB-local +shm [^\n]*ok \\(RC and UD passed\\)\ntcp [^\n]* ok .*\nvendor [^\n]*retired'
[[ ! -e $LIBS/libdaplofa.so.2 ]] || diagnoses OpenIB-cma no-device absent0 --dat-1.2
diagnoses OpenIB-cma-1 unknown-name "add --dat-1.2"

# An empty /sys/class stands for a machine with no devices.
mount -t tmpfs none /sys/class || skip "cannot cover /sys/class"
{
	entry shm libdaplshm.so.2 "shm 0"
	echo 'efa u2.0 threadsafe default libdaplofi.so.2 dapl.2.0 "lo 0" "fabric=efa"'
} >dat.conf
exits 0
like "an absent fabric" "$out" $'\nefa +fabric:efa [^\n]*no such device'
like "no fabrics" "$out" "Fabrics: EFA \(efa\) absent, Slingshot \(cxi\) absent, Omni-Path \(psm2\) absent$"
diagnoses efa no-device "fabric efa"

mkdir -p /sys/class/cxi/cxi0
entry shm libdaplshm.so.2 "shm 0" >dat.conf
exits 0 --json
like "Slingshot" "$out" '"EFA": false,[[:space:]]+"Slingshot": true,.*"dat_1_2_names": \[[[:space:]]+"shm"'
