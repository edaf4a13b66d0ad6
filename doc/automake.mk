API_PAGES = \
	%D%/man/dat_cno.3 \
	%D%/man/dat_cr.3 \
	%D%/man/dat_ep.3 \
	%D%/man/dat_ep_connect.3 \
	%D%/man/dat_ep_post.3 \
	%D%/man/dat_evd.3 \
	%D%/man/dat_ia.3 \
	%D%/man/dat_ib.3 \
	%D%/man/dat_lmr.3 \
	%D%/man/dat_ng.3 \
	%D%/man/dat_psp.3 \
	%D%/man/dat_registry.3 \
	%D%/man/dat_rmr.3 \
	%D%/man/dat_srq.3

dist_man_MANS += $(API_PAGES) %D%/man/dat.7 %D%/man/dapl-settings.7

# Each call in a page's NAME section gets a link to the page.
page_aliases = sed -n '/^\.SH NAME/,/^\\-/s/^\(dat_[a-z_]*\),*$$/\1/p'

# The guides keep their places relative to each other, so that their links work.
dist_doc_DATA = NEWS README.md
guidedir = $(docdir)/doc
guides = `find $(srcdir)/%D% -name '*.md' -o -name '*.svg'`

install-data-hook:
	$(MKDIR_P) "$(DESTDIR)$(guidedir)"
	$(INSTALL_DATA) $(guides) "$(DESTDIR)$(guidedir)"
	for page in $(API_PAGES); do \
		for call in `$(page_aliases) $(srcdir)/$$page`; do \
			test $$call.3 = $${page##*/} || ln -sf $${page##*/} "$(DESTDIR)$(man3dir)/$$call.3" || exit; \
		done; \
	done

uninstall-hook:
	for guide in $(guides); do rm -f "$(DESTDIR)$(guidedir)/$${guide##*/}"; done
	for page in $(API_PAGES); do \
		for call in `$(page_aliases) $(srcdir)/$$page`; do rm -f "$(DESTDIR)$(man3dir)/$$call.3"; done; \
	done
