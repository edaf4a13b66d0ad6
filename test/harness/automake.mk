check_LTLIBRARIES += %D%/libharness.la
%C%_libharness_la_SOURCES = %D%/peer.c %D%/peer.h %D%/require.c %D%/require.h

check_LTLIBRARIES += %D%/libfixture.la
%C%_libfixture_la_SOURCES = %D%/fixture.h %D%/fixture.c %D%/expect.c
%C%_libfixture_la_LIBADD = %D%/libharness.la libdat2.la
