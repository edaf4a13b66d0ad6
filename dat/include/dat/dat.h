/* SPDX-License-Identifier: BSD-2-Clause */
/* The part of DAT 1.2 that its user and kernel APIs share. Programs include udat.h. */
#include <dat/udat_config.h>

#include <dat2/dat.h>
