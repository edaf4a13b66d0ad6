# What the registry and every provider share. It knows no DAT object.
noinst_LTLIBRARIES += libdaplbase.la

libdaplbase_la_SOURCES = \
	%D%/address.c %D%/address.h \
	%D%/compat.h \
	%D%/heap.c %D%/heap.h \
	%D%/interface.c %D%/interface.h \
	%D%/list.h \
	%D%/lock.c %D%/lock.h \
	%D%/log.c %D%/log.h \
	%D%/proc.c %D%/proc.h \
	%D%/settings.c %D%/settings.h \
	%D%/status.h \
	%D%/times.h \
	%D%/user.c %D%/user.h \
	%D%/util.c %D%/util.h
libdaplbase_la_CFLAGS = $(LIBRARY_CFLAGS)
