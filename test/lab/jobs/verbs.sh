# shellcheck shell=bash
# What is particular to the verbs data path and to cma. Each part needs one host.
strict=$BUILD/test/verbs/.libs/strict_device.so
status=0
if ((NODE == 1)); then
	CK_RUN_CASE=quick "$BUILD/test/verbs/device" cma || status=1
	exit $status
fi
# On a real device both nodes are one host, where their qualifiers could collide.
if [[ $PEER == "$ADDRESS2" ]]; then await "$SHARE/status1"; fi
for size in 0 96; do
	STRICT_INLINE=$size LD_PRELOAD="${LD_PRELOAD:-} $strict" "$BUILD/test/verbs/posts" cma || status=1
done
exit $status
