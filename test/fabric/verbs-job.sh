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

run_datperf fabric send_lat read_lat
if ((NODE == 1)); then
	# libfabric keeps the device open for good, and the kernel refuses it to a forked child.
	CK_FORK=no run_conformance fabric
else
	# On a real device both nodes are one host, where their qualifiers could collide.
	[[ $PEER != "$ADDRESS2" ]] || await "$SHARE/status1"
	BARE_ADDRESS=$ADDRESS2 run_reliability fabric
fi
