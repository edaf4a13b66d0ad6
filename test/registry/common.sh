# shellcheck shell=bash
# What the registry's and datinfo's scripts share.
set -euo pipefail
unset "${!DAT_@}" "${!DAPL_@}"
export LC_ALL=C

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
script=$(realpath "$0")
export LIBS=$BUILD/.libs
export MOCK=$BUILD/test/registry/.libs/libdatmock.so LOADER=$BUILD/test/registry/loader

fail() {
	echo "FAIL: $*" >&2
	exit 1
}

skip() {
	echo "skipped: $*"
	exit 77
}

# same WHAT ACTUAL EXPECTED
same() {
	[[ $2 == "$3" ]] || fail "$1: got '$2', expected '$3'"
}

# like WHAT ACTUAL REGEX
like() {
	[[ $2 =~ $3 ]] || fail "$1: got '$2', expected a match for '$3'"
}

# entry NAME LIBRARY PARAMETERS prints a line of dat.conf.
entry() {
	echo "$1 u2.0 nonthreadsafe default $2 dapl.2.0 \"$3\" \"\""
}

# Runs the script again, as root of user, mount and network namespaces of its own.
isolate() {
	[[ ! ${ISOLATED:-} ]] || return 0
	unshare -rmn true || skip "no user namespaces"
	cd "$BUILD"
	rm -rf "$work"
	ISOLATED=1 exec unshare -rmn bash "$script"
}
