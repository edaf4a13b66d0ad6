# Rings and direct copies between the processes of one host.
libdaplsoft_la_SOURCES += \
	%D%/board.c %D%/board.h \
	%D%/file.c %D%/file.h \
	%D%/ring.c %D%/ring.h \
	%D%/socket.c %D%/socket.h \
	%D%/uncached.c %D%/uncached.h \
	%D%/visit.c %D%/visit.h
