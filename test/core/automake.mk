check_PROGRAMS += %D%/base
TESTS += %D%/base %D%/manual.sh %D%/layers.sh %D%/seam.sh
EXTRA_DIST += %D%/manual.sh %D%/layers.sh %D%/seam.sh

%C%_base_SOURCES = %D%/address.c %D%/base.c %D%/base.h %D%/heap.c %D%/settings.c %D%/turns.c \
	tools/datinfo/settings.c dapl/openib_common/settings.c dapl/soft/settings.c \
	dapl/common/object/settings.c
%C%_base_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS) $(LTO_CFLAGS)
%C%_base_LDADD = libdatcatalog.la $(CHECK_LIBS)
%C%_base_LDFLAGS = -no-install
