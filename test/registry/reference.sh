#!/bin/bash
# Mixing with uDAPL 2.1, as far as that needs no device. The lab's registry job does the rest.
# shellcheck source=test/registry/common.sh
. "$SOURCE/test/registry/common.sh"
[[ ${REFERENCE:-} ]] || skip "REFERENCE is not set"
theirs=$(dirname "$(find "$REFERENCE" -name libdat2.so.2)")

export DAT_OVERRIDE=$REFERENCE/etc/dat.conf
same "its dat.conf, in silence" "$("$LOADER" "$LIBS/libdat2.so.2" list 2>&1)" \
	"$("$LOADER" "$theirs/libdat2.so.2" list)"
like "which has entries" "$("$LOADER" "$LIBS/libdat2.so.2" list)" ofa-v2-ib0

export DAT_OVERRIDE=$work/dat.conf
entry shm "$LIBS/libdaplshm.so.2" "shm 0" >"$DAT_OVERRIDE"
same "our provider under its registry" \
	"$("$LOADER" "$theirs/libdat2.so.2" global open=shm open=shm 2>&1 | xargs)" "ok ok"

# With no device the open fails, but in the provider: it was loaded, and it registered.
[[ $(ldd "$theirs/libdaploscm.so.2") != *"not found"* ]] || skip "no verbs libraries"
entry scm "$theirs/libdaploscm.so.2" "absent0 1" >"$DAT_OVERRIDE"
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0
same "its provider under our registry" \
	"$("$LOADER" "$LIBS/libdat2.so.2" open=scm | grep ^DAT_)" \
	"$("$LOADER" "$theirs/libdat2.so.2" global open=scm | grep ^DAT_)"
