check_PROGRAMS += %D%/network %D%/protocol %D%/fuzz_frames

%C%_network_SOURCES = %D%/network.c
%C%_network_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
%C%_network_LDADD = test/conformance/libfixture.la libdat2.la $(CHECK_LIBS)
%C%_network_LDFLAGS = -no-install

%C%_protocol_SOURCES = %D%/protocol.c %D%/raw_peer.c %D%/raw_peer.h dapl/net/wire.c
%C%_protocol_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
%C%_protocol_LDADD = test/conformance/libfixture.la libdat2.la $(CHECK_LIBS)
%C%_protocol_LDFLAGS = -no-install

%C%_fuzz_frames_SOURCES = %D%/fuzz_frames.c test/harness/replay.c
%C%_fuzz_frames_LDADD = libdaplnet.la
%C%_fuzz_frames_LDFLAGS = -no-install $(LTO_CFLAGS)

NET_TESTS = %D%/network.sh %D%/protocol.sh %D%/cut.sh %D%/replay.sh
TESTS += $(NET_TESTS)
EXTRA_DIST += $(NET_TESTS) %D%/dat.conf %D%/corpus
