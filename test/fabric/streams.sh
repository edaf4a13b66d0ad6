# shellcheck shell=bash
# The streams alone, on libfabric as it is.
# shellcheck source=test/fabric/common.bash
. "$SOURCE/test/fabric/common.bash"
exec "$BUILD/test/fabric/streams" 'tcp;ofi_rxm'
