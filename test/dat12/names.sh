#!/bin/bash
# The names that a DAT 1.2 program lists and opens, on files and interfaces that are the test's own.
# shellcheck source=test/registry/common.sh
. "$SOURCE/test/registry/common.sh"
isolate
cd "$work"

mkdir lib
cp "$LIBS"/lib{dat.so.1,dat2.so.2,daplshm.so.2,daplofi.so.2} lib

# shellcheck disable=SC2016
sysconfdir=$(MAKEFLAGS='' make -s -C "$BUILD" -o Makefile --eval='where: ; @echo $(sysconfdir)' where)
[[ $BUILD != /usr/local/* ]] || skip "the build is in the way"
for directory in /usr/local "$sysconfdir" /etc /sys/class; do
	[[ ! -d $directory ]] || mount -t tmpfs none "$directory"
done
ip link set lo up

run() {
	LD_LIBRARY_PATH=$work/lib "$BUILD/test/dat12/adapters" "$@" 2>errors | grep -v ^mock | xargs
}

# What the network provider calls itself.
tcp=$(run ofa-v2-shm-tcp)
tcp=${tcp#*=}
[[ $tcp != DAT_* ]] || fail "ofa-v2-tcp does not open: $tcp"
same "no dat.conf" "$(run)" "ofa-v2-shm-tcp=$tcp"
cp "$SOURCE/dat/dat.conf" /etc
same "the sample names an absent device" "$(run && cat errors)" "ofa-v2-shm-tcp=$tcp"

same "a device that is absent" "$(run OpenIB-cma)" OpenIB-cma=DAT_NAME_NOT_REGISTERED
like "is explained" "$(<errors)" '"OpenIB-cma"; the names are: ofa-v2-shm-tcp, ofa-v2-tcp, ofa-v2-shm'
same "DAT_ADAPTER" "$(DAT_ADAPTER=ofa-v2-shm run OpenIB-cma)" OpenIB-cma=SHM
same "is all that is listed" "$(DAT_ADAPTER=ofa-v2-shm run)" ofa-v2-shm=SHM
same "unless the user names another" "$(DAT_ADAPTER=ofa-v2-shm OMPI_MCA_btl_udapl_if_include=OpenIB-cma run)" \
	"OpenIB-cma=SHM ofa-v2-shm=SHM"
same "a misspelt DAT_ADAPTER" "$(DAT_ADAPTER=ofa-v2-tpc run)" ""
like "is explained, in one line" "$(<errors)" $'^[^\n]*"ofa-v2-tpc", which DAT_ADAPTER asks for[^\n]*$'

# The mock stands in for the verbs providers. It calls the registry without a symbol version.
cp "$MOCK" lib/libdaplofa.so.2
cp "$MOCK" lib/libdaploscm.so.2
absent="fail 0x80030003"
{
	for i in {1..9}; do entry "gone$i" libdaplcma.so.1 "$absent $i" 1.2; done
	entry unplugged libdaplscm.so.1 down 1.2
	entry local libdaplshm.so.2 "shm 0" 1.2
	entry alias libdaplshm.so.2 "other 0" 1.2
	entry local libdaplofi.so.2 "lo 0"
	entry foreign "$MOCK" "" 1.2
} >/etc/dat.conf
same "only working ones, each device once" "$(run)" "local=SHM ofa-v2-shm-tcp=$tcp"
same "in silence" "$(<errors)" ""
same "a dead line that the user names" "$(run --listed gone1)" ""
like "is explained" "$(<errors)" "no adapter could be opened; tried gone1 \(no such device\)"
same "an alias that the user names" "$(run --listed alias)" alias=SHM
same "DAT_ADAPTER stands in for a line" "$(DAT_ADAPTER=ofa-v2-shm run --listed gone1)" gone1=SHM
head -n 9 /etc/dat.conf >dead.conf
same "nothing but dead lines" "$(DAT_OVERRIDE=dead.conf run)" ""
like "are explained" "$(<errors)" "tried gone1 .* and 5 more; set DAT_ADAPTER to one that is present: ofa-v2-shm-tcp,"
same "names that are not listed open" "$(run alias ofa-v2-shm)" "alias=SHM ofa-v2-shm=SHM"
same "a real DAT 1.2 provider" "$(run foreign)" foreign=DAT_PROVIDER_NOT_FOUND
like "is explained" "$(<errors)" "/etc/dat.conf:14: foreign: a provider built for DAT 1.2"

entry site libdaplshm.so.2 "shm 0" >/etc/dat.conf
for directory in /etc/ofed/compat-dapl /etc/rdma/compat-dapl; do
	mkdir -p $directory
	entry "in$directory" libdaplshm.so.2 "shm 0" 1.2 >$directory/dat.conf
	same "Red Hat's file counts as well" "$(run "in$directory" site)" "in$directory=SHM site=SHM"
done
same "but not for DAT 2.0" "$("$LOADER" "$work/lib/libdat2.so.2" list | xargs)" "site ofa-v2-shm-tcp ofa-v2-tcp ofa-v2-shm"
same "nor with DAT_OVERRIDE" "$(DAT_OVERRIDE=/etc/dat.conf run)" site=SHM
rm -r /etc/dat.conf /etc/ofed /etc/rdma

ip link add eth0 type veth peer name far0 || skip "no veth"
ip address add 192.0.2.1/24 dev eth0
ip link set far0 up
ip link set eth0 up
for _ in {1..100}; do
	[[ $(ip -o link show eth0) != *'state UP'* ]] || break
	sleep 0.1
done
same "shm cannot share traffic with other hosts" "$(run)" "ofa-v2-shm-tcp=$tcp"
same "but can be named" "$(run --listed ofa-v2-shm)" ofa-v2-shm=SHM
same "as to Open MPI" "$(OMPI_MCA_btl_udapl_if_include=ofa-v2-tcp,ofa-v2-shm run)" \
	"ofa-v2-tcp=$tcp ofa-v2-shm=SHM ofa-v2-shm-tcp=$tcp"

mkdir -p /sys/class/infiniband/mlx4_0/ports/1
echo "4: ACTIVE" >/sys/class/infiniband/mlx4_0/ports/1/state
same "nor does tcp slow an RDMA device" "$(run)" OpenIB-mlx4_0-1=ok
same "in silence" "$(<errors)" ""

entry OpenIB-mlx4_0-1 libdaplscm.so.1 down 1.2 >/etc/dat.conf
entry ofa-v2-mlx4_0-1 libdaploscm.so.2 down >>/etc/dat.conf
entry ofa-v2-mlx4_0-1s libdaploscm.so.2 down >>/etc/dat.conf
same "a device that is unusable" "$(run)" "ofa-v2-shm-tcp=$tcp"
like "is named, once" "$(<errors)" $'^[^\n]*using ofa-v2-shm-tcp, [^\n]* ofa-v2-mlx4_0-1 is present but unusable \\(link down\\)[^\n]*$'
