# The core, which is linked into every provider.
noinst_LTLIBRARIES += libdaplcore.la

libdaplcore_la_SOURCES = \
	dapl/common/conn/listener.c %D%/acceptor.h \
	dapl/common/object/calls.h \
	%D%/cm.h \
	dapl/common/queue/cno.c dapl/common/queue/cno.h \
	%D%/complete.h \
	dapl/common/conn/connect.c dapl/common/conn/conn.h \
	dapl/common/api/counters.c %D%/counters.h \
	dapl/common/conn/cr.c \
	dapl/common/conn/ep.c %D%/ep.h dapl/common/conn/ep_config.c \
	dapl/common/queue/evd.c dapl/common/queue/queue.h dapl/common/queue/evd_dequeue.c dapl/common/queue/evd_wait.c \
	dapl/common/api/extension.c \
	dapl/common/api/ia.c %D%/ia.h dapl/common/api/ia_query.c \
	dapl/soft/keys.c dapl/soft/keys.h \
	dapl/common/api/lmr.c %D%/memory.h dapl/common/api/pz.c dapl/common/api/rmr.c \
	dapl/common/object/object.c dapl/common/object/object.h \
	dapl/common/conn/ah.c %D%/peer.h \
	dapl/soft/segments.h \
	dapl/common/api/post.c dapl/common/api/api.h \
	dapl/common/api/entry.c \
	%D%/rnr.h \
	dapl/common/object/service.c %D%/service.h \
	dapl/common/queue/channel.c %D%/source.h \
	dapl/common/conn/sp.c \
	dapl/common/queue/srq.c %D%/srq.h \
	dapl/common/provider.h \
	dapl/common/queue/wq.c %D%/work.h
libdaplcore_la_CFLAGS = $(LIBRARY_CFLAGS)
libdaplcore_la_LIBADD = libdaplbase.la

# What every provider library is linked with. It is never unloaded, since a stale handle must
# still lead to code.
PROVIDER_LIBADD = libdaplcore.la libdat2.la
PROVIDER_LDFLAGS = -version-info 2:0:0 -Wl,-z,nodelete -Wl,-z,now \
	-Wl,--version-script=$(srcdir)/%D%/provider.map
EXTRA_DIST += %D%/provider.map
