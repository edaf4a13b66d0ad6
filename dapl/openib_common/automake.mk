# The data path of the cma, scm and ucm providers.
noinst_LTLIBRARIES += libdaplverbs.la

libdaplverbs_la_SOURCES = \
	%D%/ah.c \
	%D%/async.c \
	%D%/backlog.c \
	%D%/channel.c %D%/channel.h \
	%D%/compat.c %D%/compat.h \
	%D%/counters.c \
	%D%/cq.c \
	%D%/device.c \
	%D%/drain.c \
	%D%/fork.c \
	%D%/memory.c \
	%D%/objects.h \
	%D%/poll.c \
	%D%/post.c \
	%D%/probe.c \
	%D%/qp.c \
	%D%/settings.c %D%/settings.h \
	%D%/srq.c \
	%D%/traits.c %D%/traits.h \
	%D%/verbs.h
libdaplverbs_la_CFLAGS = $(LIBRARY_CFLAGS) $(VERBS_CFLAGS)
