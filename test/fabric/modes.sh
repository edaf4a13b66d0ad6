# shellcheck shell=bash
# The streams alone, with the habits of the real fabrics forced on a software provider.
set -eu
# shellcheck source=test/fabric/common.bash
. "$SOURCE/test/fabric/common.bash"
streams=("$BUILD/test/fabric/streams" 'tcp;ofi_rxm')

strict context,unordered,again,short-queue,no-descriptor,intrusive "${streams[@]}" 'open traffic fates'
strict unordered,no-wait "${streams[@]}" traffic
strict silent "${streams[@]}" traffic
strict unreachable "${streams[@]}" unreachable
strict layered "${streams[@]}" layered
