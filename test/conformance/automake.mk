check_LTLIBRARIES += %D%/libfixture.la
%C%_libfixture_la_SOURCES = %D%/fixture.h %D%/fixture.c %D%/expect.c
%C%_libfixture_la_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
%C%_libfixture_la_LIBADD = libdat2.la $(CHECK_LIBS)

check_PROGRAMS += %D%/conformance
%C%_conformance_SOURCES = \
	%D%/adapter.c \
	%D%/cno.c \
	%D%/evd.c \
	%D%/exceptions.c \
	%D%/handles.c \
	%D%/main.c \
	%D%/suite.c \
	%D%/transfer.c \
	%D%/wait.c \
	%D%/wakeup.c \
	%D%/suite.h
%C%_conformance_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
%C%_conformance_LDADD = %D%/libfixture.la libdat2.la $(CHECK_LIBS)
%C%_conformance_LDFLAGS = -no-install
