# shellcheck shell=bash
# lab: timeout 900
# uDAPL 2.1's unmodified tools on our libraries.
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"
need_reference
for ia in cma scm ucm; do run_cases theirs/ours theirs/ours $ia; done
matrix_verdict
