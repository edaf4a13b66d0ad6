# -rpath makes libtool build a shared library, though this one is never installed. It hides
# its fixture, since the program has another with the same names.
check_LTLIBRARIES += %D%/libdat2side.la
%C%_libdat2side_la_SOURCES = %D%/dat2_echo.c %D%/dat2_side.h %D%/scripted.c
%C%_libdat2side_la_LIBADD = test/harness/libfixture.la
%C%_libdat2side_la_LDFLAGS = -avoid-version -rpath /nowhere -export-symbols-regex '^(dat2|scripted)_'

check_PROGRAMS += %D%/suite %D%/adapters %D%/latency-1.2 %D%/latency-2.0

%C%_suite_SOURCES = \
	%D%/allocation.c \
	%D%/both.c \
	%D%/connections.c \
	%D%/habits.c \
	%D%/main.c \
	%D%/objects.c \
	%D%/suite.c %D%/suite.h \
	%D%/transfers.c
%C%_suite_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
%C%_suite_LDADD = libdat.la %D%/libdat2side.la test/harness/libfixture12.la $(CHECK_LIBS)
%C%_suite_LDFLAGS = -no-install

%C%_adapters_SOURCES = %D%/adapters.c
%C%_adapters_LDADD = libdat.la
%C%_adapters_LDFLAGS = -no-install

%C%_latency_1_2_SOURCES = %D%/latency.c
%C%_latency_1_2_CPPFLAGS = $(AM_CPPFLAGS) -DWITH_DAT_1_2
%C%_latency_1_2_LDADD = test/harness/libfixture12.la
%C%_latency_1_2_LDFLAGS = -no-install

%C%_latency_2_0_SOURCES = %D%/latency.c
%C%_latency_2_0_LDADD = test/harness/libfixture.la
%C%_latency_2_0_LDFLAGS = -no-install

dat12_scripts = %D%/abi.sh %D%/names.sh %D%/providers.sh
TESTS += $(dat12_scripts)
EXTRA_DIST += $(dat12_scripts) %D%/abi.tsv
