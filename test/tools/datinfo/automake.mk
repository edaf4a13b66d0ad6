# These use the registry's mock provider. The diagnoses that need a device are a lab job.
datinfo_scripts = %D%/diagnoses.sh %D%/interfaces.sh %D%/output.sh
TESTS += $(datinfo_scripts)
EXTRA_DIST += $(datinfo_scripts) %D%/common.sh
