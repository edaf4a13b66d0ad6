#!/bin/bash
# Loading the registry, its file and its providers, as a process sees it from outside.
# shellcheck source=test/registry/common.sh
. "$SOURCE/test/registry/common.sh"
cd "$work"
export DAT_OVERRIDE=$work/dat.conf

run() {
	"$LOADER" "$LIBS/libdat2.so.2" "$@" 2>errors | xargs
}

entry a "$MOCK" "one 0" >dat.conf
same "local scope" "$(run open=a)" ok
same "global scope" "$(run global open=a)" ok
same "as libdat2.so" "$("$LOADER" "$LIBS/libdat2.so" open=a)" ok
same "listing loads nothing" "$(run list maps)" a
same "the last close unloads" "$(run open=a maps)" ok
same "a good run is silent" "$(<errors)" ""

steps=()
for _ in {1..200}; do steps+=(open=a reload); done
same "200 reloads" "$(ulimit -n 32 && run "${steps[@]}" | grep -o ok | wc -l)" 200

same "relative override" "$(DAT_OVERRIDE=dat.conf run cd=/ list)" a
same "missing override" "$(DAT_OVERRIDE=absent run list)" ""
same "its message" "$(<errors)" "dapl: absent: cannot open: No such file or directory"
mkfifo fifo
same "a FIFO with no writer" "$(DAT_OVERRIDE=fifo run list)" ""
same "an endless file" "$(DAT_OVERRIDE=/dev/zero run list)" ""
like "its message" "$(<errors)" "larger than the limit"

mkdir moved
cp "$LIBS/libdat2.so.2" moved/
cp "$MOCK" moved/libdaplshm.so.2
entry a libdaplshm.so.2 "" >dat.conf
same "beside a moved registry" "$(LD_LIBRARY_PATH=moved "$LOADER" libdat2.so.2 cd=/ open=a)" ok

for ours in libdapl{ofa,oscm,oucm}.so.2; do cp "$MOCK" "moved/$ours"; done
for pair in libdapl.so.1:ofa libdaplcma.so.1:ofa /gone/libdaplcma.so:ofa /gone/libdaplofa.so.2:ofa \
	libdaplofa.so.1:ofa libdaplscm.so.2:oscm /gone/libdaploscm.so.2:oscm fifo/libdaploucm.so.2:oucm; do
	entry a "${pair%:*}" "" >dat.conf
	like "${pair%:*}" "$(LD_DEBUG=files "$LOADER" moved/libdat2.so.2 open=a 2>&1 | grep -E '^ok|calling init.*/libdapl' | xargs)" \
		"moved/libdapl${pair#*:}.so.2 ok$"
done
cp "$MOCK" libdaploscm.so.2
rm moved/libdaploscm.so.2
entry a "$work/libdaploscm.so.2" "" >dat.conf
same "a full path that exists" "$("$LOADER" moved/libdat2.so.2 open=a)" ok

cp "$MOCK" libelsewhere.so
entry a libelsewhere.so "" >dat.conf
same "on the linker's path" "$(LD_LIBRARY_PATH=$work run open=a)" ok

{ echo "Our adapters"; entry a "$MOCK" ""; echo 'b u2.0 nonthreadsafe default l dapl.2.0 "ib0 0" "'; } >dat.conf
same "bad lines" "$(run list list open=a)" "a a ok"
same "their messages" "$(<errors)" "$work/dat.conf:1: too few fields for an entry; a comment starts with #
$work/dat.conf:3: unclosed quote"
same "silenced" "$(DAT_DBG_TYPE=0 run list && cat errors)" a
same "a bad setting" "$(DAT_DISCOVER=no run list)" a
like "is named" "$(<errors)" "DAT_DISCOVER=no: expected"

seq 5000 >dat.conf
same "nothing but bad lines" "$(run list)" ""
same "does not flood" "$(wc -l <errors)" 101

{ entry a libabsent.so.2 ""; entry b libabsent.so.2 ""; } >dat.conf
same "missing libraries" "$(run open=a open=b)" "DAT_PROVIDER_NOT_FOUND DAT_PROVIDER_NOT_FOUND"
like "are explained" "$(<errors)" "dat.conf:1: a: libabsent.so.2: cannot open"
same "once" "$(wc -l <errors)" 1

{ entry phi libdaplomcm.so.2 "mlx4_0 1"; entry gone "$MOCK" "fail 0x80030003"; entry a "$MOCK" ""; } >dat.conf
like "an old file" "$(run open=phi open=gone open=a)" "DAT_PROVIDER_NOT_FOUND .*DAT_RESOURCE_DEVICE ok$"
same "is probed in silence" "$(<errors)" ""

like "unknown names" "$(run open=$'ofa\nv2' open=$'ofa\nv2' open=other open=a)" "^(DAT_PROVIDER_NOT_FOUND DAT_NAME_NOT_REGISTERED ){3}ok$"
like "get the known ones" "$(<errors)" '"ofa\?v2"; the names are: gone, a \(DAT_ADAPTER='
same "in one line" "$(wc -l <errors)" 1
same "DAT_ADAPTER" "$(DAT_ADAPTER=a run open=other open=gone open= list && cat errors)" "ok ok ok phi gone a"
same "DAT_ADAPTER, empty" "$(DAT_ADAPTER='' run open=a)" ok
same "DAT_ADAPTER, unknown" "$(DAT_ADAPTER=b run open=a)" "DAT_PROVIDER_NOT_FOUND DAT_NAME_NOT_REGISTERED"
like "is named" "$(<errors)" '"b", which DAT_ADAPTER asks for; the names are: .*ofa-v2-shm, gone, a '
same "DAT_ADAPTER, discovered" "$(DAT_ADAPTER=ofa-v2-shm run open=gone list && cat errors)" "ok phi gone a ofa-v2-shm"

for i in {1..1000}; do entry "name$i" "$MOCK" ""; done >dat.conf
run open=other >/dev/null
like "a long list is cut" "$(<errors)" "name1, name2, .* and [0-9]+ more "

cp "$MOCK" libdaplofi.so.2
cat >dat.conf <<END
fabric u2.0 threadsafe default $work/libdaplofi.so.2 dapl.2.0 "show 0" "old=1 domain=lo fabric=tcp;ofi_rxm more"
plain u2.0 threadsafe default $work/libdaplofi.so.2 dapl.2.0 "show 0" "driver_name=x domain=lo Local=SHM"
other u2.0 threadsafe default $MOCK dapl.2.0 "show 0" "fabric=efa local=shm"
END
same "platform strings" "$(run open=fabric open=plain open=other)" \
	"[show 0 fabric=tcp;ofi_rxm domain=lo] [show 0 local=shm] [show 0] ok ok ok"

same "the installed file" "$(DAT_OVERRIDE=$SOURCE/dat/dat.conf run list && cat errors)" ofa-v2-ib0
"$BUILD/test/registry/fuzz_conf" "$SOURCE/test/registry/corpus/conf"
