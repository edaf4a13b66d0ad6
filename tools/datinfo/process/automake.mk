datinfo_SOURCES += \
	%D%/census.c \
	%D%/fetch.c \
	%D%/inquiry.c \
	%D%/jobs.c %D%/jobs.h \
	%D%/proc.c \
	%D%/process.h \
	%D%/records.c \
	%D%/sample.c \
	%D%/show.c \
	%D%/verdict.c \
	%D%/wording.c
