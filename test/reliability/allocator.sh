# shellcheck shell=bash
# A program from before C11 may bring its own malloc, which has neither aligned_alloc nor the later
# additions. The C library would then serve those calls, and the program's free would get the blocks.
set -euo pipefail
imports=$(nm -A -D --undefined-only "$BUILD"/.libs/lib{dat,dapl}*.so)
grep -qw malloc <<<"$imports"
! grep -wE 'aligned_alloc|pvalloc|free_sized|free_aligned_sized|malloc_usable_size' <<<"$imports"
