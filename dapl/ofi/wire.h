/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What travels on a connection. It is a sequence of frames, and a frame is one fabric message: a
 * header, little-endian, and some bytes.
 *
 * A frame carries a small payload whole. Of a larger one it carries only the end, and the rest, the
 * body, follows in bare messages of OFI_PIECE bytes. Having read the header, the receiver can take
 * those straight into the consumer's memory, and can place the end last.
 *
 * Requests are numbered from 0 in each direction. Every frame acknowledges those that are done.
 */
#ifndef OFI_WIRE_H
#define OFI_WIRE_H

#include "common/provider.h"

/* The fabric's connection data, whose last byte is the version. */
#define OFI_MAGIC "DAPL-NG\001"
#define OFI_MAGIC_SIZE 8

enum {
	OFI_VERSION = 1,
	OFI_HEADER_SIZE = 32,
	OFI_EAGER = 16384, /* the most that a frame carries */
	OFI_END = 64,      /* what it carries of a larger payload */
	OFI_PIECE = 1 << 20,
	OFI_MAX_LENGTH = 1 << 30,
	OFI_MAX_DATAGRAM = 4096,
	OFI_MAX_READS = 128, /* reads and atomics that may await an answer */
};

enum ofi_frame_type {
	/* The handshake. `key` is the sender's datagram endpoint, the payload is private data. */
	OFI_CONNECT, /* to the qualifier in `address` */
	OFI_ACCEPT,
	OFI_REJECT,
	OFI_REFUSE,
	OFI_READY,

	/* Requests, numbered by `sequence`. */
	OFI_SEND,
	OFI_WRITE,
	OFI_READ,
	OFI_FETCH_ADD, /* the payload is two operands */
	OFI_COMPARE_SWAP,
	OFI_NOTHING, /* keeps the place of a bind */

	/* About the peer's request `sequence`. */
	OFI_ANSWER,    /* what was read, or an atomic's old value in `address` */
	OFI_NOT_READY, /* it found no receive; it and all after it are dropped */
	OFI_RESUME,    /* send those again */
	OFI_FAULT,     /* it failed, for the reason in `immediate` */

	OFI_DATAGRAM, /* to the endpoint in `key` */
	OFI_RELEASE,  /* no more datagrams will follow */
	OFI_ACK,
	OFI_PING, /* asks for any frame in return */
	OFI_BYE,
	OFI_FRAME_TYPES,
};

enum {
	OFI_SOLICITED = 0x01,
	OFI_INVALIDATE = 0x02, /* a send that invalidates `key` */
	OFI_IMMEDIATE = 0x04,  /* a write that uses a receive */
	OFI_UNRELIABLE = 0x08, /* a connect for datagrams */
};

enum ofi_fault {
	OFI_FAULT_ACCESS = 1,
	OFI_FAULT_INVALID,
};

struct ofi_header {
	uint8_t type;
	uint8_t flags;
	uint32_t sequence;
	uint32_t ack;    /* the first request that is not done */
	uint32_t length; /* of the payload, or of what a read asks for */
	uint32_t immediate;
	uint32_t key;
	uint64_t address;
};

/* The bytes of a payload that are in its frame, and those that follow it. */
static inline uint32_t ofi_carried(const struct ofi_header *header)
{
	if (header->type == OFI_READ)
		return 0;
	return header->length <= OFI_EAGER ? header->length : OFI_END;
}

static inline uint32_t ofi_body(const struct ofi_header *header)
{
	return header->type == OFI_READ ? 0 : header->length - ofi_carried(header);
}

void ofi_header_write(unsigned char *frame, const struct ofi_header *header);

/* False unless the `size` bytes are exactly one well-formed frame. */
bool ofi_header_read(struct ofi_header *header, const unsigned char *frame, size_t size);

#endif
