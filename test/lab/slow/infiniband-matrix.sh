# shellcheck shell=bash
# lab: timeout 1800
# Too slow for CI: test/lab/run build test/lab/slow/infiniband-matrix.sh
# Every tool case by host name under the InfiniBand face, on ucm and scm, with both sets of tools.
# Then the cases that uDAPL 2.1's libraries pass among themselves, against ours in both roles.
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"
# shellcheck source=test/lab/infiniband.sh
. "$SOURCE/test/lab/infiniband.sh"
need_reference

for ia in ${PROVIDERS:-ucm scm}; do
	run_cases theirs/ours theirs/ours "$ia"
	run_cases ours/ours ours/ours "$ia"

	mixed='^dtest .* -B 100$|^dtestx$'
	if [[ $ia == ucm ]]; then mixed+='|^dtestx -|^dtestcm -c 20'; else mixed+='|^dapltest .* -V '; fi
	run_cases ours/ours theirs/theirs "$ia" "$mixed"
	run_cases theirs/theirs theirs/ours "$ia" "$mixed"
done
matrix_verdict
