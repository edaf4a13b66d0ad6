# Streams between hosts: TCP sockets, and libfabric's fabrics.
libdaplsoft_la_SOURCES += \
	%D%/fabric/stream.h \
	%D%/stream.c %D%/stream.h \
	%D%/tcp.c %D%/tcp.h

if HAVE_FABRIC
include dapl/net/fabric/automake.mk
libdaplsoft_la_LIBADD += libdaplfabriclink.la
else
libdaplsoft_la_SOURCES += %D%/fabric/absent.c
endif
