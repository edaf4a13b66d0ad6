# shellcheck shell=bash
# shellcheck source=test/reliability/native.bash
. "$SOURCE/test/reliability/native.bash"

soak() {
	"$here/soak" "$1" 1000 100
}

each_provider soak
