check_PROGRAMS += %D%/deny-cma
%C%_deny_cma_SOURCES = %D%/deny-cma.c %D%/deny.h
