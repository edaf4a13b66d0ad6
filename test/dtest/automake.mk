bin_PROGRAMS += dtest dtestx dtestcm dtestsrq
dist_man_MANS += doc/man/dtest.1 doc/man/dtestx.1 doc/man/dtestcm.1 doc/man/dtestsrq.1

DTEST_COMMON = %D%/common.c %D%/common.h

dtest_SOURCES = %D%/dtest.c %D%/dtest.h %D%/dtest_echo.c %D%/dtest_stream.c $(DTEST_COMMON)
dtest_LDADD = $(TOOL_LDADD)
dtestx_SOURCES = %D%/dtestx.c %D%/dtestx.h %D%/dtestx_rc.c %D%/dtestx_ud.c $(DTEST_COMMON)
dtestx_LDADD = $(TOOL_LDADD)
dtestcm_SOURCES = %D%/dtestcm.c $(DTEST_COMMON)
dtestcm_LDADD = $(TOOL_LDADD)
dtestsrq_SOURCES = %D%/dtestsrq.c $(DTEST_COMMON)
dtestsrq_LDADD = $(TOOL_LDADD)
