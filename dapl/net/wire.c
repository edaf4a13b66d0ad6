/* SPDX-License-Identifier: BSD-2-Clause */
#include "net/wire.h"

#include <endian.h>
#include <string.h>

/*
 * Every handshake message opens as a connect of version 1 did, with the version in the last byte.
 * A listener of version 1 therefore answers ours with a refusal, by which we can tell its version.
 * That refusal has the same first byte, and a second byte that is not zero.
 */
static const unsigned char preamble[NET_PREAMBLE_SIZE] = {
	[0] = 3, [3] = 8, [24] = 1, [32] = 'D', 'A', 'P', 'L', '-', 'N', 'G', NET_VERSION,
};

enum {
	MAGIC_OFFSET = 32,
	VERSION_OFFSET = NET_PREAMBLE_SIZE - 1,
};

struct packed_handshake {
	unsigned char preamble[NET_PREAMBLE_SIZE];
	uint32_t type, datagram, data_size, channel_size;
	uint64_t qualifier;
	char fabric[NET_MAX_FABRIC_NAME];
	uint32_t qpn;
	unsigned char channel[NET_MAX_CHANNEL_NAME];
	unsigned char data[NET_MAX_PRIVATE_DATA];
};

struct packed_header {
	uint8_t type, flags;
	uint16_t zero;
	uint32_t sequence, ack, length, immediate, key;
	uint64_t address;
};

_Static_assert(sizeof(struct packed_handshake) == NET_HANDSHAKE_SIZE, "there is no padding");
_Static_assert(sizeof(struct packed_header) == NET_HEADER_SIZE, "there is no padding");

int net_handshake_version(const unsigned char *bytes, size_t size)
{
	if (size && bytes[0] != preamble[0])
		return NET_VERSION_FOREIGN;
	if (size >= MAGIC_OFFSET && bytes[1])
		return 1;
	if (size < NET_PREAMBLE_SIZE)
		return NET_VERSION_UNKNOWN;
	if (memcmp(bytes + MAGIC_OFFSET, preamble + MAGIC_OFFSET, VERSION_OFFSET - MAGIC_OFFSET) !=
	    0)
		return NET_VERSION_FOREIGN;
	return bytes[VERSION_OFFSET];
}

void net_handshake_encode(unsigned char bytes[NET_HANDSHAKE_SIZE],
			  const struct net_handshake *message)
{
	struct packed_handshake packed = {
		.type = htole32(message->type),
		.datagram = htole32(message->datagram),
		.data_size = htole32(message->data_size),
		.channel_size = htole32(message->channel.size),
		.qualifier = htole64(message->qualifier),
		.qpn = htole32(message->qpn),
	};

	memcpy(packed.preamble, preamble, sizeof(preamble));
	memcpy(packed.fabric, message->fabric, strnlen(message->fabric, sizeof(packed.fabric)));
	memcpy(packed.channel, message->channel.bytes, message->channel.size);
	memcpy(packed.data, message->data, message->data_size);
	memcpy(bytes, &packed, sizeof(packed));
}

bool net_handshake_decode(struct net_handshake *message,
			  const unsigned char bytes[NET_HANDSHAKE_SIZE])
{
	struct packed_handshake packed;

	memcpy(&packed, bytes, sizeof(packed));
	if (le32toh(packed.type) >= NET_HANDSHAKE_TYPES || le32toh(packed.datagram) > 1 ||
	    le32toh(packed.data_size) > sizeof(packed.data) ||
	    le32toh(packed.channel_size) > sizeof(packed.channel))
		return false;

	*message = (struct net_handshake){
		.type = le32toh(packed.type),
		.datagram = packed.datagram != 0,
		.qpn = le32toh(packed.qpn),
		.qualifier = le64toh(packed.qualifier),
		.channel.size = le32toh(packed.channel_size),
		.data_size = le32toh(packed.data_size),
	};
	for (size_t i = 0; i < sizeof(packed.fabric) && packed.fabric[i]; i++) {
		message->fabric[i] = packed.fabric[i];
		if (packed.fabric[i] < ' ' || packed.fabric[i] > '~')
			message->fabric[i] = '?';
	}
	memcpy(message->channel.bytes, packed.channel, message->channel.size);
	memcpy(message->data, packed.data, message->data_size);
	return true;
}

/* The lengths and the flags that each type of frame may have. */
static const struct {
	uint32_t shortest, longest;
	uint8_t flags;
} rules[NET_FRAME_TYPES] = {
	[NET_SEND] = { 0, NET_MAX_LENGTH, NET_HAS_BODY | NET_SOLICITED | NET_INVALIDATE },
	[NET_WRITE] = { 0, NET_MAX_LENGTH, NET_HAS_BODY | NET_SOLICITED | NET_IMMEDIATE },
	[NET_READ] = { 0, NET_MAX_LENGTH, 0 },
	[NET_FETCH_ADD] = { 16, 16, 0 },
	[NET_COMPARE_SWAP] = { 16, 16, 0 },
	[NET_RESPONSE] = { 0, NET_MAX_LENGTH, NET_HAS_BODY },
	[NET_DATAGRAM] = { 0, NET_MAX_DATAGRAM, NET_SOLICITED },
};

void net_header_encode(unsigned char bytes[NET_HEADER_SIZE], const struct net_header *header)
{
	const struct packed_header packed = {
		.type = header->type,
		.flags = header->flags,
		.sequence = htole32(header->sequence),
		.ack = htole32(header->ack),
		.length = htole32(header->length),
		.immediate = htole32(header->immediate),
		.key = htole32(header->key),
		.address = htole64(header->address),
	};

	memcpy(bytes, &packed, sizeof(packed));
}

bool net_header_decode(struct net_header *header, const unsigned char bytes[NET_HEADER_SIZE])
{
	const unsigned hints = NET_LONE | NET_DELAYS_ACKS | NET_BATCHING;
	struct packed_header packed;

	memcpy(&packed, bytes, sizeof(packed));
	if (packed.type >= NET_FRAME_TYPES || packed.zero)
		return false;

	*header = (struct net_header){
		.type = packed.type,
		.flags = packed.flags,
		.sequence = le32toh(packed.sequence),
		.ack = le32toh(packed.ack),
		.length = le32toh(packed.length),
		.immediate = le32toh(packed.immediate),
		.key = le32toh(packed.key),
		.address = le64toh(packed.address),
	};
	if (header->flags & ~(rules[header->type].flags | hints) ||
	    header->length < rules[header->type].shortest ||
	    header->length > rules[header->type].longest)
		return false;
	if (header->flags & NET_HAS_BODY)
		return header->length > NET_MIN_EAGER;
	return net_carried_size(header) <= NET_MAX_EAGER;
}
