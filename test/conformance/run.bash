# shellcheck shell=bash
# For the scripts here, which run the suite on adapters whose traffic stays on this machine.
set -eu
export DAT_OVERRIDE=$SOURCE/test/conformance/dat.conf
read -ra options <<<"${CONFORMANCE_OPTIONS-}"
# shellcheck disable=SC2034 # the scripts that source this file run it
conformance=("$BUILD/test/conformance/conformance" "${options[@]}")
