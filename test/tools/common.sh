# shellcheck shell=bash
# Runs tools on ofa-v2-shm and judges them. Each process has a name, which is also its log's.
set -eu

# A network of its own, where that is allowed, keeps fixed ports apart from any other run's.
if [[ ! ${OWN_NETWORK:-} ]] && unshare -rn ip link set lo up 2>/dev/null; then
	OWN_NETWORK=1 exec unshare -rn bash "$0"
fi
[[ ! ${OWN_NETWORK:-} ]] || ip link set lo up

work=$(mktemp -d)
declare -A pids
clean_up() {
	((${#pids[@]} == 0)) || kill "${pids[@]}" 2>/dev/null || true
	((${#pids[@]} == 0)) || kill -CONT "${pids[@]}" 2>/dev/null || true
	rm -rf "$work"
}
trap clean_up EXIT
cd "$work"

# entry NAME [LIBRARY]: a line of dat.conf.
entry() { echo "$1 u2.0 nonthreadsafe default ${2:-libdaplshm.so.2} dapl.2.0 \"shm 0\" \"\""; }
entry ofa-v2-shm >dat.conf
export DAT_OVERRIDE=$work/dat.conf

fail() {
	echo "FAIL: $*"
	tail -n 20 ./*.log
	exit 1
}

# start NAME COMMAND...
start() {
	: >"$1.log"
	"${@:2}" >>"$1.log" 2>&1 </dev/null &
	pids[$1]=$!
}

# eventually WHAT COMMAND...: gives the command a minute to come true.
eventually() {
	local deadline=$((SECONDS + 60))
	until "${@:2}"; do
		((SECONDS < deadline)) || fail "$1"
		sleep 0.01
	done
}

has_ended() { ! kill -0 "${pids[$1]}" 2>/dev/null; }

# ends NAME STATUS
ends() {
	local status=0
	eventually "$1 hangs" has_ended "$1"
	wait "${pids[$1]}" || status=$?
	unset "pids[$1]"
	((status == $2)) || fail "$1 exited with $status, not $2"
}

# run STATUS COMMAND...: its name is "client".
run() {
	echo "${*:2}"
	start client "${@:2}"
	ends client "$1"
}

signal() { kill "-$1" "${pids[$2]}"; }
slay() {
	signal KILL "$1"
	ends "$1" 137 2>/dev/null
}

says() { grep -aqE -e "$2" "$1.log" || fail "$1 does not say '$2'"; }
never_says() { ! grep -aE -e "$2" "$1.log" || fail "$1 says '$2'"; }
will_say() { eventually "$1 does not say '$2'" grep -aqE -e "$2" "$1.log"; }

# Scripts take these words for failure.
is_clean() { never_says "$1" '[Ee]rror|ERR|FAIL|[Cc]ould ?n.t|[Cc]annot|unexpected|mismatch'; }

# figures NAME LINE CONDITION: an awk condition on n[1], n[2], ..., the numbers from LINE onwards.
# near() allows for figures that are printed with two decimals.
figures() {
	sed -n "/$2/,\$p" "$1.log" | sed -E 's/^[0-9]+: //' | grep -oE '[0-9]+(\.[0-9]+)?' | awk "
		function near(a, b) { return a - b <= 0.011 + b / 50 && b - a <= 0.011 + b / 50 }
		{ n[NR] = \$1 }
		END { exit !(NR && $3) }" || fail "the figures of '$2' break $3"
}

# corrupting TOOL ARGUMENT...: runs it with faulty RDMA writes. The preload must not reach a shell,
# so this goes past libtool's wrapper.
corrupting() {
	ASAN_OPTIONS=${ASAN_OPTIONS:-}:verify_asan_link_order=0 LD_LIBRARY_PATH=$BUILD/.libs \
		LD_PRELOAD=$BUILD/test/tools/.libs/corrupt.so exec "$BUILD/.libs/$1" "${@:2}"
}
