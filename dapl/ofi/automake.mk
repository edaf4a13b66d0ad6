# libfabric is loaded at run time, so only its headers are used here.
lib_LTLIBRARIES += libdaplofi.la
noinst_LTLIBRARIES += libdaplfabric.la
dist_man_MANS += doc/man/dapl-ofi.7

libdaplfabric_la_SOURCES = \
	%D%/adapter.c \
	%D%/cm.c \
	%D%/datagram.c \
	%D%/events.c \
	%D%/input.c \
	%D%/library.c %D%/library.h \
	%D%/link.c \
	%D%/listener.c \
	%D%/ofi.h \
	%D%/output.c \
	%D%/progress.c \
	%D%/queue.c \
	%D%/requester.c \
	%D%/responder.c \
	%D%/settings.c %D%/settings.h \
	%D%/sockets.c %D%/sockets.h \
	%D%/transfer.c \
	%D%/transport.c \
	%D%/watchdog.c \
	%D%/wire.c %D%/wire.h
libdaplfabric_la_CFLAGS = $(LIBRARY_CFLAGS) $(FABRIC_CFLAGS)
libdaplfabric_la_LIBADD = libdaplsoft.la $(PROVIDER_LIBADD)

libdaplofi_la_SOURCES =
libdaplofi_la_LIBADD = libdaplfabric.la
libdaplofi_la_LDFLAGS = $(PROVIDER_LDFLAGS)
