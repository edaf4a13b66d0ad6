# The core, which is linked into every provider.
noinst_LTLIBRARIES += libdaplcore.la

libdaplcore_la_SOURCES = \
	%D%/provider.h \
	%D%/object/adapter.c \
	%D%/object/calls.h \
	%D%/object/object.c %D%/object/object.h \
	%D%/object/report.c \
	%D%/object/service.c \
	%D%/object/settings.c %D%/object/settings.h \
	%D%/object/types.h \
	%D%/object/window.c \
	%D%/queue/channel.c \
	%D%/queue/cno.c %D%/queue/cno.h \
	%D%/queue/completion.c \
	%D%/queue/counters.c \
	%D%/queue/evd.c \
	%D%/queue/evd_dequeue.c \
	%D%/queue/evd_list.c \
	%D%/queue/evd_wait.c \
	%D%/queue/queue.h \
	%D%/queue/srq.c \
	%D%/queue/watermark.c \
	%D%/queue/wq.c \
	%D%/queue/yield.c \
	%D%/conn/ah.c \
	%D%/conn/conn.c %D%/conn/conn.h \
	%D%/conn/connect.c \
	%D%/conn/cr.c \
	%D%/conn/disconnect.c \
	%D%/conn/ep.c \
	%D%/conn/ep_config.c \
	%D%/conn/ep_state.c \
	%D%/conn/handshake.c \
	%D%/conn/listener.c \
	%D%/conn/sp.c \
	%D%/api/api.h \
	%D%/api/entry.c \
	%D%/api/extension.c \
	%D%/api/fork.c \
	%D%/api/handle.c \
	%D%/api/ia.c \
	%D%/api/ia_query.c \
	%D%/api/lmr.c \
	%D%/api/post.c \
	%D%/api/pz.c \
	%D%/api/rmr.c \
	%D%/api/status.c \
	%D%/api/status_report.c
libdaplcore_la_CFLAGS = $(LIBRARY_CFLAGS)
libdaplcore_la_LIBADD = libdaplbase.la

# What every provider library is linked with. It is never unloaded, since a stale handle must
# still lead to code.
PROVIDER_LIBADD = libdaplcore.la libdat2.la
PROVIDER_LDFLAGS = $(LTO_CFLAGS) -version-info 2:0:0 -Wl,-z,nodelete -Wl,-z,now \
	-Wl,--version-script=$(srcdir)/%D%/provider.map
EXTRA_DIST += %D%/provider.map
