# shellcheck shell=bash
# lab: timeout 900
# lab: guests only
# lab: extended
# cma on Soft-iWARP: the suites, which the nodes share, then the tools that need no extension.
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"
need_reference

trap 'use_driver rxe' EXIT
use_driver siw

# The kernel may give a connection an ephemeral port that TCP holds. Here a quarter of them are.
connect_beside_tcp() (
	range=/proc/sys/net/ipv4/ip_local_port_range
	usual=$(<"$range") holders=()
	trap 'kill "${holders[@]}"; echo "$usual" >"$range"' EXIT
	echo 40000 40063 >"$range"
	for port in {40000..40015}; do
		busybox nc -l -p "$port" &
		holders+=($!)
		until [[ $(ss -Hltn "sport = $port") ]]; do sleep 0.05; done
	done
	"$BUILD/test/reliability/soak" cma 20 4
)

status=0
if ((NODE == 1)); then
	"$BUILD/test/conformance/conformance" --light cma || status=1
else
	for group in faults storms races exhaustion guest; do
		"$BUILD/test/reliability/reliability" --light --pins cma $group || status=1
	done
	"$BUILD/test/reliability/soak" cma 100 32 || status=1
	connect_beside_tcp || status=1
fi
barrier suites

run_cases ours/ours ours/ours cma '^dtest -D|^dtestcm.* -w$|^dtestsrq -c|^dapltest -T T.* -V'
run_cases theirs/theirs ours/ours cma '^dtest.* -B 100$'
run_cases ours/ours theirs/theirs cma '^dtest.* -B 100$'
matrix_verdict
exit $status
