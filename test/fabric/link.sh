# shellcheck shell=bash
# The link alone, on libfabric as it is.
# shellcheck source=test/fabric/common.bash
. "$SOURCE/test/fabric/common.bash"
exec "$BUILD/test/fabric/link" 'tcp;ofi_rxm'
