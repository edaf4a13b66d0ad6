# shellcheck shell=bash
# For tests that check every interleaving of a Promela model. They skip without spin.
set -eu
command -v spin >/dev/null || exit 77
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# expect ERRORS MODEL [-DMUTATION]: a mutation leaves out a step, which the model must notice.
expect() {
	spin "${@:3}" -a "$SOURCE/test/$2.pml"
	cc -w -DSAFETY -o pan pan.c
	./pan -w22 | tee report
	grep -q "errors: $1\$" report && ! grep -q 'max search depth too small' report
}
