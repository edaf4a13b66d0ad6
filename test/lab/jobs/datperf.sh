# shellcheck shell=bash
# lab: extended
# Every two-ended test of datperf on the verbs data path, and each handshake.
# shellcheck source=test/lab/datperf.sh
. "$SOURCE/test/lab/datperf.sh"
run_datperf cma {send,write,read,fadd,cswap,ud}_{lat,bw} connect
for ia in scm ucm; do run_datperf $ia send_lat ud_lat connect; done
