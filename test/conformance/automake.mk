# A program that links these has its own definition of every DAT function; see remote.h.
SECOND_PROCESS = %D%/remote/calls.c %D%/remote/marshal.c %D%/remote/process.c \
	%D%/remote/call.h %D%/remote/forward.h %D%/remote/remote.h

check_PROGRAMS += %D%/conformance
%C%_conformance_SOURCES = \
	%D%/adapter.c \
	%D%/advertised.c \
	%D%/cancel.c \
	%D%/cno.c \
	%D%/connect.c \
	%D%/counters.c \
	%D%/datagram.c \
	%D%/death.c \
	%D%/diagnosis.c \
	%D%/disconnect.c \
	%D%/endpoint.c \
	%D%/evd.c \
	%D%/fault.c \
	%D%/features.c \
	%D%/handles.c \
	%D%/hold.c \
	%D%/limits.c \
	%D%/listen.c \
	%D%/main.c \
	%D%/memory.c \
	%D%/mixed.c \
	%D%/model.c \
	%D%/network.c \
	%D%/observe.c \
	%D%/order.c \
	%D%/patience.c \
	%D%/placement.c \
	%D%/relay.c \
	%D%/revoke.c \
	%D%/rlimits.c \
	%D%/rnr.c \
	%D%/srq.c \
	%D%/stalls.c \
	%D%/suite.c \
	%D%/threads.c \
	%D%/transfer.c \
	%D%/truth.c \
	%D%/wait.c \
	%D%/wakeup.c \
	%D%/window.c \
	%D%/hold.h \
	%D%/suite.h \
	$(SECOND_PROCESS)
%C%_conformance_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
%C%_conformance_LDADD = test/harness/libfixture.la libdatchecks.la $(TOOL_LDADD) $(CHECK_LIBS) -ldl
%C%_conformance_LDFLAGS = -no-install

CONFORMANCE_TESTS = %D%/shm.sh %D%/shm-two-processes.sh %D%/shm-without-cma.sh \
	%D%/tcp.sh %D%/tcp-two-processes.sh %D%/shm-tcp.sh %D%/shm-tcp-apart.sh %D%/shm-tcp-with-tcp.sh
TESTS += $(CONFORMANCE_TESTS)
EXTRA_DIST += $(CONFORMANCE_TESTS) %D%/dat.conf %D%/run.bash %D%/two-processes-job.sh
