check_LTLIBRARIES += %D%/libnode.la
%C%_libnode_la_SOURCES = %D%/node.c %D%/node.h %D%/require.c %D%/require.h
%C%_libnode_la_LIBADD = test/harness/libfixture.la

check_PROGRAMS += %D%/reliability %D%/soak %D%/outage %D%/reload

%C%_reliability_SOURCES = %D%/main.c %D%/suites.h %D%/interpose.c %D%/interpose.h \
	%D%/exhaustion.c %D%/faults.c %D%/guest.c %D%/ledger.c %D%/races.c %D%/storms.c \
	$(SECOND_PROCESS)
%C%_reliability_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
%C%_reliability_LDADD = %D%/libnode.la libdat2.la $(CHECK_LIBS) -ldl
%C%_reliability_LDFLAGS = -no-install -export-dynamic

%C%_soak_LDADD = %D%/libnode.la libdat2.la
%C%_soak_LDFLAGS = -no-install
%C%_outage_LDADD = %D%/libnode.la libdat2.la
%C%_outage_LDFLAGS = -no-install
%C%_reload_SOURCES = %D%/reload.c %D%/require.c
%C%_reload_CFLAGS = $(AM_CFLAGS)
%C%_reload_LDADD = test/harness/libharness.la

RELIABILITY_TESTS = %D%/faults.sh %D%/storms.sh %D%/exhaustion.sh %D%/races.sh %D%/guest.sh \
	%D%/reload.sh %D%/soak.sh %D%/model.sh %D%/allocator.sh %D%/shm-tcp-apart.sh
TESTS += $(RELIABILITY_TESTS)
EXTRA_DIST += $(RELIABILITY_TESTS) %D%/native.bash %D%/soak-job.sh %D%/source.pml %D%/tsan.supp
