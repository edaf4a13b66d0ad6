check_PROGRAMS += %D%/streams
%C%_streams_SOURCES = %D%/echo.c %D%/echo.h %D%/streams.c
%C%_streams_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS) $(FABRIC_CFLAGS)
%C%_streams_LDADD = test/harness/libharness.la libdaplfabriclink.la libdaplbase.la $(CHECK_LIBS)
%C%_streams_LDFLAGS = -no-install $(LTO_CFLAGS)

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

check_LTLIBRARIES += %D%/mock/psm2.la
%C%_mock_psm2_la_LDFLAGS = -rpath $(libdir) -module -avoid-version

if HAVE_VERBS
check_LTLIBRARIES += %D%/mock/efa.la
%C%_mock_efa_la_SOURCES = %D%/mock/efa.h %D%/mock/efa_device.c %D%/mock/efa_queues.c
%C%_mock_efa_la_CFLAGS = $(AM_CFLAGS) $(VERBS_CFLAGS)
%C%_mock_efa_la_LDFLAGS = -rpath $(libdir) -module -avoid-version
endif

FABRIC_TESTS = %D%/streams.sh %D%/modes.sh
TESTS += $(FABRIC_TESTS)
EXTRA_DIST += $(FABRIC_TESTS) %D%/common.bash %D%/dat.conf %D%/suites %D%/verbs-job.sh \
	%D%/strict/libfabric.map
