# One Makefile builds everything; each directory describes its part in automake.mk.

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/dat/include -I$(srcdir) -I$(srcdir)/dapl -I$(srcdir)/tools -I$(srcdir)/test
AM_CFLAGS = -std=gnu11 -Wall -Wextra -Wshadow -Wmissing-prototypes $(WERROR_CFLAGS)
# Vectorising adjacent stores makes the post and poll paths longer.
LIBRARY_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden -fno-plt -fno-tree-slp-vectorize $(LTO_CFLAGS)

lib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
dist_man_MANS =
TESTS =
CLEANFILES =
EXTRA_DIST = .ci .clang-format .clang-tidy LICENSE NEWS README.md autogen.sh doc scripts test/harness test/lab
pkgconfig_DATA = dat2.pc

# A test is a program or a .sh file. It finds the tools on its PATH, and exits 77 to skip.
# It has a home folder of its own, since the providers keep their secret there.
TEST_EXTENSIONS = .sh
SH_LOG_COMPILER = bash
AM_TESTS_ENVIRONMENT = \
	export BUILD='$(abs_builddir)' SOURCE='$(abs_srcdir)' PATH='$(abs_builddir)':"$$PATH" CC='$(CC)'; \
	export XDG_CACHE_HOME="$${XDG_CACHE_HOME:-$$HOME/.cache}" HOME='$(abs_builddir)/test/home'; \
	mkdir -p "$$HOME";
CLEANFILES += test/home/.dapl-secret

include base/automake.mk
include dat/automake.mk
include dapl/common/automake.mk
include dapl/soft/automake.mk
include dapl/shm/automake.mk
if HAVE_VERBS
include dapl/openib_common/automake.mk
include dapl/openib_cma/automake.mk
include dapl/openib_scm/automake.mk
include dapl/openib_ucm/automake.mk
endif
include dapl/net/automake.mk

include tools/support/automake.mk
include test/dtest/automake.mk
include test/dapltest/automake.mk
include tools/datinfo/automake.mk
include tools/datperf/automake.mk
include bench/automake.mk
include examples/automake.mk
include doc/automake.mk
include debian/automake.mk

if HAVE_CHECK
include test/harness/automake.mk
include test/core/automake.mk
include test/registry/automake.mk
include test/conformance/automake.mk
include test/reliability/automake.mk
include test/tools/automake.mk
include test/shm/automake.mk
include test/soft/automake.mk
if HAVE_VERBS
include test/verbs/automake.mk
include test/handshake/automake.mk
endif
endif
