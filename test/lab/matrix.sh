# shellcheck shell=bash
# Runs tool cases between the nodes, node 1 serving. uDAPL 2.1's tools exit 0 after most failures,
# so an end passes only with status 0, its success line, and no line that tells of an error.
#
# An end is TOOLS/LIBRARIES, each "ours" or "theirs": theirs/ours is their binary on our libraries.

CASE_LIMIT=90
# uDAPL 2.1's dapltest says this of a run shorter than its clock's tick. It also does when every
# thread failed, but then each has printed an error.
TOO_QUICK='Test completed successfully, but cannot calculate stats'
case_number=0
matrix_failures=0

use_end() {
	if [[ ${1%/*} == theirs ]]; then PATH=$REFERENCE/usr/bin:$PATH; fi
	if [[ ${1#*/} == theirs ]]; then LD_LIBRARY_PATH=$REFERENCE_LIB; else LD_LIBRARY_PATH=$PREFIX/lib; fi
	export LD_LIBRARY_PATH
}

success_line() {
	case "$*" in
	dtestx*) echo 'IB extension test - .* PASSED' ;;
	dtestcm* | dtestsrq*) echo 'DAPL .* Test Complete' ;;
	dtest*) echo 'DAPL Test Complete. PASSED' ;;
	'dapltest -T T'*) echo "Total WQE|$TOO_QUICK" ;;
	'dapltest -T P'*) echo 'Bandwidth' ;;
	*) echo 'Exiting' ;;
	esac
}

is_listening() {
	local table
	case $1 in
	dapltest) [[ $(<"$2") == *'Service Point Ready'* ]] ;;
	dtestsrq) [[ $(<"$2") == *'ready on port'* ]] ;;
	# The side channel is port 15828, and a probe would use it up.
	*)
		for table in /proc/net/tcp*; do
			[[ ! $(<"$table") =~ :3DD4\ 0+:0000\ 0A ]] || return 0
		done
		return 1
		;;
	esac
}

# run_end NAME COMMAND...: prints why it failed, if it did.
run_end() {
	local name=$1 log=$stem.$1 pid status=0 grace=50 line
	shift
	: >"$log"
	timeout -k 2 $CASE_LIMIT stdbuf -oL "$@" >>"$log" 2>&1 &
	pid=$!
	while kill -0 $pid 2>/dev/null; do
		if [[ $name == server && ! -e $stem.ready ]] && is_listening "$1" "$log"; then : >"$stem.ready"; fi
		if [[ -s $stem.result$((3 - NODE)) ]] && ((--grace == 0)); then kill $pid; fi
		nap
	done
	wait $pid || status=$?

	if line=$(grep -av "$TOO_QUICK" "$log" | grep -a -m1 -E "[Ee]rror|ERR|FAIL|[Cc]ould ?n.t|[Cc]annot|unexpected|mismatch|bad .* event"); then
		echo "$name: $line"
	elif ((status)); then
		echo "$name: exit status $status"
	elif ! grep -aqE "$(success_line "$@")" "$log"; then
		echo "$name: no success line"
	fi
}

serve() {
	local ia=$1 tool=$2
	shift 2
	if [[ $tool == dapltest ]]; then run_end server dapltest -T S -D "$ia"; else run_end server "$tool" -P "$ia" "$@"; fi
}

call() {
	local ia=$1 tool=$2
	shift 2
	until [[ -e $stem.ready || -e $stem.result1 ]]; do nap; done
	[[ -e $stem.ready ]] || return 0
	case $tool in
	dapltest)
		run_end client dapltest "$1" "$2" -D "$ia" -s "$SERVER" "${@:3}"
		# The server may still be resetting its endpoint, which uDAPL 2.1's client does not allow for.
		until (($(grep -ac 'Service Point Ready' "$stem.server") > 1)) || [[ -e $stem.result1 ]]; do nap; done
		run_end quit dapltest -T Q -D "$ia" -s "$SERVER"
		;;
	dtestx) run_end client dtestx -P "$ia" -h "$SERVER" -c "$@" ;;
	*) run_end client "$tool" -P "$ia" -h "$SERVER" "$@" ;;
	esac
}

# run_case SERVER_END CLIENT_END IA TOOL [ARGUMENT...]
run_case() {
	local stem=$SHARE/case$((++case_number)) start=$SECONDS why
	if ((NODE == 1)); then why=$(use_end "$1" && serve "${@:3}"); else why=$(use_end "$2" && call "${@:3}"); fi
	printf %s "$why" >"$stem.result$NODE"
	: >"$stem.done$NODE"
	await "$stem.done$((3 - NODE))"

	why=$(<"$stem.result1")$(<"$stem.result2")
	if [[ $why ]]; then matrix_failures=$((matrix_failures + 1)); fi
	if ((NODE == 1)); then echo "${why:+not }ok $case_number $((SECONDS - start))s $* ${why:+-- $why}"; fi
}

# run_cases SERVER_END CLIENT_END IA [PATTERN]: the lines of `cases` that match.
run_cases() {
	local cases line words
	mapfile -t cases < <(grep -E -e "${4:-.}" "$SOURCE/test/lab/cases")
	for line in "${cases[@]}"; do
		read -ra words <<<"$line"
		run_case "$1" "$2" "$3" "${words[@]}"
	done
}

matrix_verdict() {
	((NODE == 2)) || echo "$((case_number - matrix_failures)) of $case_number cases passed"
	((case_number && !matrix_failures))
}
