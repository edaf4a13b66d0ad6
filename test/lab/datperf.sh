# shellcheck shell=bash
# Runs datperf between the nodes, node 1 serving. It checks its own data; no figure is judged.

# run_datperf IA TEST...
run_datperf() {
	local ia=$1 test size rows
	shift
	for test; do
		if ((NODE == 1)); then
			datperf -s -P "$ia" --timeout 60
		else
			size=(-b 512)
			[[ $test != @(fadd_*|cswap_*|connect) ]] || size=()
			# The client tries again until the server listens.
			rows=$(datperf -P "$ia" -h "$SERVER" --timeout 60 --csv -n 20 -W 16 "${size[@]}" "$test")
			echo "$ia: ${rows#*$'\n'}"
			[[ $rows == *$'\n'"$test",* ]]
		fi
		barrier "$ia-$test"
	done
}
