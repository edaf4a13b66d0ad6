# shellcheck shell=bash
# lab: extended
# More unread completions than Soft-RoCE's largest CQ holds.
((NODE == 1)) || exit 0
CK_RUN_CASE=slow "$BUILD/test/verbs/device" cma
