#!/bin/bash
# The table, the other reports, the exit status and the command line.
# shellcheck source=test/tools/datinfo/common.sh
. "$SOURCE/test/tools/datinfo/common.sh"

entry shm libdaplshm.so.2 "shm 0" >dat.conf
exits 0
like "the table" "$out" "^NAME +PROVIDER +DEVICE +ADDRESS +FROM +STATUS
shm +shm +shm +127\.0\.0\.1 +line 1 +ok

File: $work/dat.conf$"
same "a good run is silent" "$err" ""
exits 0 --test
like --test "$out" "ok \(RC and UD passed\)"
exits 0 shm
like "limits and extensions" "$out" "limits:.* max_eps +[1-9].*extensions:.* DAT_IB_UD +TRUE"
exits 1 shm nonesuch
exits 1 shm --test -- --env --conf
like "options among names" "$out" "^shm: ok \(RC.*--env: unknown name.*--conf: unknown name"

entry absent "$MOCK" "fail 0x80030003" >>dat.conf
exits 0
like "an absent device is no fault" "$out" "line 2 +no such device"
exits 1 absent
like "its remedy" "$out" "^absent: no such device: .*; load its driver"
entry phi libdaplomcm.so.2 "mlx4_0 1" >>dat.conf
exits 0
like "a line for the Xeon Phi is no fault" "$out" "line 3 +retired"
sed -i '$d' dat.conf
DAT_ADAPTER=absent exits 0
like DAT_ADAPTER "$out" "line 1 +ok.*DAT_ADAPTER is set.* gets absent$"
DAT_ADAPTER=nonesuch exits 1 shm
like "DAT_ADAPTER with a wrong name" "$out" "^shm: ok.*nonesuch, which does not exist$"
cp dat.conf healthy.conf
echo "A title" >>dat.conf
exits 1
like "a bad line" "$out" "line 3 +bad line.*dat.conf:3: too few fields"
{ cat healthy.conf && entry down "$MOCK" down; } >dat.conf
exits 1
{
	entry absent libdaplofi.so.2 "absent0 0"
	entry ofa-v2-cma-roe-enp175s0f1np1.4094 libabsent.so.2 "enp175s0f1np1.4094 0"
	entry tcp libdaplofi.so.2 "lo 0"
} >dat.conf
exits 1 --test
like "working ones, then faults, then the rest" "$out" $'STATUS\ntcp +tcp [^\n]* ok [^\n]*\nofa-v2-cma[^\n]* library missing\nabsent .*install it'
! grep -v ^File: <<<"$out" | grep -E '.{101}' || fail "those lines are too long"
entry absent "$MOCK" "fail 0x80030003" >dat.conf
exits 1
DAT_OVERRIDE=/dev/null exits 1
like "no IAs" "$err" "no IAs"
! DAT_OVERRIDE=healthy.conf datinfo >/dev/full 2>errors || fail "a full disk went unnoticed"

export DAPL_TCP_INTERFACE=lo
exits 0 --conf
echo "$out" >dat.conf
like --conf "$out" $'\nofa-v2-shm u2.0 nonthreadsafe default libdaplshm.so.2 dapl.2.0 "shm 0" ""$'
diagnoses ofa-v2-shm ok null

DAPL_RNR_RETRY=3 DAPL_UCM_RETRY=9 exits 0 --env
like "value, default and meaning" "$out" "DAPL_RNR_RETRY +3 +7 +providers +Retries"
while read -r name; do
	like "--env" "$out" $'\n'"$name "
done < <(find "$SOURCE"/{dat,dapl} -name settings.c -exec grep -ohE '"DA(T|PL)_[A-Z_]+"' {} + | tr -d '"')
DAPL_IB_SL=16 exits 1 --env
like "a bad value" "$out" $'DAPL_IB_SL +16 [^\n]*BAD VALUE: [^\n]* 0 to 15'
DAPL_RNR_RETRY=10 exits 0 --env
like "a clamped value" "$out" "DAPL_RNR_RETRY +10 +7 +providers +CLAMPED"
DAPL_RNR_RETRY=10 diagnoses ofa-v2-shm ok null
DAPL_RNR_RETRIES=3 exits 1 --env
like "an unknown name" "$out" "DAPL_RNR_RETRIES +3 [- ]+UNKNOWN"

for arguments in --env "--env --json" "--check ofa-v2-shm --quick" "--json --test"; do
	# shellcheck disable=SC2086
	out=$(DAPL_SECRET=hunter2 DAPL_SECRETS=hunter2 datinfo $arguments 2>&1) || true
	[[ $out != *hunter2* ]] || fail "datinfo $arguments shows the secret"
	[[ $arguments == *--test ]] || like "datinfo $arguments" "$out" 'DAPL_SECRET[^S(]*\(set\)'
done

exits 0 --help
exits 2 --nonsense
like "an unknown option" "$err" "--nonsense"
exits 2 --conf --json
exits 2 --env shm
exits 2 --check
exits 2 --check shm tcp
exits 2 --check shm --test
exits 2 --check shm --server --host 127.0.0.1
exits 2 --quick

{
	entry '"quote\" slash\\ tab'$'\t'' é"' libdaplshm.so.2 ""
	entry $'\e[2J\xff\xc3\xed\xa0\x80\xf4\x90\x80\x80' libdaplshm.so.2 $'\x01\xfe'
	entry noisy "$MOCK" "fail 1"
} >dat.conf
exits 1
[[ $out != *$'\e'* ]] || fail "a control character reached the terminal"

command -v python3 >/dev/null || skip "no python3 to read the JSON"
exits 1 --json --test
holds '[a["name"] for a in d["adapters"]] == ["quote\" slash\\ tab\t \xe9", "\x1b[2J" + "\ufffd" * 9, "noisy"]'
holds 'd["adapters"][1]["passed"] == ["RC", "UD"] and d["healthy"] is False'
exits 0 --json $'quote" slash\\ tab\t é'
holds 'd["adapters"][0]["limits"]["max_eps"] > 0 and d["adapters"][0]["extensions"]["DAT_IB_UD"] == "TRUE"'
DAPL_X=$'"\xff' exits 1 --env --json
holds 'd["settings"][-1]["value"] == "\"\ufffd" and not d["healthy"]'

# A report in several writes would end `datinfo NAME | head` with SIGPIPE, now and then.
entry shm libdaplshm.so.2 "" >dat.conf
writes=$(python3 -c '
import socket, subprocess
ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
with theirs:
    subprocess.Popen(["datinfo", "--test", "shm"], stdout=theirs)
print(len(list(iter(lambda: ours.recv(65536), b""))))')
same "writes for one adapter's report" "$writes" 1
