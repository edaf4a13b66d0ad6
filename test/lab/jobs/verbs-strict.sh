# shellcheck shell=bash
# lab: timeout 900
# lab: guests only
# lab: extended
# The conformance suite on a device with tiny queues, so that most work waits in a backlog. Node 1
# has no inline data. Node 2 adds the InfiniBand face, whose send queues stay full until polled.
strict=$BUILD/test/verbs/.libs/strict_device.so
if ((NODE == 1)); then
	LD_PRELOAD=$strict "$BUILD/test/conformance/conformance" --light cma
else
	# shellcheck source=test/lab/infiniband.sh
	. "$SOURCE/test/lab/infiniband.sh"
	STRICT_INLINE=96 LD_PRELOAD="$strict $LD_PRELOAD" "$BUILD/test/verbs/posts" scm
	STRICT_INLINE=96 LD_PRELOAD="$strict $LD_PRELOAD" "$BUILD/test/conformance/conformance" --light scm
fi
