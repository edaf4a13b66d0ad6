# libfabric is loaded at run time, so only its headers are used here.
noinst_LTLIBRARIES += libdaplfabriclink.la
dist_man_MANS += doc/man/dapl-fabric.7

libdaplfabriclink_la_SOURCES = \
	%D%/endpoint.c \
	%D%/fabric.h \
	%D%/library.c %D%/library.h \
	%D%/peer.c \
	%D%/pool.c \
	%D%/progress.c \
	%D%/provider.c \
	%D%/psm2.c \
	%D%/send.c \
	%D%/stream.c \
	%D%/wait.c
libdaplfabriclink_la_CFLAGS = $(LIBRARY_CFLAGS) $(FABRIC_CFLAGS)

if HAVE_CHECK
include test/fabric/automake.mk
endif
