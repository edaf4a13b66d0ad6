/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What travels on a connection. Integers are little-endian.
 *
 * First come the handshake's messages, on the TCP socket: CONNECT, ACCEPT and READY, or CONNECT and
 * a refusal. Each has a fixed size and opens with the protocol's version.
 *
 * Then come frames, on the link's channel. A frame is a header and up to NET_MAX_EAGER bytes, so
 * it carries a short payload whole. Of a long payload it carries only the last NET_TAIL bytes, and
 * the rest follows as a body (see link.h). The receiver places the tail after the body, because
 * programs spin on the end of a buffer.
 *
 * Requests are numbered from 0 in each direction. Every frame acknowledges those that are done.
 */
#ifndef NET_WIRE_H
#define NET_WIRE_H

#include "net/link.h"

enum {
	NET_VERSION = 2,

	NET_PREAMBLE_SIZE = 40,
	NET_HANDSHAKE_SIZE = 640,
	NET_MAX_PRIVATE_DATA = 256,
	NET_MAX_FABRIC_NAME = 60,

	NET_HEADER_SIZE = 32,
	NET_TAIL = 64,
	NET_MAX_LENGTH = 1 << 30,
	NET_MAX_DATAGRAM = 4096,
	NET_MAX_READS = 128, /* reads and atomics that may await a response */
};

enum net_handshake_type {
	NET_CONNECT,
	NET_ACCEPT,
	NET_READY,
	NET_REJECT,       /* by the consumer */
	NET_REFUSE,       /* nobody listens on the qualifier, or its backlog is full */
	NET_WRONG_FABRIC, /* `fabric` names the listener's */
	NET_HANDSHAKE_TYPES,
};

struct net_handshake {
	enum net_handshake_type type;
	bool datagram;
	uint32_t qpn;                         /* the sender's endpoint */
	uint64_t qualifier;                   /* the listener's */
	char fabric[NET_MAX_FABRIC_NAME + 1]; /* empty for the socket link */
	struct net_channel_name channel;
	uint32_t data_size;
	unsigned char data[NET_MAX_PRIVATE_DATA];
};

enum {
	NET_VERSION_UNKNOWN = -1, /* more bytes are needed */
	NET_VERSION_FOREIGN = -2, /* the peer speaks some other protocol */
};

/* The version of a peer whose message begins with these bytes, or one of the two values above. */
int net_handshake_version(const unsigned char *bytes, size_t size);

void net_handshake_encode(unsigned char bytes[NET_HANDSHAKE_SIZE],
			  const struct net_handshake *message);
/* False if the message is malformed. A fabric's name comes out printable and terminated. */
bool net_handshake_decode(struct net_handshake *message,
			  const unsigned char bytes[NET_HANDSHAKE_SIZE]);

enum net_frame_type {
	/* Requests, numbered by `sequence`. */
	NET_SEND,
	NET_WRITE,
	NET_READ,
	NET_FETCH_ADD, /* the payload is two operands */
	NET_COMPARE_SWAP,
	NET_NOP, /* keeps the place of a bind */

	/* About the peer's request `sequence`. */
	NET_RESPONSE, /* the data that was read, or an atomic's old value in `address` */
	NET_RNR,      /* it found no receive, so it and all later requests are dropped */
	NET_RESUME,   /* a receive has been posted: send those again */
	NET_NAK,      /* it failed, and `immediate` is an enum net_nak */

	NET_DATAGRAM, /* to the endpoint in `key` */
	NET_RELEASE,  /* the sender has freed its address handle */
	NET_ACK,
	NET_PING,
	NET_PONG, /* answers a PING, after every request that the sender can send */
	NET_BYE,
	NET_FRAME_TYPES,
};

enum {
	NET_SOLICITED = 0x01,
	NET_INVALIDATE = 0x02,  /* a send that invalidates `key` */
	NET_IMMEDIATE = 0x04,   /* a write that uses a receive */
	NET_HAS_BODY = 0x08,    /* the frame carries only the payload's tail */
	NET_LONE = 0x10,        /* no earlier request of the sender's is outstanding */
	NET_DELAYS_ACKS = 0x20, /* the sender may delay its acknowledgement of a lone request */
	NET_BATCHING = 0x40,    /* the sender may be holding back later requests */
};

enum net_nak {
	NET_NAK_ACCESS = 1,
	NET_NAK_INVALID,
};

struct net_header {
	uint8_t type;
	uint8_t flags;
	uint32_t sequence;
	uint32_t ack;    /* the first of the peer's requests that is not done */
	uint32_t length; /* of the payload, or of what a read asks for */
	uint32_t immediate;
	uint32_t key;
	uint64_t address;
};

/* The number of payload bytes that are in the frame. */
static inline uint32_t net_carried_size(const struct net_header *header)
{
	if (header->type == NET_READ)
		return 0;
	return header->flags & NET_HAS_BODY ? NET_TAIL : header->length;
}

static inline uint32_t net_body_size(const struct net_header *header)
{
	return header->flags & NET_HAS_BODY ? header->length - NET_TAIL : 0;
}

void net_header_encode(unsigned char bytes[NET_HEADER_SIZE], const struct net_header *header);
/* False if the header is malformed. Otherwise the frame carries NET_MAX_EAGER bytes at most. */
bool net_header_decode(struct net_header *header, const unsigned char bytes[NET_HEADER_SIZE]);

#endif
