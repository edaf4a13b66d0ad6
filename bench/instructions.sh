# shellcheck shell=bash
# lab: timeout 900
# A benchmark, so not among the jobs: test/lab/run build bench/instructions.sh
# User-space instructions for one 8-byte receive post, one send post and two dequeues, verbs and
# the caller included: uDAPL 2.1 against this build, with one EVD and with two.
need_reference
command -v valgrind >/dev/null || exit 77
((NODE == 1)) || exit 0
rounds=200

# count LIBRARIES EVDS. A run with an empty poll, or with polls left out, is repeated.
count() {
	local out=$SHARE/callgrind.out said
	for _ in 1 2 3 4 5; do
		said=$(LD_LIBRARY_PATH=$1 valgrind -q --tool=callgrind --toggle-collect='measured_*' \
			--callgrind-out-file="$out" "$BUILD/bench/instructions" cma "$2" $rounds) || return
		if [[ $said == '0 empty polls' ]]; then
			awk -v rounds=$rounds '$1 == "totals:" { printf "%.0f", $2 / rounds }' "$out"
			return
		fi
	done
	echo "no run was clean: $said" >&2
	return 1
}

for evds in 1 2; do
	theirs=$(count "$REFERENCE_LIB" $evds)
	ours=$(count "$PREFIX/lib" $evds)
	awk -v evds=$evds -v theirs="$theirs" -v ours="$ours" \
		'BEGIN { printf "%d EVD: uDAPL 2.1 %d, dapl-ng %d, ratio %.3f\n", evds, theirs, ours, ours / theirs }'
done
