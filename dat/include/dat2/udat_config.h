/* SPDX-License-Identifier: BSD-2-Clause */
/* Build-time choices of a DAT program. */
#ifndef DAT2_UDAT_CONFIG_H
#define DAT2_UDAT_CONFIG_H

/*
 * The API version that dat_ia_open() asks for. The headers in <dat/...> set it to 1.2 and then
 * include these, which leave out or change whatever was different in DAT 1.2.
 */
#ifndef DAT_VERSION_MAJOR
#define DAT_VERSION_MAJOR 2
#define DAT_VERSION_MINOR 0
#endif

/* Define as DAT_TRUE before inclusion to open only thread-safe entries. */
#ifndef DAT_THREADSAFE
#define DAT_THREADSAFE DAT_FALSE
#endif

/* DAT 2.0's extension interface is always present. */
#if DAT_VERSION_MAJOR >= 2 && !defined(DAT_EXTENSIONS)
#define DAT_EXTENSIONS 1
#endif

#endif
