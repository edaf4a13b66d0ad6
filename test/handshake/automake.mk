check_PROGRAMS += %D%/unit %D%/simulate %D%/fuzz_wire %D%/fuzz_ucm
TESTS += %D%/unit %D%/simulate.sh %D%/corpus.sh
EXTRA_DIST += %D%/simulate.sh %D%/corpus.sh %D%/corpus

HANDSHAKE_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS) $(VERBS_CFLAGS) $(LTO_CFLAGS)
HANDSHAKE_LIBS = %D%/libfabricsim.la libdaplucmmachine.la libdaplwire.la libdaplbase.la

check_LTLIBRARIES += %D%/libfabricsim.la
%C%_libfabricsim_la_SOURCES = %D%/fabric.c %D%/fabric.h dapl/openib_common/settings.c
%C%_libfabricsim_la_CFLAGS = $(HANDSHAKE_CFLAGS)

%C%_unit_SOURCES = %D%/layout.c %D%/recovery.c %D%/routing.c %D%/unit.c %D%/unit.h
%C%_unit_CFLAGS = $(HANDSHAKE_CFLAGS)
%C%_unit_LDADD = $(HANDSHAKE_LIBS) $(CHECK_LIBS)
%C%_unit_LDFLAGS = -no-install

%C%_simulate_CFLAGS = $(HANDSHAKE_CFLAGS)
%C%_simulate_LDADD = $(HANDSHAKE_LIBS)
%C%_simulate_LDFLAGS = -no-install

%C%_fuzz_wire_SOURCES = %D%/fuzz_wire.c test/harness/replay.c
%C%_fuzz_wire_CFLAGS = $(HANDSHAKE_CFLAGS)
%C%_fuzz_wire_LDADD = libdaplwire.la libdaplbase.la
%C%_fuzz_wire_LDFLAGS = -no-install

%C%_fuzz_ucm_SOURCES = %D%/fuzz_ucm.c test/harness/replay.c
%C%_fuzz_ucm_CFLAGS = $(HANDSHAKE_CFLAGS)
%C%_fuzz_ucm_LDADD = $(HANDSHAKE_LIBS)
%C%_fuzz_ucm_LDFLAGS = -no-install

check_PROGRAMS += %D%/live
%C%_live_SOURCES = %D%/live.c %D%/live.h %D%/live_lookup.c %D%/live_port.c %D%/live_scm.c \
	%D%/live_storm.c %D%/live_ucm.c
%C%_live_CFLAGS = $(HANDSHAKE_CFLAGS)
%C%_live_LDADD = test/harness/libfixture.la libdaplwire.la libdaplbase.la libdat2.la \
	$(CHECK_LIBS)
%C%_live_LDFLAGS = -no-install
