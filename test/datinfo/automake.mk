bin_PROGRAMS += datinfo
datinfo_SOURCES = \
	%D%/datinfo.c %D%/datinfo.h \
	%D%/diagnose.c \
	%D%/environment.c \
	%D%/loopback.c \
	%D%/output.c \
	%D%/probe.c \
	%D%/report.c
datinfo_LDADD = libdatcatalog.la $(TOOL_LDADD)
datinfo_LDFLAGS = $(LTO_CFLAGS)
dist_man_MANS += doc/man/datinfo.1

# These use the registry's mock provider. The diagnoses that need a device are a lab job.
datinfo_scripts = %D%/diagnoses.sh %D%/interfaces.sh %D%/output.sh
EXTRA_DIST += $(datinfo_scripts) %D%/common.sh
if HAVE_CHECK
TESTS += $(datinfo_scripts)
endif
