# shellcheck shell=bash
# Checks every interleaving of source.pml, and that the model notices a missing step.
set -eu
command -v spin >/dev/null || exit 77
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

errors() {
	spin "$@" -a "$SOURCE/test/reliability/source.pml" >&2
	cc -w -DSAFETY -o pan pan.c
	./pan -w20 >report
	cat report >&2
	! grep -q 'max search depth too small' report && sed -n 's/.*errors: //p' report
}

[[ $(errors) == 0 ]]
[[ $(errors -DNO_REARM) == 1 ]]
[[ $(errors -DNO_UNPARK) == 1 ]]
