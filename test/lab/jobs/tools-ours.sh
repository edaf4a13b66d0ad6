# shellcheck shell=bash
# lab: timeout 900
# lab: extended
# Our tools on our libraries.
# shellcheck source=test/lab/matrix.sh
. "$SOURCE/test/lab/matrix.sh"
for ia in cma scm ucm; do run_cases ours/ours ours/ours $ia; done
matrix_verdict
