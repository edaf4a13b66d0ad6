/* SPDX-License-Identifier: BSD-2-Clause */
/* Build-time choices of a DAT program. */
#ifndef DAT2_UDAT_CONFIG_H
#define DAT2_UDAT_CONFIG_H

/* The API version that dat_ia_open() asks for. */
#define DAT_VERSION_MAJOR 2
#define DAT_VERSION_MINOR 0

/* Define as DAT_TRUE before inclusion to open only thread-safe entries. */
#ifndef DAT_THREADSAFE
#define DAT_THREADSAFE DAT_FALSE
#endif

/* The extension interface is always present. */
#ifndef DAT_EXTENSIONS
#define DAT_EXTENSIONS 1
#endif

#endif
