check_LTLIBRARIES += %D%/libraw.la
%C%_libraw_la_SOURCES = %D%/raw.c %D%/raw.h \
	dapl/shm/board.c dapl/shm/file.c dapl/shm/ring.c dapl/shm/socket.c dapl/soft/secret.c
%C%_libraw_la_CFLAGS = $(AM_CFLAGS) $(NETTLE_CFLAGS)
%C%_libraw_la_LIBADD = test/harness/libfixture.la libdaplbase.la $(NETTLE_LIBS)

check_PROGRAMS += %D%/particulars
%C%_particulars_SOURCES = \
	%D%/costs.c \
	%D%/frames.c \
	%D%/guest.c \
	%D%/handshake.c \
	%D%/lock.c \
	%D%/secret.c \
	%D%/silence.c \
	%D%/strangers.c \
	%D%/uncached.c \
	%D%/users.c \
	%D%/visits.c \
	%D%/particulars.h \
	dapl/shm/uncached.c \
	dapl/soft/bias.c \
	test/conformance/features.c \
	test/conformance/main.c \
	test/conformance/network.c \
	test/conformance/observe.c \
	test/conformance/suite.c \
	test/conformance/remote/calls.c \
	test/conformance/remote/marshal.c \
	test/conformance/remote/process.c
%C%_particulars_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS) $(NETTLE_CFLAGS)
%C%_particulars_LDADD = %D%/libraw.la $(CHECK_LIBS) -ldl
%C%_particulars_LDFLAGS = -no-install $(LTO_CFLAGS)
EXTRA_%C%_particulars_DEPENDENCIES = libdaplshm.la libdaplofi.la

check_LTLIBRARIES += %D%/libscene.la
%C%_libscene_la_SOURCES = %D%/scene.c %D%/scene.h
%C%_libscene_la_CFLAGS = $(AM_CFLAGS) $(NETTLE_CFLAGS)
%C%_libscene_la_LIBADD = %D%/libraw.la
EXTRA_%C%_libscene_la_DEPENDENCIES = libdaplofi.la

check_PROGRAMS += %D%/fuzz_frames %D%/fuzz_hello %D%/fuzz_rings
%C%_fuzz_frames_SOURCES = %D%/fuzz_frames.c test/harness/replay.c
%C%_fuzz_frames_CFLAGS = $(AM_CFLAGS) $(NETTLE_CFLAGS)
%C%_fuzz_frames_LDADD = %D%/libscene.la
%C%_fuzz_frames_LDFLAGS = -no-install $(LTO_CFLAGS)
%C%_fuzz_hello_SOURCES = %D%/fuzz_hello.c test/harness/replay.c
%C%_fuzz_hello_CFLAGS = $(AM_CFLAGS) $(NETTLE_CFLAGS)
%C%_fuzz_hello_LDADD = %D%/libscene.la
%C%_fuzz_hello_LDFLAGS = -no-install $(LTO_CFLAGS)
%C%_fuzz_rings_SOURCES = %D%/fuzz_rings.c test/harness/replay.c
%C%_fuzz_rings_CFLAGS = $(AM_CFLAGS) $(NETTLE_CFLAGS)
%C%_fuzz_rings_LDADD = %D%/libscene.la
%C%_fuzz_rings_LDFLAGS = -no-install $(LTO_CFLAGS)

SOFT_TESTS = %D%/particulars.sh %D%/corpus.sh %D%/discretion.sh %D%/model.sh
TESTS += $(SOFT_TESTS)
EXTRA_DIST += $(SOFT_TESTS) %D%/dat.conf %D%/corpus %D%/doorbell.pml %D%/revoke.pml
