#!/bin/bash
# The DAT 1.2 tests on shm and tcp, which are opened through DAT 1.2 lines. The lab runs cma and scm.
# shellcheck source=test/registry/common.sh
. "$SOURCE/test/registry/common.sh"
export DAT_OVERRIDE=$work/dat.conf

{
	entry shm libdaplshm.so.2 "shm 0"
	entry tcp libdaplofi.so.2 "lo 0"
	entry shm libdaplshm.so.2 "shm 0" 1.2
	entry tcp libdaplofi.so.2 "lo 0" 1.2
} >"$DAT_OVERRIDE"

status=0
"$BUILD/test/dat12/suite" || status=1
for ia in shm tcp; do "$BUILD/test/dat12/suite" $ia || status=1; done
exit $status
