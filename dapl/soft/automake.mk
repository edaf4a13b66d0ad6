# What a device would do, for the providers that have none.
noinst_LTLIBRARIES += libdaplsoft.la

libdaplsoft_la_SOURCES = \
	%D%/datagram.c \
	%D%/establish.c \
	%D%/keys.c %D%/keys.h \
	%D%/recv_queue.c \
	%D%/responder.c \
	%D%/segments.h \
	%D%/soft.h \
	%D%/writable.c
libdaplsoft_la_CFLAGS = $(LIBRARY_CFLAGS)
