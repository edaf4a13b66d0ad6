# -rpath makes libtool build a shared library, though this one is never installed.
check_LTLIBRARIES += %D%/libdatmock.la
%C%_libdatmock_la_SOURCES = %D%/mock.c
%C%_libdatmock_la_LDFLAGS = -module -avoid-version -rpath /nowhere

check_PROGRAMS += %D%/suite %D%/loader %D%/fuzz_conf

%C%_suite_SOURCES = \
	%D%/conf_test.c \
	%D%/discovery_test.c \
	%D%/handle_test.c \
	%D%/open_test.c \
	%D%/suite.c %D%/suite.h
%C%_suite_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
%C%_suite_LDADD = libdatcatalog.la libdat2.la $(CHECK_LIBS)
%C%_suite_LDFLAGS = -no-install $(LTO_CFLAGS)

%C%_loader_SOURCES = %D%/loader.c
%C%_loader_LDFLAGS = -no-install

%C%_fuzz_conf_SOURCES = %D%/fuzz_conf.c test/harness/replay.c
%C%_fuzz_conf_LDADD = libdatcatalog.la
%C%_fuzz_conf_LDFLAGS = -no-install $(LTO_CFLAGS)

registry_scripts = \
	%D%/abi.sh \
	%D%/failures.sh \
	%D%/install.sh \
	%D%/loading.sh \
	%D%/plugin.sh \
	%D%/reference.sh \
	%D%/search.sh \
	%D%/setuid.sh
TESTS += %D%/suite $(registry_scripts)
EXTRA_DIST += $(registry_scripts) %D%/abi.awk %D%/abi.h %D%/abi_check.h %D%/abi.tsv %D%/common.sh %D%/corpus
