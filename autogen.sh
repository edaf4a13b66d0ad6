#!/bin/sh
# Generates configure and Makefile.in.
set -eu
cd "$(dirname "$0")"
mkdir -p config

# Every autotool remarks on the name configure.in, and no switch turns just that off.
status=0
output=$(autoreconf --install 2>&1) || status=$?
printf '%s\n' "$output" |
	grep -vE "^$|should be named 'configure\.ac'|^libtoolize: |: installing '" >&2 || true
exit "$status"
