# shellcheck shell=bash
# Providers touch only the fields of the core's structures that provider.h gives them. The test
# marks the others as deprecated in a copy of types.h, and compiles the providers against that.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/common/object"

awk -v public="$work/public" '
	/^struct .*\{$/ { inside = 1; private = 0 }
	/^\};$/ { inside = 0 }
	inside && /\/\* Private/ { private = 1 }
	inside && /^\t[A-Za-z_].*;/ && !/DAPL_XPORT/ {
		if (private && $0 !~ /\t(struct dapl_ia \*ia|uint32_t id);/) {
			sub(/^\t/, "\t__attribute__((deprecated)) ")
		} else if (!private) {
			fields = $0
			sub(/\)\(.*|(\[.*)?;.*/, "", fields)
			for (n = split(fields, names, /,/); n; n--) {
				sub(/.*[ *]/, "", names[n])
				print names[n] >public
			}
		}
	}
	{ print }' "$SOURCE/dapl/common/object/types.h" >"$work/common/object/types.h"

status=0
sed -n '/1\. The core.s objects/,/\*\//p' "$SOURCE/dapl/common/provider.h" >"$work/described"
while read -r field; do
	grep -qw "$field" "$work/described" || { echo "provider.h does not describe the field $field" && status=1; }
done <"$work/public"

compile() {
	$CC -std=gnu11 -fsyntax-only -Werror=deprecated-declarations -D_GNU_SOURCE -DHAVE_CONFIG_H \
		-I"$work" -I"$BUILD" -I"$SOURCE" -I"$SOURCE/dapl" -I"$SOURCE/dat/include" "$@"
}

cat >"$work/trespass.c" <<'END'
#include "common/provider.h"
int state(struct dapl_ep *ep) { return ep->state; }
END
if compile "$work/trespass.c" 2>/dev/null; then
	echo "a private field went unnoticed"
	status=1
fi

# Only what this build has compiled, since other providers' headers may be absent.
sources=()
for file in "$SOURCE"/dapl/{soft,shm,net,net/*,openib_*}/*.c; do
	object=$BUILD/${file#"$SOURCE"/}
	if compgen -G "${object%/*}/*$(basename "$file" .c).lo" >/dev/null; then sources+=("$file"); fi
done
echo "${#sources[@]} files"
compile "${sources[@]}" && exit $status
