bin_PROGRAMS += dapltest
dist_man_MANS += doc/man/dapltest.1

dapltest_SOURCES = \
	%D%/arguments.c %D%/arguments.h \
	%D%/client.c \
	%D%/command.c %D%/command.h \
	%D%/dapltest.c %D%/dapltest.h \
	%D%/functional.c \
	%D%/limit.c \
	%D%/performance.c \
	%D%/server.c \
	%D%/transaction.c \
	%D%/wire.c %D%/wire.h
dapltest_LDADD = $(TOOL_LDADD)
