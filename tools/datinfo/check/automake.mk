datinfo_SOURCES += %D%/run.c %D%/summary.c %D%/system.c

# The conformance suite runs these too.
noinst_LTLIBRARIES += libdatchecks.la
libdatchecks_la_SOURCES = \
	%D%/check.h \
	%D%/connections.c \
	%D%/control.c \
	%D%/limits.c \
	%D%/lockstep.c \
	%D%/memory.c \
	%D%/operations.c \
	%D%/transfer.c
