# shellcheck shell=bash
# For the scripts here. Every entry of dat.conf keeps its traffic on loopback.
export DAT_OVERRIDE=$SOURCE/test/fabric/dat.conf
unset FI_PROVIDER
# By default rxm fills 64 MiB of buffers for each endpoint, which takes most of a short test.
export FI_OFI_RXM_MSG_RX_SIZE=128

# strict MODES COMMAND...: runs it with the library in strict/ in front of the real libfabric.
strict() {
	local real=${STRICT_LIBFABRIC:-$(${CC:-cc} -print-file-name=libfabric.so.1)}

	echo "modes: $1"
	STRICT_MODES=$1 STRICT_LIBFABRIC=$real \
		LD_LIBRARY_PATH=$BUILD/test/fabric/strict/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "${@:2}"
}
