# shellcheck shell=bash
# Checks every interleaving of the protocols' models, and that each model notices a missing step.
set -eu
command -v spin >/dev/null || exit 77
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# expect ERRORS MODEL [-DMUTATION]
expect() {
	spin "${@:3}" -a "$SOURCE/test/shm/$2.pml"
	cc -w -DSAFETY -o pan pan.c
	./pan -w22 | tee report
	grep -q "errors: $1\$" report && ! grep -q 'max search depth too small' report
}

expect 0 ring
for step in WAKE LAST_LOOK ARMING_NUMBER; do expect 1 ring "-DNO_$step"; done
expect 0 revoke
for mutation in NO_SECOND_CHECK NO_EVICTION LATE_EXTENT; do expect 1 revoke "-D$mutation"; done
