lib_LTLIBRARIES += libdaplofa.la

libdaplofa_la_SOURCES = \
	%D%/cma.c %D%/cma.h \
	%D%/datagram.c \
	%D%/header.c %D%/header.h \
	%D%/reliable.c
libdaplofa_la_CFLAGS = $(LIBRARY_CFLAGS) $(VERBS_CFLAGS)
libdaplofa_la_LIBADD = libdaplverbs.la $(PROVIDER_LIBADD) $(VERBS_LIBS)
libdaplofa_la_LDFLAGS = $(PROVIDER_LDFLAGS)

dist_man_MANS += doc/man/dapl-cma.7
