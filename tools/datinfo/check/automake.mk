datinfo_SOURCES += \
	%D%/check.h \
	%D%/connections.c \
	%D%/control.c \
	%D%/fixture.c \
	%D%/limits.c \
	%D%/memory.c \
	%D%/operations.c \
	%D%/run.c \
	%D%/summary.c \
	%D%/system.c \
	%D%/transfer.c
