#!/bin/bash
# A setuid program must not load a library that its caller names.
# shellcheck source=test/registry/common.sh
. "$SOURCE/test/registry/common.sh"
cd "$work"

cp "$LOADER" "$LIBS/libdat2.so.2" "$MOCK" .
entry planted "$work/libdatmock.so" "" >dat.conf
chmod -R a+rX .
export DAT_OVERRIDE=$work/dat.conf
same "an ordinary program" "$(./loader "$work/libdat2.so.2" open=planted)" ok

chown 65534 loader 2>/dev/null || skip "only root can make a setuid program"
chmod u+s loader
[[ $(./loader "$work/libdat2.so.2" secure) == 1 ]] || skip "setuid has no effect here"
same "a setuid program" "$(./loader "$work/libdat2.so.2" open=planted)" \
	"DAT_PROVIDER_NOT_FOUND DAT_NAME_NOT_REGISTERED"
