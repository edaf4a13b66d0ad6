#!/bin/bash
# The headers and libdat2 against abi.tsv.
# shellcheck source=test/registry/common.sh
. "$SOURCE/test/registry/common.sh"
here=$SOURCE/test/registry
include=$SOURCE/dat/include
read -ra cc <<<"$CC"

check_exports libdat2.so.2 DAT_2.0 "$here/abi.tsv"

for provider in "$LIBS"/libdapl*.so; do
	[[ -e $provider ]] || continue
	same "exports of $provider" \
		"$(nm -D --defined-only "$provider" | awk '$2 != "A" { sub(/@.*/, ""); print $3 }' | xargs)" \
		"dat_provider_fini dat_provider_init"
done

for header in "$include"/dat2/*.h; do
	printf '#include <dat2/%s>\nint main(void) { return 0; }\n' "${header##*/}" >"$work/${header##*/}.c"
done
strict=(-fsyntax-only -Wall -Wextra -Werror "-I$include")
"${cc[@]}" -std=c99 "${strict[@]}" "$work"/*.h.c || fail "a header does not compile alone as C"

[[ $(getconf LONG_BIT) == 64 ]] || skip "the layouts are those of 64-bit machines"
awk -f "$here/abi.awk" "$here/abi.tsv" >"$work/abi.c"
"${cc[@]}" -w "-I$include" "-I$here" -o "$work/abi" "$work/abi.c" "-L$LIBS" -ldat2
DAT_OVERRIDE=/dev/null LD_LIBRARY_PATH=$LIBS "$work/abi"

command -v "${CXX:=c++}" >/dev/null || skip "no C++ compiler"
"$CXX" -x c++ "${strict[@]}" "$work"/*.h.c || fail "a header does not compile alone as C++"
"$CXX" -x c++ -c "-I$include" -o "$work/linkage.o" - <<'END'
#include <dat2/dat_registry.h>
int f() { return dat_ia_close(0, DAT_CLOSE_DEFAULT) + dat_cno_create(0, DAT_OS_WAIT_PROXY_AGENT_NULL, 0) +
		 dat_registry_add_provider(0, 0); }
END
same "linkage from C++" "$(nm -u "$work/linkage.o" | awk '/dat_/ { print $2 }' | xargs)" \
	"dat_cno_create dat_ia_close dat_registry_add_provider"
