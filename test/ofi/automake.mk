check_PROGRAMS += %D%/network %D%/fuzz_frames

%C%_network_SOURCES = %D%/network.c
%C%_network_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
%C%_network_LDADD = test/conformance/libfixture.la libdat2.la $(CHECK_LIBS)
%C%_network_LDFLAGS = -no-install

%C%_fuzz_frames_SOURCES = %D%/fuzz_frames.c test/harness/replay.c
%C%_fuzz_frames_CFLAGS = $(AM_CFLAGS) $(FABRIC_CFLAGS)
%C%_fuzz_frames_LDADD = libdaplfabric.la
%C%_fuzz_frames_LDFLAGS = -no-install $(LTO_CFLAGS)

OFI_TESTS = %D%/network.sh %D%/cut.sh %D%/replay.sh
TESTS += $(OFI_TESTS)
EXTRA_DIST += $(OFI_TESTS) %D%/dat.conf %D%/corpus
