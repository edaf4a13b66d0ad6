check_PROGRAMS += %D%/link
%C%_link_SOURCES = %D%/engine.c %D%/engine.h %D%/link.c
%C%_link_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS) $(FABRIC_CFLAGS)
%C%_link_LDADD = libdaplfabriclink.la libdaplbase.la $(CHECK_LIBS)
%C%_link_LDFLAGS = -no-install $(LTO_CFLAGS)

check_PROGRAMS += %D%/bare
%C%_bare_CFLAGS = $(AM_CFLAGS) $(FABRIC_CFLAGS)
%C%_bare_LDADD = $(FABRIC_LIBS)

# With -rpath, libtool makes a shared library of it although it is never installed.
check_LTLIBRARIES += %D%/strict/libfabric.la
%C%_strict_libfabric_la_SOURCES = %D%/strict/cq.c %D%/strict/domain.c %D%/strict/ep.c \
	%D%/strict/library.c %D%/strict/strict.h
%C%_strict_libfabric_la_CFLAGS = $(AM_CFLAGS) $(FABRIC_CFLAGS)
%C%_strict_libfabric_la_LDFLAGS = -rpath $(libdir) -version-info 1 \
	-Wl,--version-script=$(srcdir)/%D%/strict/libfabric.map

FABRIC_TESTS = %D%/link.sh %D%/modes.sh
TESTS += $(FABRIC_TESTS)
EXTRA_DIST += $(FABRIC_TESTS) %D%/common.bash %D%/dat.conf %D%/suites %D%/verbs-job.sh \
	%D%/strict/libfabric.map
