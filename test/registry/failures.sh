#!/bin/bash
# An open that fails says why, and a program that is only probing hears nothing.
# shellcheck source=test/registry/common.sh
. "$SOURCE/test/registry/common.sh"
isolate
cd "$work"
mount -t tmpfs none /sys/class || skip "cannot cover /sys/class"
ip link set lo up
export DAT_OVERRIDE=$work/dat.conf

mkdir lib
cp "$LIBS"/lib{dat2,daplshm,daplofi}.so.2 lib
cp "$MOCK" lib/libdaploscm.so.2

run() {
	"$LOADER" "$work/lib/libdat2.so.2" "$@" 2>errors | grep -v ^mock | xargs
}

# says WHAT REGEX: there is one line on standard error, and it matches.
says() {
	like "$1" "$(<errors)" "^dapl: .*$2"
	same "lines about $1" "$(wc -l <errors)" 1
}

{
	entry absent libdaploscm.so.2 "fail 0x80030003"
	entry misnamed libdaplofi.so.2 "eth9 0"
	entry shm libdaplshm.so.2 ""
	entry ofa-v2-mlx5_0-1 libdaploscm.so.2 "fail 0x80030003"
	entry ofa-v2-mlx5_0-2 libdaploscm.so.2 ""
} >dat.conf

like "probing" "$(run open=absent open=misnamed open=shm open=absent)" " ok "
same "is silent" "$(<errors)" ""
run open=absent open=misnamed open=absent >/dev/null
says "no success" "\[[0-9]+\]: no adapter could be opened; tried absent \(no such device\), misnamed \(no such interface\); set DAT_ADAPTER to one that is present: ofa-v2-shm-tcp, ofa-v2-tcp, ofa-v2-shm;"
same "that remedy" "$(DAT_ADAPTER=ofa-v2-shm-tcp run open=absent && cat errors)" ok
DAT_DBG_TYPE=0 run open=absent >/dev/null
same "silenced" "$(<errors)" ""
run open=nonesuch >/dev/null
says "an unknown name" '"nonesuch"'

DAPL_TCP_INTERFACE=eth9 DAT_ADAPTER=ofa-v2-tcp run open=a open=b >/dev/null
says "a misnamed interface" "DAPL_TCP_INTERFACE=eth9 .* this host has only lo"

for call in epoll_create1 eventfd timerfd_create epoll_ctl memfd_create ftruncate socket bind; do
	run deny=$call open=shm >/dev/null
	like "a denied $call" "$(head -1 errors)" "shm: cannot open: a sandbox, .* denies $call$"
done
run lack=memfd_create open=shm >/dev/null
like "a missing call" "$(head -1 errors)" "shm: cannot open: the kernel lacks, .* memfd_create$"
DAT_ADAPTER=ofa-v2-tcp run deny=socket open=tcp >/dev/null
like "no netlink" "$(<errors)" "cannot open: .* denies getifaddrs, which needs a netlink socket"

same "a fork" "$(run fork=shm)" ok
says "an inherited handle" "dat_evd_dequeue .* handles do not survive a fork"
same "a child that only tidies up" "$(run tidy=shm && cat errors)" ok

mkdir -p /sys/class/infiniband/mlx5_0/ports/{1,2}
echo "1: DOWN" >/sys/class/infiniband/mlx5_0/ports/1/state
echo "4: ACTIVE" >/sys/class/infiniband/mlx5_0/ports/2/state
run open=ofa-v2-mlx5_0-1 open=shm open=shm >/dev/null
says "a retreat to software" "using shm, .* ofa-v2-mlx5_0-1 is present but unusable"
run open=ofa-v2-mlx5_0-1 open=ofa-v2-mlx5_0-2 open=shm >/dev/null
same "a spare port is no fault" "$(<errors)" ""
same "nor is software by choice" "$(run open=shm && cat errors)" ok
run open=absent >/dev/null
says "what is present" "present: ofa-v2-mlx5_0-2, ofa-v2-mlx5_0-2s, ofa-v2-shm-tcp,"
