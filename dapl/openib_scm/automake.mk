# What scm and ucm share. The first library is pure, so tests can link it alone.
noinst_LTLIBRARIES += libdaplwire.la libdaplroute.la

libdaplwire_la_SOURCES = \
	dapl/openib_common/route.c dapl/openib_common/route.h \
	dapl/openib_common/wire.c dapl/openib_common/wire.h
libdaplwire_la_CFLAGS = $(LIBRARY_CFLAGS) $(VERBS_CFLAGS)

libdaplroute_la_SOURCES = \
	dapl/openib_common/route_adapter.c dapl/openib_common/route_adapter.h \
	dapl/openib_common/route_cache.c dapl/openib_common/route_cache.h
libdaplroute_la_CFLAGS = $(LIBRARY_CFLAGS) $(VERBS_CFLAGS)
libdaplroute_la_LIBADD = libdaplwire.la

lib_LTLIBRARIES += libdaploscm.la
libdaploscm_la_SOURCES = %D%/connect.c %D%/listen.c %D%/provider.c %D%/scm.h
libdaploscm_la_CFLAGS = $(LIBRARY_CFLAGS) $(VERBS_CFLAGS)
libdaploscm_la_LIBADD = libdaplroute.la libdaplverbs.la $(PROVIDER_LIBADD) $(VERBS_LIBS)
libdaploscm_la_LDFLAGS = $(PROVIDER_LDFLAGS)
dist_man_MANS += doc/man/dapl-scm.7
