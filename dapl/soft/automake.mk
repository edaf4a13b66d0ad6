# What a device would do, in software. The libraries keep the names by which dat.conf knows them.
lib_LTLIBRARIES += libdaplshm.la libdaplofi.la
noinst_LTLIBRARIES += libdaplsoft.la
dist_man_MANS += doc/man/dapl-shm.7 doc/man/dapl-tcp.7

libdaplsoft_la_SOURCES = \
	%D%/adapter.c \
	%D%/bias.c %D%/bias.h \
	%D%/conn.c \
	%D%/datagram.c \
	%D%/dial.c \
	%D%/exchange.c \
	%D%/frame.h \
	%D%/grant.h \
	%D%/handshake.c %D%/handshake.h \
	%D%/hello.h \
	%D%/keys.c %D%/keys.h \
	%D%/output.c %D%/output.h \
	%D%/progress.c \
	%D%/recv_queue.c \
	%D%/requester.c \
	%D%/responder.c \
	%D%/secret.c %D%/secret.h \
	%D%/settings.c %D%/settings.h \
	%D%/soft.h \
	%D%/transport.c \
	%D%/wake.c \
	%D%/watchdog.c \
	%D%/writable.c %D%/writable.h
libdaplsoft_la_CFLAGS = $(LIBRARY_CFLAGS) $(NETTLE_CFLAGS)
libdaplsoft_la_LIBADD = $(PROVIDER_LIBADD) $(NETTLE_LIBS)

libdaplshm_la_SOURCES = %D%/libdaplshm.c
libdaplshm_la_CFLAGS = $(LIBRARY_CFLAGS) $(NETTLE_CFLAGS)
libdaplshm_la_LIBADD = libdaplsoft.la
libdaplshm_la_LDFLAGS = $(PROVIDER_LDFLAGS)

libdaplofi_la_SOURCES = %D%/libdaplofi.c
libdaplofi_la_CFLAGS = $(LIBRARY_CFLAGS) $(NETTLE_CFLAGS)
libdaplofi_la_LIBADD = libdaplsoft.la
libdaplofi_la_LDFLAGS = $(PROVIDER_LDFLAGS)
