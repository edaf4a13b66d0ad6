# shellcheck shell=bash
# lab: extended
# lab: guests only
# lab: timeout 600
# DAT 1.2 on cma and scm, through the lines of an old dat.conf and through discovery.
# shellcheck source=test/registry/common.sh
. "$SOURCE/test/registry/common.sh"
adapters=$BUILD/test/dat12/adapters

same "discovery" "$("$adapters" | xargs)" "OpenIB-cma=CMA"
same "the other customary names" \
	"$("$adapters" "OpenIB-cma-roe-$NETDEV" "OpenIB-$DEVICE-1" "OpenIB-scm-roe-$DEVICE-1" "ofa-v2-$DEVICE-1u" | cut -d= -f2 | xargs)" \
	"CMA SCM SCM UCM"

# The DAT 2.0 peers in the suite open the same names.
export DAT_OVERRIDE=$work/dat.conf
{
	entry OpenIB-mthca0-1 libdaplscm.so.1 "mthca0 1" 1.2
	entry scm libdaplscm.so.2 "$DEVICE 1" 1.2
	entry cma libdaplcma.so.1 "$NETDEV 0" 1.2
	entry scm libdaploscm.so.2 "$DEVICE 1"
	entry cma libdaplofa.so.2 "$NETDEV 0"
} >"$DAT_OVERRIDE"
same "an old file" "$("$adapters" | xargs)" "scm=SCM"

if ((NODE == 1)); then ia=cma; else ia=scm; fi
"$BUILD/test/dat12/suite" $ia
