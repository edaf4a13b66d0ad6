lib_LTLIBRARIES += libdaplshm.la

libdaplshm_la_SOURCES = \
	%D%/access.c %D%/access.h \
	%D%/adapter.c \
	%D%/backing.c %D%/backing.h \
	%D%/bulk.c %D%/bulk.h \
	%D%/cm.c \
	%D%/credit.h \
	%D%/datagram.c \
	%D%/doorbell.c %D%/doorbell.h \
	%D%/export.c %D%/export.h \
	%D%/file.c %D%/file.h \
	%D%/import.c %D%/import.h \
	%D%/issue.c %D%/issue.h \
	%D%/link.c \
	%D%/peer.c %D%/peer.h \
	%D%/progress.c \
	%D%/requester.c \
	%D%/responder.c \
	%D%/revoke.c \
	%D%/ring.c %D%/ring.h \
	%D%/settings.c %D%/settings.h \
	%D%/shm.h \
	%D%/socket.c %D%/socket.h \
	%D%/transfer.c %D%/transfer.h \
	%D%/wire.h
libdaplshm_la_CFLAGS = $(LIBRARY_CFLAGS)
libdaplshm_la_LIBADD = libdaplsoft.la $(PROVIDER_LIBADD)
libdaplshm_la_LDFLAGS = $(PROVIDER_LDFLAGS)

dist_man_MANS += doc/man/dapl-shm.7
