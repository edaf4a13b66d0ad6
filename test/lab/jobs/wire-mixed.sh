# shellcheck shell=bash
# lab: timeout 600
# lab: extended
# A node on our libraries and a node on uDAPL 2.1's, in both roles: a cluster halfway through an upgrade.
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"
need_reference

# uDAPL 2.1's client can connect before the server listens, and on its own libraries it then gives
# up. A fault of ours would show every time, so such a case gets a second try.
with_their_client() {
	local before=$matrix_failures
	run_cases theirs/ours theirs/theirs "$@"
	((matrix_failures > before)) || return 0
	echo "trying that case again"
	matrix_failures=$before
	run_cases theirs/ours theirs/theirs "$@"
}

for ia in cma scm; do
	for reliable in '^dtest -b 4096 -B 100$' '^dtestx$' '^dapltest .* -V '; do
		with_their_client $ia "$reliable"
		run_cases theirs/theirs theirs/ours $ia "$reliable"
	done
done
matrix_verdict
