# The core, which is linked into every provider.
noinst_LTLIBRARIES += libdaplcore.la

libdaplcore_la_SOURCES = \
	%D%/acceptor.c %D%/acceptor.h \
	%D%/api.h \
	%D%/cm.h \
	%D%/cno.c %D%/cno.h \
	%D%/complete.h \
	%D%/conn.c %D%/conn.h \
	%D%/counters.c %D%/counters.h \
	%D%/cr.c \
	%D%/ep.c %D%/ep.h %D%/ep_config.c \
	%D%/evd.c %D%/evd.h %D%/evd_queue.c %D%/evd_wait.c \
	%D%/extension.c \
	%D%/ia.c %D%/ia.h %D%/ia_query.c \
	%D%/keys.c %D%/keys.h \
	%D%/lmr.c %D%/memory.h %D%/pz.c %D%/rmr.c \
	%D%/object.c %D%/object.h \
	%D%/peer.c %D%/peer.h \
	%D%/place.h \
	%D%/post.c %D%/post.h \
	%D%/provider.c \
	%D%/rnr.h \
	%D%/service.c %D%/service.h \
	%D%/source.c %D%/source.h \
	%D%/sp.c \
	%D%/srq.c %D%/srq.h \
	%D%/transport.h \
	%D%/work.c %D%/work.h
libdaplcore_la_CFLAGS = $(LIBRARY_CFLAGS)
libdaplcore_la_LIBADD = libdaplbase.la

# What every provider library is linked with. It is never unloaded, since a stale handle must
# still lead to code.
PROVIDER_LIBADD = libdaplcore.la libdat2.la
PROVIDER_LDFLAGS = -version-info 2:0:0 -Wl,-z,nodelete -Wl,-z,now \
	-Wl,--version-script=$(srcdir)/%D%/provider.map
EXTRA_DIST += %D%/provider.map
