# shellcheck shell=bash
# lab: timeout 600
# A benchmark, so not among the jobs: test/lab/run build bench/connection-rate.sh
# Connections per second by uDAPL 2.1's dtestcm, on its libraries and on ours, in alternation.
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"
need_reference

declare -A rates
for _ in 1 2 3 4 5; do
	for run in theirs:cma ours:cma theirs:scm ours:scm ours:ucm; do
		run_case "theirs/${run%:*}" "theirs/${run%:*}" "${run#*:}" dtestcm -c 200 -b 20 -w >/dev/null
		rates[$run]+=" $(sed -n 's/.*CPS *\([0-9]*\).*/\1/p' "$SHARE/case$case_number.client")"
	done
done
for run in "${!rates[@]}"; do echo "$run${rates[$run]}"; done | sort
matrix_verdict
