# shellcheck shell=bash
# What is particular to the verbs data path and to cma. It needs one host.
((NODE == 1)) || exit 0
CK_RUN_CASE=quick "$BUILD/test/verbs/device" cma
