check_LTLIBRARIES += %D%/libharness.la %D%/libfixture.la %D%/libfixture12.la
%C%_libharness_la_SOURCES = %D%/capture.c %D%/capture.h %D%/peer.c %D%/peer.h \
	%D%/require.c %D%/require.h

%C%_libfixture_la_SOURCES = %D%/fixture.h %D%/fixture.c %D%/expect.c %D%/extensions.c
%C%_libfixture_la_LIBADD = %D%/libharness.la libdat2.la

%C%_libfixture12_la_SOURCES = %D%/fixture.c %D%/expect.c
%C%_libfixture12_la_CPPFLAGS = $(AM_CPPFLAGS) -DWITH_DAT_1_2
%C%_libfixture12_la_LIBADD = %D%/libharness.la libdat.la
