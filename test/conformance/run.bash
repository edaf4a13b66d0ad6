# shellcheck shell=bash
# For the scripts here, which run the suite on adapters whose traffic stays on this machine.
set -eu
export DAT_OVERRIDE=$SOURCE/test/conformance/dat.conf
read -ra options <<<"${CONFORMANCE_OPTIONS-}"
conformance=("$BUILD/test/conformance/conformance" "${options[@]}")
for name in $(<"$SOURCE/test/conformance/pending"); do conformance+=(--except "$name"); done
