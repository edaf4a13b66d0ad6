# shellcheck shell=bash
# For `run --hosts one`: both sets of tools on shared memory.
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"
run_cases ours/ours ours/ours shm
need_reference
run_cases theirs/ours theirs/ours shm
run_case theirs/ours theirs/ours shm dtest
matrix_verdict
