# shellcheck shell=bash
# lab: timeout 900
# lab: extended
# One of our tools and one of uDAPL 2.1's, in both roles.
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"
need_reference
run_cases ours/ours theirs/ours cma
run_cases theirs/ours ours/ours cma
matrix_verdict
