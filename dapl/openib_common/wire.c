/* SPDX-License-Identifier: BSD-2-Clause */
#include "openib_common/wire.h"

#include <infiniband/verbs.h>
#include <string.h>

enum {
	OLDEST_VERSION = 6,
	READS_VERSION = 7,
	MTU_VERSION = 9,
};

/* Every field is big-endian except the family. */
struct raw_block {
	uint16_t family, lid;
	uint32_t qpn;
	uint8_t gid[16];
	uint8_t unused[3];
	uint8_t qp_type;
};

struct raw_extension {
	uint8_t marker[3];
	uint8_t op;
	uint32_t psn;
	uint16_t pkey;
	uint8_t ethernet;
	uint8_t unused;
	uint32_t pid;
	uint8_t reserved[12];
};

struct raw_header {
	uint16_t version, op;
	uint16_t source_port, dest_port;
	uint32_t source_qpn, dest_qpn;
	uint16_t size, unused;
	uint32_t source_id, dest_id;
	uint8_t reads_in;
	uint8_t source_port_high, dest_port_high;
	uint8_t retransmissions;
	uint8_t mtu;
	uint8_t reserved[3];
	struct raw_block source, dest, alternate;
	struct raw_extension extension;
};

_Static_assert(sizeof(struct raw_header) == WIRE_HEADER_SIZE, "the header has no padding");
_Static_assert(sizeof(struct raw_block) == sizeof(union dapl_address), "a block is an address");

const uint8_t wire_rtu[WIRE_RTU_SIZE] = { 0, WIRE_VERSION, 0, WIRE_RTU };
const uint8_t wire_disconnect[4] = { 0x00, 0x00, 0xde, 0xad };

static const uint8_t extension_marker[3] = { 'n', 'g', 1 };

static struct raw_block encode_block(const struct wire_block *block)
{
	struct raw_block raw = { block->family, htons(block->lid), htonl(block->qpn),
				 .qp_type = block->qp_type };

	memcpy(raw.gid, block->gid, sizeof(raw.gid));
	return raw;
}

static struct wire_block decode_block(const struct raw_block *raw)
{
	struct wire_block block = { raw->family, ntohs(raw->lid), ntohl(raw->qpn),
				    .qp_type = raw->qp_type };

	memcpy(block.gid, raw->gid, sizeof(block.gid));
	return block;
}

static struct raw_extension encode_extension(const struct wire_extension *extension, uint16_t op)
{
	struct raw_extension raw = { .op = 0 };

	if (extension->present) {
		memcpy(raw.marker, extension_marker, sizeof(raw.marker));
		raw.op = (uint8_t)op;
		raw.psn = htonl(extension->psn);
		raw.pkey = htons(extension->pkey);
		raw.ethernet = extension->ethernet;
		raw.pid = htonl(extension->pid);
	}
	return raw;
}

static struct wire_extension decode_extension(const struct raw_extension *raw, uint16_t op)
{
	if (memcmp(raw->marker, extension_marker, sizeof(raw->marker)) != 0 || raw->op != op)
		return (struct wire_extension){ .present = false };
	return (struct wire_extension){ .present = true,
					.ethernet = raw->ethernet,
					.pkey = ntohs(raw->pkey),
					.psn = ntohl(raw->psn) & WIRE_PSN_MASK,
					.pid = ntohl(raw->pid) };
}

struct wire_block wire_block_of_address(const union dapl_address *address)
{
	struct raw_block raw = { 0 };

	memcpy(&raw, address, dapl_address_size(address));
	return decode_block(&raw);
}

union dapl_address wire_address_of_block(const struct wire_block *block)
{
	struct raw_block raw = encode_block(block);
	union dapl_address address;

	memcpy(&address, &raw, sizeof(address));
	return address;
}

void wire_set_data(struct wire_message *message, const void *data, size_t size)
{
	message->size = (uint16_t)size;
	if (size)
		memcpy(message->data, data, size);
}

size_t wire_encode(const struct wire_message *message, bool padded, uint8_t bytes[WIRE_MAX_SIZE])
{
	size_t start = WIRE_HEADER_SIZE + (padded ? WIRE_PADDING : 0);
	struct raw_header raw = {
		.version = htons(WIRE_VERSION),
		.op = htons(message->op),
		.source_port = htons(message->source_port),
		.dest_port = htons(message->dest_port),
		.source_qpn = htonl(message->source_qpn),
		.dest_qpn = htonl(message->dest_qpn),
		.size = htons(message->size),
		.source_id = htonl(message->source_id),
		.dest_id = htonl(message->dest_id),
		.reads_in = message->reads_in,
		.source_port_high = message->source_port_high,
		.dest_port_high = message->dest_port_high,
		.retransmissions = message->retransmissions,
		.mtu = message->mtu,
		.source = encode_block(&message->source),
		.dest = encode_block(&message->dest),
		.alternate = encode_block(&message->alternate),
		.extension = encode_extension(&message->extension, message->op),
	};

	memcpy(bytes, &raw, sizeof(raw));
	memset(bytes + sizeof(raw), 0, WIRE_PADDING);
	memcpy(bytes + start, message->data, message->size);
	return start + message->size;
}

static bool names_endpoint(const struct wire_message *message)
{
	const struct wire_block *source = &message->source;

	return message->mtu <= IBV_MTU_4096 && wire_is_qpn(source->qpn) &&
	       (source->qp_type == WIRE_QP_RC || source->qp_type == WIRE_QP_UD);
}

static bool decode_header(struct wire_message *message, const uint8_t *bytes)
{
	struct raw_header raw;

	memcpy(&raw, bytes, sizeof(raw));

	uint16_t version = ntohs(raw.version);

	*message = (struct wire_message){
		.version = version,
		.op = ntohs(raw.op),
		.source_port = ntohs(raw.source_port),
		.dest_port = ntohs(raw.dest_port),
		.source_port_high = raw.source_port_high,
		.dest_port_high = raw.dest_port_high,
		.source_qpn = ntohl(raw.source_qpn),
		.dest_qpn = ntohl(raw.dest_qpn),
		.source_id = ntohl(raw.source_id),
		.dest_id = ntohl(raw.dest_id),
		.reads_in = version >= READS_VERSION ? raw.reads_in : UINT8_MAX,
		.retransmissions = raw.retransmissions,
		.mtu = version >= MTU_VERSION ? raw.mtu : 0,
		.source = decode_block(&raw.source),
		.dest = decode_block(&raw.dest),
		.alternate = decode_block(&raw.alternate),
		.extension = decode_extension(&raw.extension, ntohs(raw.op)),
		.size = ntohs(raw.size),
	};
	if (version < OLDEST_VERSION || message->size > WIRE_MAX_DATA)
		return false;
	if (message->op == WIRE_REQ || message->op == WIRE_REP)
		return names_endpoint(message);
	return message->op >= WIRE_REJ_USER && message->op <= WIRE_FOUND;
}

bool wire_decode_datagram(struct wire_message *message, const uint8_t *bytes, size_t length)
{
	if (length < WIRE_HEADER_SIZE || length > WIRE_MAX_DATAGRAM ||
	    !decode_header(message, bytes) || message->op > WIRE_WAIT)
		return false;

	size_t present = length - WIRE_HEADER_SIZE;

	/* uDAPL 2.1 leaves the request's size in later messages that carry no data. */
	if (message->op == WIRE_REQ && message->size > present)
		return false;
	wire_set_data(message, bytes + WIRE_HEADER_SIZE, DAPL_MIN(message->size, present));
	return true;
}

bool wire_decode_lookup(struct wire_message *message, enum wire_op op, const uint8_t *bytes,
			size_t length)
{
	return length == WIRE_HEADER_SIZE && decode_header(message, bytes) && message->op == op &&
	       !message->size;
}

int wire_decode_stream(struct wire_message *message, const uint8_t *bytes, size_t length)
{
	if (length < WIRE_HEADER_SIZE)
		return WIRE_INCOMPLETE;
	if (!decode_header(message, bytes) || message->op > WIRE_REJ_CM)
		return WIRE_MALFORMED;

	/*
	 * uDAPL 2.1 pads its second try at a request, yet still calls it version 9. Nothing may
	 * follow a request until it is answered, so the extra length reveals the padding.
	 */
	bool request = message->op == WIRE_REQ;
	size_t end = WIRE_HEADER_SIZE + message->size;

	if (wire_wants_padding(message) || (request && length > end))
		end += WIRE_PADDING;
	if (length < end)
		return WIRE_INCOMPLETE;
	if (request && length > end)
		return WIRE_MALFORMED;
	wire_set_data(message, bytes + end - message->size, message->size);
	return (int)end;
}
