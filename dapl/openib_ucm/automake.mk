# The state machine is a library of its own so that the simulation runs the very same code.
noinst_LTLIBRARIES += libdaplucmmachine.la
libdaplucmmachine_la_SOURCES = %D%/machine.c %D%/machine.h
libdaplucmmachine_la_CFLAGS = $(LIBRARY_CFLAGS) $(VERBS_CFLAGS)

lib_LTLIBRARIES += libdaploucm.la
libdaploucm_la_SOURCES = \
	%D%/cm_qp.c %D%/cm_qp.h \
	%D%/connect.c \
	%D%/provider.c %D%/ucm.h \
	%D%/resolver.c %D%/resolver.h %D%/resolver_sidr.c %D%/resolver_udp.c
libdaploucm_la_CFLAGS = $(LIBRARY_CFLAGS) $(VERBS_CFLAGS)
libdaploucm_la_LIBADD = libdaplucmmachine.la libdaplroute.la libdaplverbs.la $(PROVIDER_LIBADD) \
	$(VERBS_LIBS)
libdaploucm_la_LDFLAGS = $(PROVIDER_LDFLAGS)
dist_man_MANS += doc/man/dapl-ucm.7
