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

# entry NAME LIBRARY PARAMETERS [API-VERSION] prints a line of dat.conf.
entry() {
	echo "$1 u${4-2.0} nonthreadsafe default $2 dapl.${4-2.0} \"$3\" \"\""
}

# exports_in ABI-TABLE VERSION prints the symbols that the table demands.
exports_in() {
	awk -v version="$2" '$1 == "function" || $1 == "symbol" { print $2 "@@" version }' "$1" | sort
}

# check_exports SONAME VERSION ABI-TABLE
check_exports() {
	like soname "$(readelf -d "$LIBS/$1")" "soname: \[$1\]"
	diff <(exports_in "$3" "$2") <(readelf -W --dyn-syms "$LIBS/$1" |
		awk '$5 ~ /GLOBAL|WEAK/ && $7 ~ /^[0-9]+$/ && $8 !~ /@@DAPL_PRIVATE/ { print $8 }' | sort) ||
		fail "the exports of $1 differ"
}

# Runs the script again, as root of user, mount and network namespaces of its own. Any arguments
# are more options for unshare.
# shellcheck disable=SC2120
isolate() {
	[[ ! ${ISOLATED:-} ]] || return 0
	unshare -rmn "$@" true || skip "no user namespaces"
	cd "$BUILD"
	rm -rf "$work"
	ISOLATED=1 exec unshare -rmn "$@" bash "$script"
}
