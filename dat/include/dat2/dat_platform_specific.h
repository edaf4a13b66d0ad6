/* SPDX-License-Identifier: BSD-2-Clause */
/* Basic types, for Linux. */
#ifndef DAT2_DAT_PLATFORM_SPECIFIC_H
#define DAT2_DAT_PLATFORM_SPECIFIC_H

#include <dat2/udat_config.h>
#include <netinet/in.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/types.h>

/* Buffers aligned to this many bytes suit every provider. */
#define DAT_OPTIMAL_ALIGNMENT 256

typedef uint32_t DAT_UINT32;
typedef uint64_t DAT_UINT64;
typedef unsigned long long DAT_UVERYLONG;
typedef void *DAT_PVOID;
typedef int DAT_COUNT;
typedef DAT_UINT64 DAT_PADDR;

#if DAT_VERSION_MAJOR >= 2
/* An IA handle is a small integer in a pointer. */
#define DAT_IA_HANDLE_TO_UL(a) ((unsigned long)(a))
#define DAT_UL_TO_IA_HANDLE(a) ((DAT_IA_HANDLE)(unsigned long)(a))

/* The socket(2) arguments that describe a common service point. */
typedef struct dat_comm {
	int domain;
	int type;
	int protocol;
} DAT_COMM;

typedef int DAT_FD;
#endif

typedef struct sockaddr DAT_SOCK_ADDR;
typedef struct sockaddr_in6 DAT_SOCK_ADDR6;

#define DAT_AF_INET AF_INET
#define DAT_AF_INET6 AF_INET6

/* Decorations that portable programs put on prototypes. */
#if DAT_VERSION_MAJOR >= 2
#ifndef DAT_API
#define DAT_API
#endif
#define DAT_EXPORT extern
#endif
#ifndef IN
#define IN
#endif
#ifndef OUT
#define OUT
#endif
#ifndef INOUT
#define INOUT
#endif

#endif
