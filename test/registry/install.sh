#!/bin/bash
# Installing and uninstalling never cost the administrator a dat.conf.
# shellcheck source=test/registry/common.sh
. "$SOURCE/test/registry/common.sh"
conf="$work/a stage/etc/dat.conf"

target() {
	MAKEFLAGS='' make -s -C "$BUILD" -o Makefile "$1" DESTDIR="$work/a stage" sysconfdir=/etc
}

target install-data-local
same "the line that cloud agents rewrite" "$(grep -v '^#' "$conf")" \
	'ofa-v2-ib0 u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "ib0 0" ""'
target uninstall-local
[[ ! -e $conf ]] || fail "uninstalling left an unedited file"

echo "# mine" >"$conf"
target install-data-local
target uninstall-local
same "an edited file" "$(<"$conf")" "# mine"

ln -sf elsewhere "$conf"
target install-data-local
same "a dangling link" "$(readlink "$conf")" elsewhere

target install-modulefileDATA
version=$(sed -n 's/^VERSION = //p' "$BUILD/Makefile")
module=$(find "$work/a stage" -path "*/modulefiles/dapl-ng/$version" -exec cat {} +)
like "the module file" "$module" '^#%Module.*setenv I_MPI_DAT_LIBRARY \{/[^@$]*/libdat2.so.2\}$'
[[ $module != *[@\$]* ]] || fail "a path was not filled in: $module"
