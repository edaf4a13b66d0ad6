/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What travels on a connection once it is made, whichever path carries it. Any change here needs a
 * new SOFT_VERSION.
 *
 * A frame is a header and `size` bytes. A long message is cut into fragments, which all have the
 * same header, so that an acknowledgement or a response never waits behind the whole of it.
 *
 * Requests are numbered from 0 in each direction, and are accepted in order. Every frame
 * acknowledges those that its sender has accepted. A send or a write is accepted when its last byte
 * is in place; a read or an atomic is also answered by a response.
 */
#ifndef SOFT_FRAME_H
#define SOFT_FRAME_H

#include "base/util.h"

#include <endian.h>

enum {
	SOFT_MAX_DATAGRAM = 4096,
	SOFT_MAX_READS = 64, /* reads and atomics that may await a response */
	SOFT_TAIL = 8,       /* programs spin on the end of a buffer, so it is stored last */
};

enum soft_frame_type {
	/* Requests. */
	SOFT_SEND,
	SOFT_WRITE,
	SOFT_READ,
	SOFT_FETCH_ADD, /* these two carry two little-endian operands */
	SOFT_COMPARE_SWAP,
	SOFT_PROBE, /* has no number: the next request needs a receive, and waits for RESUME */

	SOFT_RESPONSE, /* the data that was read, or an atomic's old value in `address` */
	SOFT_RNR,      /* request `ack` found no receive, so it and all later ones are dropped */
	SOFT_RESUME,   /* a receive is now kept for request `ack`: go on from there */
	SOFT_ACK,
	SOFT_DATAGRAM, /* for the endpoint `key` */
	SOFT_RELEASE,  /* the sender has freed its address handle */
	SOFT_BYE, /* the last frame; unless `key` is 0, request `value` failed with that status */

	SOFT_EXITING, /* the hang-up that may follow is no accident */
	SOFT_KICK,    /* on the Unix socket: the ring holds frames that need a thread */
};

enum {
	SOFT_LAZY_ACK = 0x01, /* the requester is not waiting for the acknowledgement */
	SOFT_SOLICITED = 0x02,
	SOFT_IMMEDIATE = 0x08,  /* a write that uses a receive, and gives it `value` */
	SOFT_AGAIN = 0x10,      /* the first request after a RESUME */
	SOFT_BROKEN = 0x20,     /* a BYE that follows a failure */
	SOFT_INVALIDATE = 0x40, /* a send that invalidates `key` */
};

struct soft_frame {
	uint16_t lap; /* used by shm/ring.h alone */
	uint8_t type;
	uint8_t flags;
	uint32_t size;
	uint32_t ack;    /* the first of the peer's requests that is not accepted */
	uint32_t length; /* of the whole message, or of what a read asks for */
	uint32_t key;
	uint32_t value;
	uint64_t address;
};

/* Sockets and fabrics carry little-endian headers. This converts in either direction. */
DAPL_INLINE struct soft_frame soft_frame_swap(struct soft_frame frame)
{
	frame.size = htole32(frame.size);
	frame.ack = htole32(frame.ack);
	frame.length = htole32(frame.length);
	frame.key = htole32(frame.key);
	frame.value = htole32(frame.value);
	frame.address = htole64(frame.address);
	return frame;
}

#endif
