# shellcheck shell=bash
# For `run --hosts two`: both sets of tools between two hosts, over TCP.
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"
# shellcheck source=test/lab/datperf.sh
. "$SOURCE/test/lab/datperf.sh"
run_datperf tcp {send,write,read,ud}_lat write_bw connect
run_cases ours/ours ours/ours tcp
need_reference
run_cases theirs/ours theirs/ours tcp
matrix_verdict
