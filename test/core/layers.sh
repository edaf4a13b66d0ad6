# shellcheck shell=bash
# Each room includes only from the rooms that are listed for it, which all stand above it in the
# list, so there is no cycle. Inside the core, calls follow the same order as includes.
set -euo pipefail
cd "$SOURCE"

# A room is a folder or a file; the longest match counts. Every room may use the public headers.
rooms='
dat/include
base
dat/calls.def
dat/calls_2_0.def
dapl/common/object/settings.h	base
dapl/common/object/types.h	base dapl/common/object/settings.h
dapl/common/provider.h		base dapl/common/object/types.h
dapl/common/object		base dapl/common/object/settings.h dapl/common/provider.h
dapl/common/queue		base dapl/common/object
dapl/common/conn		base dapl/common/queue
dapl/common/api			base dapl/common/queue dapl/common/conn dat/calls.def dat/calls_2_0.def
dapl/soft/frame.h		base
dapl/soft/grant.h		base
dapl/shm			base dapl/soft/frame.h dapl/soft/grant.h
dapl/net/fabric			base
dapl/net			base dapl/soft/frame.h dapl/net/fabric
dapl/soft			base dapl/common/provider.h dapl/soft/frame.h dapl/soft/grant.h dapl/shm dapl/net/fabric dapl/net
dapl/openib_common		base dapl/common/provider.h
dapl/openib_cma			base dapl/common/provider.h dapl/openib_common
dapl/openib_scm			base dapl/common/provider.h dapl/openib_common
dapl/openib_ucm			base dapl/common/provider.h dapl/openib_common
dat				base dat/calls.def dat/calls_2_0.def
dat/compat			base dat dat/calls.def dat/calls_2_0.def
tools/support
tools/datperf			tools/support
tools/datinfo			tools/support base dat dat/compat dapl/common/object/settings.h dapl/soft dapl/openib_common
test/dtest			tools/support
test/dapltest			tools/support
bench				tools/support
examples
'

declare -A allowed
while read -r room below; do
	[[ $room ]] || continue
	for lower in $below; do
		[[ ${allowed[$lower]-} ]] || { echo "$room: $lower is not listed before it" && exit 1; }
	done
	allowed[$room]=" $room $below "
done <<<"$rooms"

# Sets $room to the room that holds a file, or to nothing.
find_room() {
	room=$1
	until [[ ${allowed[$room]-} ]]; do
		[[ $room == */* ]] || { room= && return; }
		room=${room%/*}
	done
}

status=0 includes=0
while IFS='"' read -r file name _; do
	file=${file%%:*}
	find_room "$file"
	from=$room room=
	for target in "${file%/*}/$name" {.,dapl,tools,test}"/$name"; do
		[[ -f $target ]] && find_room "${target#./}" && break
	done
	includes=$((includes + 1))
	# datinfo lists the providers' settings, and uses nothing else of theirs.
	[[ $from == tools/datinfo && $room == dapl/* && $name != */settings.h ]] && room=
	if [[ $name != config.h && ! ($from && $room && ${allowed[$from]} == *" $room "*) ]]; then
		echo "$file may not include $name"
		status=1
	fi
done < <(grep -r --include='*.[ch]' '^#include "' base dapl dat tools bench examples test/dtest test/dapltest)

if grep -rnE '^#include <(infiniband|rdma)/' base dapl/{common,soft,shm} dat; then status=1; fi
if grep -rnwiE --include='*.[ch]' 'scm|ucm|cma|ofi|shm|software transport' dapl/common; then
	echo "the core names a provider"
	status=1
fi

# Every layer sees the declarations in provider.h and calls.h, so calls are checked by symbol.
symbols() {
	find "$BUILD/dapl/common/$2/.libs" -name '*.o' -exec nm "$1" {} + | awk '/ [TU] dapl_/ { print $NF }' | sort -u
}
layers=(object queue conn api)
for ((i = 0; i < ${#layers[@]}; i++)); do
	[[ $(symbols --defined-only "${layers[i]}") ]] || { echo "no symbols in ${layers[i]}" && exit 1; }
	for upper in "${layers[@]:i+1}"; do
		if comm -12 <(symbols --undefined-only "${layers[i]}") <(symbols --defined-only "$upper") | grep .; then
			echo "dapl/common/${layers[i]} calls the above, which are in dapl/common/$upper"
			status=1
		fi
	done
done

echo "$includes includes checked"
((includes > 200)) && exit $status
