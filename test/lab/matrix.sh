# shellcheck shell=bash
# Runs tool cases between the nodes, node 1 serving. uDAPL 2.1's tools exit 0 after most failures,
# so an end passes only with status 0, its success line, and no line that tells of an error.
#
# An end is TOOLS/LIBRARIES, each "ours" or "theirs": theirs/ours is their binary on our libraries.
# Starting a process is slow under emulation, so the shell itself does the waiting and the matching.

CASE_LIMIT=90
# uDAPL 2.1's dapltest says this of a run shorter than its clock's tick. It also does when every
# thread failed, but then each has printed an error.
TOO_QUICK='Test completed successfully, but cannot calculate stats'
ERROR_LINE='[Ee]rror|ERR|FAIL|[Cc]ould ?n.t|[Cc]annot|unexpected|mismatch|bad [[:print:]]* event'
case_number=0
matrix_failures=0

use_end() {
	if [[ ${1%/*} == theirs ]]; then PATH=$REFERENCE/usr/bin:$PATH; fi
	if [[ ${1#*/} == theirs ]]; then LD_LIBRARY_PATH=$REFERENCE_LIB; else LD_LIBRARY_PATH=$PREFIX/lib; fi
	export LD_LIBRARY_PATH
}

# has_success_line OUTPUT COMMAND...
has_success_line() {
	case "${*:2}" in
	dtestx*) [[ $1 == *'IB extension test - '*' PASSED'* ]] ;;
	dtestcm* | dtestsrq*) [[ $1 == *'DAPL '*' Test Complete'* ]] ;;
	dtest*) [[ $1 == *'DAPL Test Complete. PASSED'* ]] ;;
	'dapltest -T T'*) [[ $1 == *'Total WQE'* || $1 == *"$TOO_QUICK"* ]] ;;
	'dapltest -T P'*) [[ $1 == *Bandwidth* ]] ;;
	*) [[ $1 == *Exiting* ]] ;;
	esac
}

# read_file PATH: sets $text, without the process that $(<PATH) costs in older versions of bash.
read_file() {
	local parts IFS=
	mapfile -d '' parts <"$1"
	text="${parts[*]}"
}

is_listening() {
	local table text
	case $1 in
	dapltest) read_file "$2" && [[ $text == *'Service Point Ready'* ]] ;;
	dtestsrq) read_file "$2" && [[ $text == *'ready on port'* ]] ;;
	# The side channel is TCP port 15828. A test connection would be taken for the client.
	*)
		for table in /proc/net/tcp{,6}; do
			[[ -e $table ]] && read_file "$table" && [[ $text == *0:3DD4\ +(0):0000\ 0A* ]] && return 0
		done
		return 1
		;;
	esac
}

# run_end NAME COMMAND...: prints why it failed, if it did.
run_end() {
	local name=$1 log=$stem.$1 pid status=0 deadline=$((SECONDS + CASE_LIMIT)) grace=50 text
	shift
	: >"$log"
	stdbuf -oL "$@" >>"$log" 2>&1 &
	pid=$!
	while kill -0 $pid 2>/dev/null; do
		if [[ $name == server && ! -e $stem.ready ]] && is_listening "$1" "$log"; then : >"$stem.ready"; fi
		if ((SECONDS > deadline)) || { [[ -s $stem.result$((3 - NODE)) ]] && ((--grace == 0)); }; then
			kill -KILL $pid
		fi
		nap
	done
	wait $pid || status=$?

	read_file "$log"
	if [[ ${text//$TOO_QUICK/} =~ $ERROR_LINE ]]; then
		echo "$name: $(grep -av "$TOO_QUICK" "$log" | grep -a -m1 -E "$ERROR_LINE")"
	elif ((status)); then
		echo "$name: exit status $status"
	elif ! has_success_line "$text" "$@"; then
		echo "$name: no success line"
	fi
}

serve() {
	local ia=$1 tool=$2
	shift 2
	if [[ $tool == dapltest ]]; then run_end server dapltest -T S -D "$ia"; else run_end server "$tool" -P "$ia" "$@"; fi
}

call() {
	local ia=$1 tool=$2 text
	shift 2
	until [[ -e $stem.ready || -e $stem.result1 ]]; do nap; done
	[[ -e $stem.ready ]] || return 0
	case $tool in
	dapltest)
		run_end client dapltest "$1" "$2" -D "$ia" -s "$SERVER" "${@:3}"
		# The server may still be resetting its endpoint, which uDAPL 2.1's client does not allow for.
		until read_file "$stem.server" && [[ $text == *'Point Ready'*'Point Ready'* || -e $stem.result1 ]]; do
			nap
		done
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
	mapfile -t cases <"$SOURCE/test/lab/cases"
	for line in "${cases[@]}"; do
		[[ $line =~ ${4:-.} ]] || continue
		read -ra words <<<"$line"
		run_case "$1" "$2" "$3" "${words[@]}"
	done
}

# run_example IA NAME: one of the programs in examples/.
run_example() {
	local log=$SHARE/$1.$2
	if ((NODE == 1)); then
		"$BUILD/examples/$2" "$1" >"$log" &
		until [[ -s $log ]] || ! kill -0 $! 2>/dev/null; do nap; done
	fi
	barrier "$1.$2.listening"
	if ((NODE == 1)); then
		wait $!
		grep ': hello$' "$log"
	else
		"$BUILD/examples/$2" "$1" "$SERVER" hello
	fi
}

matrix_verdict() {
	((NODE == 2)) || echo "$((case_number - matrix_failures)) of $case_number cases passed"
	((case_number && !matrix_failures))
}
