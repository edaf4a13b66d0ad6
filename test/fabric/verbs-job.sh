# shellcheck shell=bash
# lab: timeout 1800
# The fabric link on libfabric's verbs;ofi_rxm: between the nodes, and then a suite on each.
# It is too slow for CI: run it with `test/lab/run build test/fabric/verbs-job.sh`.
# shellcheck source=test/lab/datperf.sh
. "$SOURCE/test/lab/datperf.sh"
# shellcheck source=test/fabric/common.bash
. "$SOURCE/test/fabric/common.bash"
if [[ ! -e $BUILD/libdaplfabriclink.la ]]; then
	echo "this build has no libfabric"
	exit 77
fi
use_lab_fabric 'verbs;ofi_rxm'
# rxm sizes its CQ for 1024 peers, which is more than Soft-RoCE allows.
export FI_UNIVERSE_SIZE=32

names_the_limit_on_locked_memory() {
	local said unprivileged=()
	# Root is bound by the limit only without this capability.
	((EUID)) || unprivileged=(setpriv --bounding-set=-ipc_lock)
	if said=$(ulimit -l 64 && "${unprivileged[@]}" datperf -P fabric -n 20 send_lat 2>&1); then
		echo "datperf ran with 64 KiB of locked memory"
		return 1
	fi
	echo "$said"
	[[ $said == *"RLIMIT_MEMLOCK allows 65536 bytes"*"ulimit -l"* ]]
}

run_datperf fabric send_lat read_lat
if ((NODE == 1)); then
	BARE_ADDRESS=$ADDRESS1 run_conformance fabric
else
	# On a real device both nodes are one host, where their qualifiers could collide.
	[[ $PEER != "$ADDRESS2" ]] || await "$SHARE/status1"
	BARE_ADDRESS=$ADDRESS2 run_reliability fabric
	names_the_limit_on_locked_memory
fi
