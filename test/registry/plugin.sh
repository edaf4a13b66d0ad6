#!/bin/bash
# A DAT 1.2 plug-in that was linked with a libdat.so.1 that had no symbol versions keeps reaching
# DAT 1.2's calls after a provider has been loaded.
# shellcheck source=test/registry/common.sh
. "$SOURCE/test/registry/common.sh"
cd "$work"
[[ $(ldd "$LIBS/libdat2.so.2") != *san.so* && $(nm -D "$LIBS/libdat2.so.2") != *san_* ]] ||
	skip "a sanitized library needs a sanitized program"

cat >plugin.c <<'END'
#include <dat/udat.h>
#include <dlfcn.h>
int run(char *name)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;
	Dl_info found;

	if (dat_ia_open(name, 8, &evd, &ia) || !dladdr(dlsym(RTLD_DEFAULT, "dat_lmr_create"), &found))
		return 1;
	return puts(found.dli_fname) < 0 || dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
}
END
cat >host.c <<'END'
#include <dlfcn.h>
int main(int argc, char **argv)
{
	return ((int (*)(char *))dlsym(dlopen("./plugin.so", RTLD_LAZY), "run"))(argv[argc - 1]);
}
END
echo 'void dat_ia_openv(void) {} void dat_ia_close(void) {}' |
	$CC -shared -fPIC -Wl,-soname,libdat.so.1 -xc - -o libdat.so
$CC -shared -fPIC -D_GNU_SOURCE -fno-optimize-sibling-calls -I"$SOURCE/dat/include" plugin.c -o plugin.so -L. -ldat
$CC host.c -o host -ldl

{ entry ours libdaplshm.so.2 ""; entry foreign "$MOCK" ""; } >dat.conf
for name in ours foreign; do
	same "with the provider $name" "$(DAT_OVERRIDE=dat.conf LD_LIBRARY_PATH=$LIBS ./host $name)" "$LIBS/libdat.so.1"
done
