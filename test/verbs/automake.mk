check_PROGRAMS += %D%/header %D%/fuzz_cma_header %D%/device
TESTS += %D%/header %D%/fuzz.sh
EXTRA_DIST += %D%/fuzz.sh %D%/corpus

%C%_header_SOURCES = %D%/header.c dapl/openib_cma/header.c
%C%_header_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
%C%_header_LDADD = $(CHECK_LIBS)

%C%_fuzz_cma_header_SOURCES = %D%/fuzz_cma_header.c dapl/openib_cma/header.c test/harness/replay.c
%C%_fuzz_cma_header_CFLAGS = $(AM_CFLAGS)

# These two need a device, and are run by the lab.
%C%_device_SOURCES = %D%/device.c dapl/openib_cma/header.c
%C%_device_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS) $(VERBS_CFLAGS)
%C%_device_LDADD = test/conformance/libfixture.la libdat2.la $(CHECK_LIBS) $(VERBS_LIBS)
%C%_device_LDFLAGS = -no-install
