# shellcheck shell=bash
# The same with the second process on another host. Tests with a third side then use both paths.
# shellcheck source=test/conformance/run.bash
. "$SOURCE/test/conformance/run.bash"
# shellcheck source=test/harness/networks.bash
. "$SOURCE/test/harness/networks.bash"
two_networks
"${conformance[@]}" --light --tcp --two-processes shm-tcp-eth0
