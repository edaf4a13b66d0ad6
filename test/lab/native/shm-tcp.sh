# shellcheck shell=bash
# For `run --hosts one` and `run --hosts two`: the tools on the adapter with both paths.
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"
interface=$NETDEV
[[ $PEER != 127.* ]] || interface=lo
DAT_OVERRIDE=$SHARE/dat$NODE.conf
echo "shm-tcp u2.0 nonthreadsafe default libdaplofi.so.2 dapl.2.0 \"$interface 0\" \"local=shm\"" >"$DAT_OVERRIDE"

run_cases ours/ours ours/ours shm-tcp
need_reference
run_cases theirs/ours theirs/ours shm-tcp
matrix_verdict
