datinfo_SOURCES += \
	%D%/fetch.c \
	%D%/process.h \
	%D%/records.c \
	%D%/show.c
