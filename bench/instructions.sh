# shellcheck shell=bash
# lab: timeout 900
# A benchmark, so not among the jobs: test/lab/run build bench/instructions.sh
# User-space instructions for one small transfer in each style of call, verbs and the caller
# included: uDAPL 2.1 against this build.
need_reference
command -v valgrind >/dev/null || exit 77

# count NAME LIBRARIES: prints the instructions for each transfer, and the style.
count() {
	local out=$SHARE/callgrind.$1 try=0 transfers style
	LD_LIBRARY_PATH=$2 valgrind -q --tool=callgrind --toggle-collect='measured_*' \
		--zero-before=start_of_try --dump-before=end_of_try --callgrind-out-file="$out" \
		"$BUILD/bench/instructions" cma >"$out.tries"
	while read -r transfers style; do
		try=$((try + 1))
		((transfers == 0)) || awk -v transfers="$transfers" -v style="$style" \
			'$1 == "totals:" { print $2 / transfers "\t" style }' "$out.$try"
	done <"$out.tries"
}

((NODE == 1)) || exit 0
count theirs "$REFERENCE_LIB" >"$SHARE/theirs"
count ours "$PREFIX/lib" >"$SHARE/ours"
paste "$SHARE/theirs" "$SHARE/ours" | awk -F '\t' '
	{
		ratio = $3 / $1
		logs += log(ratio)
		if (ratio > worst) worst = ratio
		printf "%-17s uDAPL 2.1 %5.0f, dapl-ng %5.0f, ratio %.3f\n", $2, $1, $3, ratio
	}
	END { printf "geometric mean %.3f (target 0.62), worst %.3f (target 0.80)\n", exp(logs / NR), worst }'
