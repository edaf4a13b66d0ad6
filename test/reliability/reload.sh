# shellcheck shell=bash
# shellcheck source=test/reliability/native.bash
. "$SOURCE/test/reliability/native.bash"

reload() {
	"$here/reload" "$BUILD/.libs/libdat2.so.2" "$1"
}

each_provider reload
