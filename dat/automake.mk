dat2includedir = $(includedir)/dat2
dat2include_HEADERS = \
	%D%/include/dat2/dat.h \
	%D%/include/dat2/dat_error.h \
	%D%/include/dat2/dat_ib_extensions.h \
	%D%/include/dat2/dat_ng_extensions.h \
	%D%/include/dat2/dat_platform_specific.h \
	%D%/include/dat2/dat_redirection.h \
	%D%/include/dat2/dat_registry.h \
	%D%/include/dat2/dat_vendor_specific.h \
	%D%/include/dat2/udat.h \
	%D%/include/dat2/udat_config.h \
	%D%/include/dat2/udat_redirection.h \
	%D%/include/dat2/udat_vendor_specific.h

# The catalog is the part of the registry that datinfo shares.
noinst_LTLIBRARIES += libdatcatalog.la
libdatcatalog_la_SOURCES = \
	%D%/catalog.c %D%/catalog.h \
	%D%/conf.c %D%/conf.h \
	%D%/discover.c %D%/discover.h \
	%D%/library.c %D%/library.h \
	%D%/settings.c %D%/settings.h \
	%D%/sysfs.c %D%/sysfs.h
libdatcatalog_la_CPPFLAGS = $(AM_CPPFLAGS) -DSYSCONFDIR='"$(sysconfdir)"'
libdatcatalog_la_CFLAGS = $(LIBRARY_CFLAGS)
libdatcatalog_la_LIBADD = libdaplbase.la

lib_LTLIBRARIES += libdat2.la
libdat2_la_SOURCES = \
	%D%/adapter.c \
	%D%/calls.def %D%/calls_2_0.def %D%/dispatch.c \
	%D%/handles.c %D%/handles.h \
	%D%/history.c %D%/history.h \
	%D%/list_1_2.c \
	%D%/listing.c %D%/listing.h \
	%D%/private.h \
	%D%/registry.c %D%/registry.h \
	%D%/report.c %D%/report.h \
	%D%/strerror.c \
	%D%/wishes.c %D%/wishes.h
libdat2_la_CFLAGS = $(LIBRARY_CFLAGS)
libdat2_la_LIBADD = libdatcatalog.la
libdat2_la_LDFLAGS = -version-info 2:0:0 -Wl,-z,now -Wl,--version-script=$(srcdir)/%D%/libdat2.map
EXTRA_libdat2_la_DEPENDENCIES = %D%/libdat2.map
EXTRA_DIST += %D%/dat.conf %D%/libdat2.map
dist_man_MANS += doc/man/dat.conf.5

# A module file is named for its version.
modulesdir = $(datadir)/modulefiles
modulefiledir = $(modulesdir)/$(PACKAGE)
modulefile_DATA = %D%/$(VERSION)
EXTRA_DIST += %D%/modulefile.in
CLEANFILES += $(modulefile_DATA)

%D%/$(VERSION): %D%/modulefile.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed -e 's|@version[@]|$(VERSION)|' -e 's|@bindir[@]|$(bindir)|' \
		-e 's|@libdir[@]|$(libdir)|' -e 's|@includedir[@]|$(includedir)|' \
		-e 's|@pkgconfigdir[@]|$(pkgconfigdir)|' -e 's|@modulesdir[@]|$(modulesdir)|' \
		$(srcdir)/%D%/modulefile.in >$@

include %D%/compat/automake.mk

# dat.conf belongs to the administrator: it is never replaced, nor removed once edited.
installed_conf = $(DESTDIR)$(sysconfdir)/dat.conf

install-data-local:
	@if test -e '$(installed_conf)' || test -L '$(installed_conf)'; then \
		echo ' keeping the existing $(installed_conf)'; \
	else \
		echo " $(INSTALL_DATA) $(srcdir)/%D%/dat.conf '$(installed_conf)'"; \
		$(MKDIR_P) '$(DESTDIR)$(sysconfdir)' && \
		$(INSTALL_DATA) $(srcdir)/%D%/dat.conf '$(installed_conf)'; \
	fi

uninstall-local:
	if cmp -s $(srcdir)/%D%/dat.conf '$(installed_conf)'; then rm -f '$(installed_conf)'; fi
