bin_PROGRAMS += datperf
dist_man_MANS += doc/man/datperf.1
datperf_SOURCES = \
	%D%/control.c \
	%D%/datperf.c \
	%D%/datperf.h \
	%D%/lane.c \
	%D%/local.c \
	%D%/passes.c \
	%D%/report.c
datperf_LDADD = $(TOOL_LDADD)
