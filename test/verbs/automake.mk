check_PROGRAMS += %D%/header %D%/fuzz_cma_header %D%/device
TESTS += %D%/header %D%/fuzz.sh
EXTRA_DIST += %D%/fuzz.sh %D%/corpus

%C%_header_SOURCES = %D%/header.c dapl/openib_cma/header.c
%C%_header_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
%C%_header_LDADD = $(CHECK_LIBS)

%C%_fuzz_cma_header_SOURCES = %D%/fuzz_cma_header.c dapl/openib_cma/header.c test/harness/replay.c
%C%_fuzz_cma_header_CFLAGS = $(AM_CFLAGS)

# These need a device, and are run by the lab.
%C%_device_SOURCES = %D%/device.c dapl/openib_cma/header.c
%C%_device_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS) $(VERBS_CFLAGS)
%C%_device_LDADD = test/harness/libfixture.la libdat2.la $(CHECK_LIBS) $(VERBS_LIBS)
%C%_device_LDFLAGS = -no-install

check_PROGRAMS += %D%/posts
%C%_posts_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
%C%_posts_LDADD = test/harness/libfixture.la libdat2.la $(CHECK_LIBS)
%C%_posts_LDFLAGS = -no-install

check_PROGRAMS += %D%/peers
%C%_peers_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
%C%_peers_LDADD = test/harness/libfixture.la libdat2.la $(CHECK_LIBS)
%C%_peers_LDFLAGS = -no-install

check_PROGRAMS += %D%/fork
%C%_fork_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS) $(VERBS_CFLAGS)
%C%_fork_LDADD = test/harness/libfixture.la libdat2.la $(CHECK_LIBS) $(VERBS_LIBS)
%C%_fork_LDFLAGS = -no-install -export-dynamic

# The new tags let LD_LIBRARY_PATH choose uDAPL 2.1.
check_PROGRAMS += %D%/idle
%C%_idle_LDADD = test/harness/libfixture.la libdat2.la
%C%_idle_LDFLAGS = -no-install -Wl,--enable-new-dtags

check_LTLIBRARIES += %D%/strict_device.la
%C%_strict_device_la_CFLAGS = $(AM_CFLAGS) $(VERBS_CFLAGS)
%C%_strict_device_la_LIBADD = $(VERBS_LIBS) -ldl
%C%_strict_device_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)

# rdma-core's real drivers above a mock kernel. The program exports the calls that the mock replaces.
EXTRA_DIST += %D%/drivers.sh %D%/drivers-newest.sh
if HAVE_DRIVER_ABI
check_PROGRAMS += %D%/drivers
TESTS += %D%/drivers.sh %D%/drivers-newest.sh
%C%_drivers_SOURCES = \
	%D%/drivers.c %D%/mock.h %D%/mock_cards.c %D%/mock_commands.c %D%/mock_files.c
%C%_drivers_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS) $(VERBS_CFLAGS)
%C%_drivers_LDADD = test/harness/libfixture.la libdat2.la $(CHECK_LIBS) $(VERBS_LIBS) -ldl
%C%_drivers_LDFLAGS = -no-install -export-dynamic
endif
