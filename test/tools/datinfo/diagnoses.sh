#!/bin/bash
# Brings about each diagnosis that needs neither a network interface nor an RDMA device.
# shellcheck source=test/tools/datinfo/common.sh
. "$SOURCE/test/tools/datinfo/common.sh"

echo "not a library" >libtext.so
echo 'int helper;' | $CC -shared -fPIC -xc - -o libhelper.so
echo 'int user;' | $CC -shared -fPIC -xc - -o libneedy.so -Wl,--no-as-needed -L. -lhelper
rm libhelper.so
{
	entry shm libdaplshm.so.2 "shm 0"
	entry shm "$MOCK" ""
	entry second libabsent.so.2 ""
	entry second libdaplshm.so.2 ""
	echo 'old u1.2 nonthreadsafe default libdaplcma.so.1 dapl.1.2 "ib0 0" ""'
	echo 'off u2.0 nonthreadsafe nondefault libdaplshm.so.2 dapl.2.0 "" ""'
	echo 'safe u2.1 threadsafe default libdaplshm.so.2 dapl.2.0 "" ""'
	entry missing libabsent.so.2 ""
	entry missing-path "$work/libabsent.so.2" ""
	entry text "$work/libtext.so" ""
	entry needy "$work/libneedy.so" ""
	entry libc libc.so.6 ""
	entry refuse "$MOCK" refuse
	entry crash "$MOCK" crash
	entry hang "$MOCK" hang
	entry down "$MOCK" down
	entry odd "$MOCK" "fail 0x80040000"
	entry hollow "$MOCK" ""
	echo 'typo u2.0 nonthreadsafe defualt libdaplshm.so.2 dapl.2.0 "" ""'
} >dat.conf

diagnoses shm ok null
like "the second line of that name" "$out" '"shadowed",[[:space:]]+"cause": "line 1 '
exits 0 second
like "an alternative" "$out" "^second: library missing.*second: ok"
diagnoses safe ok null
diagnoses old other-api "DAT 1.2 entry"
diagnoses off disabled nondefault
diagnoses missing library-missing libabsent.so.2
diagnoses missing-path library-missing libabsent.so.2
diagnoses text bad-library "too short"
diagnoses needy bad-library libhelper.so
diagnoses libc bad-library "not a DAT provider"
diagnoses refuse refused refuse
diagnoses crash crashed Killed
diagnoses hang timed-out "1 s" --timeout 1
diagnoses down link-down DOWN
diagnoses odd open-failed DAT_INTERNAL_ERROR
same "what a provider prints stays out of the report" "$err" "mock: failing"
diagnoses hollow ok null
diagnoses hollow test-failed "RC: dat_pz_create: DAT_MODEL_NOT_SUPPORTED" --test
DAPL_BACKLOG=many diagnoses second bad-setting DAPL_BACKLOG=many
diagnoses typo unknown-name dat.conf
like "the line that lost the name" "$out" '"bad-line",[[:space:]]+"cause": "field 4.*"line": 19,'
DAT_OVERRIDE=absent diagnoses shm bad-file "No such file"
