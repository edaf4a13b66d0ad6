# shellcheck shell=bash
# The link alone, with every demand of the real fabrics forced on a software provider.
set -eu
# shellcheck source=test/fabric/common.bash
. "$SOURCE/test/fabric/common.bash"
link=$BUILD/test/fabric/link

strict local,endpoint,context,prefix,unordered,again,no-descriptor,intrusive "$link" 'tcp;ofi_rxm'
strict local,provider-keys,addresses,unordered,small,no-wait "$link" 'tcp;ofi_rxm' traffic
strict context,silent "$link" 'tcp;ofi_rxm' traffic
