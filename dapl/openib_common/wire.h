/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The handshake message of scm and ucm, version 9 of uDAPL 2.1's: a 148-byte header, then private
 * data. Everything here is pure, and takes what it decodes to be untrusted.
 */
#ifndef OPENIB_COMMON_WIRE_H
#define OPENIB_COMMON_WIRE_H

#include "base/address.h"

enum {
	WIRE_VERSION = 9,
	WIRE_HEADER_SIZE = 148,
	WIRE_MAX_DATA = 68,
	WIRE_MAX_DATAGRAM = WIRE_HEADER_SIZE + WIRE_MAX_DATA,
	WIRE_PADDING = 2, /* after the header, in scm before version 8 */
	WIRE_MAX_SIZE = WIRE_MAX_DATAGRAM + WIRE_PADDING,
	WIRE_RTU_SIZE = 4, /* on a stream */
	WIRE_PSN_MASK = 0xffffff,
};

enum wire_op {
	WIRE_REQ = 1,
	WIRE_REP,
	WIRE_REJ_USER,
	WIRE_REJ_CM,
	WIRE_RTU,
	WIRE_DREQ,
	WIRE_DREP,
	/* The rest are ours. */
	WIRE_WAIT,   /* the consumer has the request and is still deciding, like the IB CM's MRA */
	WIRE_LOOKUP, /* over UDP: which adapter listens here? */
	WIRE_FOUND,  /* the answer */
};

enum {
	WIRE_QP_RC = 2,
	WIRE_QP_UD = 4,
};

/* An address block. Its 28 bytes overlay a sockaddr_in6, or a zero-padded sockaddr_in. */
struct wire_block {
	uint16_t family; /* the one field that travels in host order */
	uint16_t lid;    /* on Ethernet, perhaps the GID's type */
	uint32_t qpn;
	uint8_t gid[16];
	uint8_t qp_type;
};

/*
 * What we add to a message, in the last address block, which uDAPL 2.1 ignores. It is tagged with
 * the message's op, so a peer that copies the block into its answer is not taken to understand it.
 */
struct wire_extension {
	bool present;
	bool ethernet; /* the link layer of the sender's port */
	uint16_t pkey; /* the sender's, or 0 if that is not known */
	uint32_t psn;  /* for both directions: proposed by a request, and repeated by the reply */
	uint32_t pid;  /* the sender's, or 0; one that gives it also disconnects when it exits */
};

/* In host order. */
struct wire_message {
	uint16_t version;
	uint16_t op;
	uint16_t source_port, dest_port;
	uint32_t source_qpn, dest_qpn; /* of ucm's handshake queue pairs */
	uint32_t source_id, dest_id;
	struct wire_block source, dest, alternate;
	struct wire_extension extension;
	uint16_t size;                            /* of the data */
	uint8_t source_port_high, dest_port_high; /* echoed, never compared */
	uint8_t reads_in;
	uint8_t retransmissions;
	uint8_t mtu; /* an ibv_mtu, or 0 from a peer too old to say */
	uint8_t data[WIRE_MAX_DATA];
};

/* Queue pairs 0 and 1 belong to the fabric's management, and the last one to multicast. */
static inline bool wire_is_qpn(uint32_t qpn)
{
	return qpn > 1 && qpn < 0xffffff;
}

extern const uint8_t wire_rtu[WIRE_RTU_SIZE];
extern const uint8_t wire_disconnect[4];

struct wire_block wire_block_of_address(const union dapl_address *address);
union dapl_address wire_address_of_block(const struct wire_block *block);

/* `size` is at most WIRE_MAX_DATA. */
void wire_set_data(struct wire_message *message, const void *data, size_t size);

/* Returns the length. `padded` is for an scm peer that wire_wants_padding(). */
size_t wire_encode(const struct wire_message *message, bool padded, uint8_t bytes[WIRE_MAX_SIZE]);

static inline bool wire_wants_padding(const struct wire_message *from_peer)
{
	return from_peer->version < 8;
}

/* One of ucm's datagrams. False if it is malformed. */
bool wire_decode_datagram(struct wire_message *message, const uint8_t *bytes, size_t length);

/* A UDP datagram that should be a WIRE_LOOKUP or a WIRE_FOUND, as `op` says. False if it is not. */
bool wire_decode_lookup(struct wire_message *message, enum wire_op op, const uint8_t *bytes,
			size_t length);

enum {
	WIRE_MALFORMED = -1,
	WIRE_INCOMPLETE = 0,
};

/* The start of one of scm's streams. Returns the bytes used, or one of the two above. */
int wire_decode_stream(struct wire_message *message, const uint8_t *bytes, size_t length);

#endif
