# shellcheck shell=bash
# lab: timeout 600
# lab: extended
# A node on our libraries and a node on uDAPL 2.1's, in both roles: a cluster halfway through an upgrade.
#
# Our server runs our tools. uDAPL 2.1's give their address to the client before they listen, and a
# client on uDAPL 2.1's libraries gives up if it wins that race.
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"
need_reference

reliable='^dtest -b 4096 -B 100$|^dtestx$|^dapltest .* -V '
for ia in cma scm; do
	run_cases ours/ours theirs/theirs $ia "$reliable"
	run_cases theirs/theirs theirs/ours $ia "$reliable"
done
matrix_verdict
