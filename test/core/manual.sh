# shellcheck shell=bash
# Every public call is in the NAME section of a manual page, which is what makes `man CALL` work.
set -euo pipefail
cd "$SOURCE"

calls=$(sed -nE 's/^(DAT_RETURN|#define) (dat_[a-z_]+)\(.*/\2/p' dat/include/dat2/*.h | grep -v _collective_ | sort -u)
documented=$(sed -n '/^\.SH NAME/,/^\\-/s/^\(dat_[a-z_]*\),*$/\1/p' doc/man/*.3 | sort -u)
missing=$(comm -23 <(echo "$calls") <(echo "$documented"))

echo "$(wc -l <<<"$calls") calls; without a page: ${missing:-none}"
(($(wc -l <<<"$calls") >= 83)) && [[ -z $missing ]]
