# shellcheck shell=bash
# shellcheck source=test/reliability/native.bash
. "$SOURCE/test/reliability/native.bash"
each_provider run_group
