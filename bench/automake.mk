# Benchmarks that need a verbs device, and so run in the lab. scripts/bench runs the others.
EXTRA_DIST += %D%/connection-rate.sh %D%/idle.sh %D%/instructions.sh %D%/scale.sh

# The new tags let LD_LIBRARY_PATH choose the library that is measured.
check_PROGRAMS += %D%/instructions
%C%_instructions_LDADD = libdat2.la
%C%_instructions_LDFLAGS = -no-install -Wl,--enable-new-dtags
