#!/bin/bash
# The DAT 1.2 headers and libdat.so.1 against abi.tsv.
# shellcheck source=test/registry/common.sh
. "$SOURCE/test/registry/common.sh"
facts=$SOURCE/test/dat12/abi.tsv
include=$SOURCE/dat/include
read -ra cc <<<"$CC"

check_exports libdat.so.1 DAT_1.2 "$facts"
same "calls that no test makes" "$(comm -23 <(exports_in "$facts" DAT_1.2) \
	<(nm -Du --with-symbol-versions "$BUILD/test/dat12/suite" | awk '{ sub(/@+/, "@@"); print $2 }' | sort))" ""

for header in "$include"/dat/*.h; do
	printf '#include <dat/%s>\nint main(void) { return 0; }\n' "${header##*/}" >"$work/${header##*/}.c"
done
strict=(-fsyntax-only -Wall -Wextra -Werror "-I$include")
"${cc[@]}" -std=gnu89 "${strict[@]}" "$work"/*.h.c || fail "a header does not compile alone as C"

# Programs test for these to tell the versions apart.
! "${cc[@]}" -E "-I$include" "$work/dat_registry.h.c" -dD |
	grep -E 'DAT_EXTENSION|DAT_VA_TYPE|DAT_CSP|DAT_HA_|dat_extension_op' || fail "DAT 2.0's names are visible"
like "both versions in one file" \
	"$(echo '#include <dat/udat.h>' | "${cc[@]}" "${strict[@]}" -include dat2/udat.h -xc - 2>&1 || true)" \
	"cannot include the headers of both"

[[ $(getconf LONG_BIT) == 64 ]] || skip "the layouts are those of 64-bit machines"
awk -v api=1.2 -f "$SOURCE/test/registry/abi.awk" "$facts" >"$work/abi.c"
"${cc[@]}" -w "-I$include" "-I$SOURCE/test/registry" -o "$work/abi" "$work/abi.c"
"$work/abi"

command -v "${CXX:=c++}" >/dev/null || skip "no C++ compiler"
"$CXX" -x c++ -std=gnu++98 "${strict[@]}" "$work"/*.h.c || fail "a header does not compile alone as C++"
