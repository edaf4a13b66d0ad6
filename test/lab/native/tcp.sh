# shellcheck shell=bash
# For `run --hosts two`: both sets of tools between two hosts, over TCP.
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"
run_cases ours/ours ours/ours tcp
need_reference
run_cases theirs/ours theirs/ours tcp
matrix_verdict
