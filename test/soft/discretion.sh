# shellcheck shell=bash
# The secret is in no log, listing or bug report, whether a variable gives it or the file does.
set -eu
HOME=$(mktemp -d)
trap 'rm -rf "$HOME"' EXIT
cd
export DAT_OVERRIDE=$SOURCE/test/soft/dat.conf DAPL_DBG_TYPE=0xffffffff

tell_all() {
	datinfo --env
	datinfo --env --json
	datinfo --test tcp
	datinfo --check tcp --quick
} >output 2>&1

DAPL_SECRET=hush-hush tell_all
grep -q DAPL_SECRET output
grep -q established output
if grep hush-hush output; then exit 1; fi
[[ ! -e .dapl-secret ]]

tell_all
[[ -s .dapl-secret ]]
if grep -Ff .dapl-secret output; then exit 1; fi
