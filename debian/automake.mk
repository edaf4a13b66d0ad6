EXTRA_DIST += dapl-ng.spec \
	%D%/changelog %D%/control %D%/copyright %D%/rules %D%/source/format \
	%D%/dapl2-utils.install %D%/libdapl-dev.install %D%/libdapl2.install
