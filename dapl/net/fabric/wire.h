/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the fabric link sends. Numbers are little-endian. The version in the engine's handshake
 * covers this file too.
 *
 * A channel's stream is cut into untagged messages, each of which begins with a header. They are
 * numbered, because a fabric may deliver or complete them in any order. A sender may have
 * FABRIC_WINDOW of them unacknowledged, which bounds the memory that one channel can occupy on
 * either side.
 *
 * A body moves by rendezvous, in pieces. The receiver posts a tagged receive on the consumer's
 * memory and sends CLEAR_TO_SEND with the tag and the size. The sender answers with one tagged
 * message of at most that size, straight from the consumer's memory, and the two repeat this until
 * the body is complete. So no piece arrives unexpected, and libfabric holds none of the sender's
 * memory until the receiver has shown that it is running.
 */
#ifndef FABRIC_WIRE_H
#define FABRIC_WIRE_H

#include <stdint.h>

enum {
	FABRIC_MESSAGE_SIZE = 16384,   /* the longest untagged message, with its header */
	FABRIC_MIN_MESSAGE_SIZE = 256, /* every provider must carry this much */
	FABRIC_PIECE_SIZE = 4 << 20,   /* the longest piece */
	FABRIC_WINDOW = 31,            /* CLOSE may go one beyond it */
	FABRIC_MAX_ADDRESS = 224,
};

enum fabric_message_type {
	/* These are numbered, and take effect in order. */
	FABRIC_DATA,  /* the next bytes of the stream follow the header */
	FABRIC_CLOSE, /* the end of the stream */
	FABRIC_ABORT, /* the same, and the last body will not be completed */

	/* These take effect on arrival. */
	FABRIC_CREDIT,        /* carries only `ack` */
	FABRIC_CLEAR_TO_SEND, /* a struct fabric_clearance follows the header */
	FABRIC_SKIP,          /* the receiver does not want the body */
};

struct fabric_header {
	uint64_t channel; /* the receiver's id for it */
	uint16_t sequence;
	uint16_t ack; /* the first message that has not been consumed */
	uint8_t type;
	uint8_t reserved[3];
};

struct fabric_clearance {
	uint32_t tag; /* cxi matches only 48 bits, and psm2 only 60 */
	uint32_t size;
};

/* A channel's name in the handshake. It ends with the last byte that the address uses. */
struct fabric_name {
	uint64_t channel;
	uint32_t incarnation; /* tells apart the endpoints that have had this address */
	uint32_t protocol;    /* FI_PROTO_* */
	uint32_t address_format;
	uint32_t max_message_size;
	unsigned char address[FABRIC_MAX_ADDRESS];
};

_Static_assert(sizeof(struct fabric_header) == 16, "no padding, and opx can inject it");
_Static_assert(sizeof(struct fabric_name) == 24 + FABRIC_MAX_ADDRESS, "no padding");

#endif
