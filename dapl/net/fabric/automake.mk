# libfabric is loaded at run time, so only its headers are used here.
noinst_LTLIBRARIES += libdaplfabriclink.la
dist_man_MANS += doc/man/dapl-fabric.7

libdaplfabriclink_la_SOURCES = \
	%D%/body.c \
	%D%/channel.c \
	%D%/endpoint.c \
	%D%/fabric.h \
	%D%/library.c %D%/library.h \
	%D%/link.c \
	%D%/memory.c \
	%D%/peer.c \
	%D%/progress.c \
	%D%/provider.c \
	%D%/receive.c \
	%D%/send.c \
	%D%/shutdown.c \
	%D%/wait.c \
	%D%/wire.h
libdaplfabriclink_la_CFLAGS = $(LIBRARY_CFLAGS) $(FABRIC_CFLAGS)

if HAVE_CHECK
include test/fabric/automake.mk
endif
