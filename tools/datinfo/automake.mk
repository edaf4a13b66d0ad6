bin_PROGRAMS += datinfo
datinfo_SOURCES = \
	%D%/child.c \
	%D%/dat12.c \
	%D%/datinfo.c %D%/datinfo.h \
	%D%/diagnose.c \
	%D%/environment.c \
	%D%/loopback.c \
	%D%/notes.c \
	%D%/output.c \
	%D%/probe.c \
	%D%/settings.c %D%/settings.h \
	dapl/common/object/settings.c dapl/openib_common/settings.c \
	dapl/soft/settings.c \
	%D%/report.c \
	%D%/table.c
datinfo_CFLAGS = $(AM_CFLAGS)
datinfo_LDADD = libdatchecks.la libdatcatalog.la $(TOOL_LDADD)
datinfo_LDFLAGS = $(LTO_CFLAGS)
dist_man_MANS += doc/man/datinfo.1

include tools/datinfo/check/automake.mk
include tools/datinfo/process/automake.mk
