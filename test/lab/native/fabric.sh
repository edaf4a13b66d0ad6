# shellcheck shell=bash
# For `run --hosts two`: both sets of tools between two hosts, over libfabric's tcp;ofi_rxm.
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"
# shellcheck source=test/lab/datperf.sh
. "$SOURCE/test/lab/datperf.sh"
# shellcheck source=test/fabric/common.bash
. "$SOURCE/test/fabric/common.bash"
if [[ ! -e $BUILD/libdaplfabriclink.la ]]; then
	echo "this build has no libfabric"
	exit 77
fi
use_lab_fabric 'tcp;ofi_rxm'

run_datperf fabric {send,write,read,ud}_lat write_bw connect
run_cases ours/ours ours/ours fabric
need_reference
run_cases theirs/ours theirs/ours fabric
matrix_verdict
