# shellcheck shell=bash
# lab: timeout 900
# lab: guests only
# lab: extended
# scm and ucm under the InfiniBand face: the suites, both sets of tools by host name, and ucm against
# uDAPL 2.1 in both roles. test/lab/slow/infiniband-matrix.sh runs every tool case in every pairing.
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"
# shellcheck source=test/lab/datperf.sh
. "$SOURCE/test/lab/datperf.sh"
# shellcheck source=test/lab/infiniband.sh
. "$SOURCE/test/lab/infiniband.sh"
need_reference

# The suites need only one host, so each node takes one provider.
status=0
if ((NODE == 1)); then ia=scm; else ia=ucm; fi
"$BUILD/test/conformance/conformance" --light $ia || status=1
"$BUILD/test/handshake/live" $ia infiniband || status=1
restore_address
barrier suites

run_cases theirs/ours theirs/ours ucm '^dtest .* -B 100$|^dtestx -|^dtestcm|^dtestsrq|^dapltest .* -[Vr] '
run_cases ours/ours ours/ours ucm '^dtest .* -w$|^dtestx -u|^dtestsrq -c|^dapltest -T P'
run_cases theirs/ours theirs/ours scm '^dtestx -u|^dtestsrq|^dapltest .* -V '
run_cases ours/ours ours/ours scm '^dtest .* -w$|^dtestcm .* -u'
run_example ucm rc
run_example ucm ud
run_datperf ucm send_lat

mixed='^dtest .* -B 100$|^dtestx -u'
run_cases ours/ours theirs/theirs ucm "$mixed"
run_cases theirs/theirs theirs/ours ucm "$mixed"
matrix_verdict
exit $status
