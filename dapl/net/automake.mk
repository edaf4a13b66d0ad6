# The library keeps the name by which dat.conf files know it.
lib_LTLIBRARIES += libdaplofi.la
noinst_LTLIBRARIES += libdaplnet.la
dist_man_MANS += doc/man/dapl-ofi.7

libdaplnet_la_SOURCES = \
	%D%/adapter.c \
	%D%/catch_up.c \
	%D%/conn.c \
	%D%/datagram.c \
	%D%/delay.c \
	%D%/handshake.c \
	%D%/input.c \
	%D%/link.h \
	%D%/lock.c \
	%D%/net.h \
	%D%/output.c \
	%D%/progress.c \
	%D%/requester.c \
	%D%/responder.c \
	%D%/settings.c %D%/settings.h \
	%D%/socket_link.c \
	%D%/tcp.c \
	%D%/transfer.c \
	%D%/transport.c \
	%D%/watchdog.c \
	%D%/wire.c %D%/wire.h
libdaplnet_la_CFLAGS = $(LIBRARY_CFLAGS)
libdaplnet_la_LIBADD = libdaplsoft.la $(PROVIDER_LIBADD)

if HAVE_FABRIC
include dapl/net/fabric/automake.mk
libdaplnet_la_CFLAGS += -DNET_HAVE_FABRIC
libdaplnet_la_LIBADD += libdaplfabriclink.la
endif

libdaplofi_la_SOURCES =
libdaplofi_la_LIBADD = libdaplnet.la
libdaplofi_la_LDFLAGS = $(PROVIDER_LDFLAGS)
