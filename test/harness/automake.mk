check_LTLIBRARIES += %D%/libharness.la
%C%_libharness_la_SOURCES = %D%/peer.c %D%/peer.h %D%/require.c %D%/require.h
