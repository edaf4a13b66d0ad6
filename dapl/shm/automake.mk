lib_LTLIBRARIES += libdaplshm.la

libdaplshm_la_SOURCES = \
	%D%/adapter.c \
	%D%/cm.c \
	%D%/datagram.c \
	%D%/direct.c %D%/direct.h \
	%D%/file.c \
	%D%/inbound.c \
	%D%/link.c \
	%D%/outbound.c \
	%D%/progress.c \
	%D%/ring.c %D%/ring.h \
	%D%/settings.c %D%/settings.h \
	%D%/shm.h \
	%D%/socket.c %D%/socket.h \
	%D%/wire.h
libdaplshm_la_CFLAGS = $(LIBRARY_CFLAGS)
libdaplshm_la_LIBADD = libdaplsoft.la $(PROVIDER_LIBADD)
libdaplshm_la_LDFLAGS = $(PROVIDER_LDFLAGS)

dist_man_MANS += doc/man/dapl-shm.7
