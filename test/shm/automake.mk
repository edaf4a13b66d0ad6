check_PROGRAMS += %D%/deny-cma %D%/shm %D%/fuzz_slots
TESTS += %D%/shm %D%/denied.sh %D%/mapped.sh %D%/corpus.sh %D%/model.sh
EXTRA_DIST += %D%/denied.sh %D%/mapped.sh
EXTRA_DIST += %D%/corpus.sh %D%/corpus %D%/model.sh %D%/revoke.pml %D%/ring.pml

%C%_deny_cma_SOURCES = %D%/deny-cma.c %D%/deny.h

SHM_TEST_LDADD = test/conformance/libfixture.la libdaplbase.la libdat2.la $(CHECK_LIBS)

%C%_shm_SOURCES = %D%/bystander.c %D%/costs.c %D%/handshake.c %D%/limits.c %D%/main.c \
	%D%/mapped.c %D%/paths.c %D%/peers.c %D%/users.c %D%/deny.h %D%/suite.h \
	dapl/shm/socket.c
%C%_shm_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
%C%_shm_LDADD = $(SHM_TEST_LDADD)
%C%_shm_LDFLAGS = -no-install -export-dynamic
EXTRA_%C%_shm_DEPENDENCIES = libdaplshm.la

%C%_fuzz_slots_SOURCES = %D%/fuzz_slots.c test/harness/replay.c
%C%_fuzz_slots_CFLAGS = $(AM_CFLAGS)
%C%_fuzz_slots_LDADD = $(SHM_TEST_LDADD)
%C%_fuzz_slots_LDFLAGS = -no-install
EXTRA_%C%_fuzz_slots_DEPENDENCIES = libdaplshm.la
