check_PROGRAMS += %D%/bad_client %D%/fuzz_record %D%/fuzz_request %D%/fuzz_arguments
check_LTLIBRARIES += %D%/corrupt.la
TESTS += %D%/options.sh %D%/dtest.sh %D%/dapltest.sh %D%/examples.sh %D%/corpus.sh
EXTRA_DIST += %D%/options.sh %D%/dtest.sh %D%/dapltest.sh %D%/examples.sh %D%/corpus.sh \
	%D%/common.sh %D%/corpus

test_tools_bad_client_SOURCES = %D%/bad_client.c test/dapltest/wire.c
test_tools_bad_client_LDADD = $(TOOL_LDADD)
test_tools_bad_client_LDFLAGS = -no-install

# -rpath makes libtool build a shared object.
test_tools_corrupt_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)

test_tools_fuzz_record_SOURCES = %D%/fuzz_record.c test/harness/replay.c
test_tools_fuzz_record_LDADD = $(TOOL_LDADD)
test_tools_fuzz_record_LDFLAGS = -no-install
test_tools_fuzz_request_SOURCES = %D%/fuzz_request.c test/dapltest/wire.c test/harness/replay.c
test_tools_fuzz_request_LDADD = $(TOOL_LDADD)
test_tools_fuzz_request_LDFLAGS = -no-install
test_tools_fuzz_arguments_SOURCES = %D%/fuzz_arguments.c test/dapltest/arguments.c test/harness/replay.c
test_tools_fuzz_arguments_LDFLAGS = -no-install

TESTS += %D%/addresses.sh %D%/datperf.sh
EXTRA_DIST += %D%/addresses.sh %D%/datperf.sh

include test/tools/datinfo/automake.mk
