# shellcheck shell=bash
# lab: timeout 900
# A benchmark, so not among the jobs: test/lab/run build bench/connection-rate.sh
# Measures connections per second with uDAPL 2.1's dtestcm, on its libraries and on ours in turn.
# It fails if a median misses its target. Node 2's log has the figures.
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"
need_reference

declare -A rates
for ((round = 0; round < ${ROUNDS:-31}; round++)); do
	for run in theirs:cma ours:cma theirs:scm ours:scm ours:ucm; do
		before=$matrix_failures
		run_case "theirs/${run%:*}" "theirs/${run%:*}" "${run#*:}" dtestcm -c 200 -b 20 -w
		if ((matrix_failures == before)); then
			rates[$run]+=" $(sed -n 's/.*CPS *\([0-9]*\).*/\1/p' "$SHARE/case$case_number.client")"
		elif [[ $run == theirs:* ]]; then
			# uDAPL 2.1's scm fails about one run in eight by itself. Such a run has no rate.
			matrix_failures=$before
		fi
	done
done

median() {
	tr ' ' '\n' <<<"${rates[$1]-}" | sort -n | awk 'NF { rate[++n] = $1 } END { print rate[int((n + 1) / 2)] + 0 }'
}

# judge OURS THEIRS TARGET: the ratio of the medians must be at least TARGET.
judge() {
	awk -v name="$1 against $2" -v ours="$(median "$1")" -v theirs="$(median "$2")" -v target="$3" 'BEGIN {
		ratio = theirs ? ours / theirs : 0
		printf "%s: %s: %d / %d = %.2f, target at least %s\n", (ratio >= target ? "MET" : "MISSED"),
			name, ours, theirs, ratio, target
		exit ratio < target
	}'
}

status=0
if ((NODE == 2)); then
	for run in "${!rates[@]}"; do echo "$run${rates[$run]}"; done | sort
	judge ours:cma theirs:cma 1 || status=1
	judge ours:scm theirs:scm 1 || status=1
	# uDAPL 2.1's ucm cannot run on RoCE.
	judge ours:ucm theirs:cma 1.5 || status=1
fi
matrix_verdict
exit $status
