# shellcheck shell=bash
# shellcheck source=test/harness/model.bash
. "$SOURCE/test/harness/model.bash"

expect 0 reliability/source
for step in REARM UNPARK; do expect 1 reliability/source "-DNO_$step"; done
