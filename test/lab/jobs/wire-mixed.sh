# shellcheck shell=bash
# lab: timeout 600
# lab: extended
# A node on our libraries and a node on uDAPL 2.1's, in both roles: a cluster halfway through an upgrade.
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"
need_reference
for ia in cma scm; do
	reliable='^dtest -b 4096 -B 100$|^dtestx$|^dapltest .* -V '
	run_cases theirs/ours theirs/theirs $ia "$reliable"
	run_cases theirs/theirs theirs/ours $ia "$reliable"
done
matrix_verdict
