# DAT 1.2: its headers, and libdat.so.1, which translates each call for libdat2.
datincludedir = $(includedir)/dat
datinclude_HEADERS = \
	dat/include/dat/dat.h \
	dat/include/dat/dat_error.h \
	dat/include/dat/dat_platform_specific.h \
	dat/include/dat/dat_redirection.h \
	dat/include/dat/dat_registry.h \
	dat/include/dat/dat_vendor_specific.h \
	dat/include/dat/udat.h \
	dat/include/dat/udat_config.h \
	dat/include/dat/udat_redirection.h \
	dat/include/dat/udat_vendor_specific.h
pkgconfig_DATA += dat.pc
dist_man_MANS += doc/man/dat-1.2.7

lib_LTLIBRARIES += libdat.la
libdat_la_SOURCES = \
	%D%/calls.c \
	%D%/endpoint.c \
	%D%/event.c \
	%D%/libdat2.c %D%/libdat2.h \
	%D%/memory.c \
	%D%/post.c \
	%D%/query.c \
	%D%/regions.c %D%/regions.h \
	%D%/status.c %D%/status.h \
	%D%/triplet.h
libdat_la_CFLAGS = $(LIBRARY_CFLAGS)
libdat_la_LIBADD = libdat2.la
# $ORIGIN finds the libdat2 beside it, though the program never asked for one and has no path to it.
libdat_la_LDFLAGS = -version-info 1:0:0 -Wl,-z,now -Wl,-z,nodelete -Wl,-rpath,'$$ORIGIN' \
	-Wl,--version-script=$(srcdir)/%D%/libdat.map
EXTRA_libdat_la_DEPENDENCIES = %D%/libdat.map
EXTRA_DIST += %D%/libdat.map

if HAVE_CHECK
include test/dat12/automake.mk
endif
