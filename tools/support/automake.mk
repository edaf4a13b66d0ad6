noinst_LTLIBRARIES += libdatsupport.la
libdatsupport_la_SOURCES = \
	%D%/adapter.c %D%/adapter.h \
	%D%/channel.c %D%/channel.h \
	%D%/link.c %D%/link.h \
	%D%/options.c %D%/options.h \
	%D%/scope.c %D%/scope.h \
	%D%/tool.c %D%/tool.h \
	%D%/wait.c %D%/wait.h

TOOL_LDADD = libdatsupport.la libdat2.la
