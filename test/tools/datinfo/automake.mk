# These use the registry's mock provider. The diagnoses that need a device are a lab job.
datinfo_scripts = %D%/check.sh %D%/diagnoses.sh %D%/interfaces.sh %D%/jobs.sh \
	%D%/notes.sh %D%/output.sh %D%/process.sh
TESTS += $(datinfo_scripts)
EXTRA_DIST += $(datinfo_scripts) %D%/common.sh

check_PROGRAMS += %D%/ranks %D%/stuck
%C%_ranks_LDADD = $(TOOL_LDADD)
%C%_ranks_LDFLAGS = -no-install
%C%_stuck_LDADD = $(TOOL_LDADD)
%C%_stuck_LDFLAGS = -no-install

# -rpath makes libtool build a shared object.
check_LTLIBRARIES += %D%/faulty.la
%C%_faulty_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)
