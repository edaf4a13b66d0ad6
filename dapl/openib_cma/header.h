/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The header that starts the private data of a datagram handshake. It is needed because the
 * kernel's service lookup gives a listener neither the peer's QP number nor a path to it, and pads
 * all data with zeros.
 *
 *   0  "DUD" and the version, 1     8  service level
 *   4  kind                         9  queue pair number (3 bytes)
 *   5  size of the consumer's data  12 request number
 *   6  LID; on Ethernet, GID type   16 GID
 *
 * Numbers are big-endian. The consumer's data follows, at 32.
 */
#ifndef OPENIB_CMA_HEADER_H
#define OPENIB_CMA_HEADER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CMA_HEADER_SIZE 32
/* The private data that a reply can carry, which is less than a request can. */
#define CMA_MESSAGE_MAX 136
#define CMA_DATA_MAX (CMA_MESSAGE_MAX - CMA_HEADER_SIZE)

enum cma_kind {
	CMA_REQUEST = 1,
	CMA_ACCEPT,
	CMA_REJECT,
};

struct cma_header {
	enum cma_kind kind;
	uint8_t size;
	uint16_t lid;
	uint8_t sl;
	uint32_t qpn;
	uint32_t number;
	uint8_t gid[16];
};

/* Writes the header and its `size` bytes of data, at most CMA_DATA_MAX. Returns the length. */
size_t cma_header_write(uint8_t message[CMA_MESSAGE_MAX], const struct cma_header *header,
			const void *data);

/* False unless this is a well-formed header, and its data lies within `length`. */
bool cma_header_read(struct cma_header *header, const uint8_t *message, size_t length);

#endif
