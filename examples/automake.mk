noinst_PROGRAMS += %D%/rc %D%/ud
examples_rc_LDADD = libdat2.la
examples_rc_LDFLAGS = -no-install
examples_ud_LDADD = libdat2.la
examples_ud_LDFLAGS = -no-install

exampledir = $(docdir)/examples
example_DATA = %D%/rc.c %D%/ud.c
