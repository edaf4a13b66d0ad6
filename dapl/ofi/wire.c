/* SPDX-License-Identifier: BSD-2-Clause */
#include "ofi/wire.h"

#include <endian.h>
#include <string.h>

struct packed_header {
	uint8_t version, type, flags, zero;
	uint32_t sequence, ack, length, immediate, key;
	uint64_t address;
};

_Static_assert(sizeof(struct packed_header) == OFI_HEADER_SIZE, "the header has no padding");

static const struct {
	uint32_t shortest, longest;
	uint8_t flags;
} rules[OFI_FRAME_TYPES] = {
	[OFI_CONNECT] = { 0, DAPL_MAX_PRIVATE_DATA, OFI_UNRELIABLE },
	[OFI_ACCEPT] = { 0, DAPL_MAX_PRIVATE_DATA, 0 },
	[OFI_REJECT] = { 0, DAPL_MAX_PRIVATE_DATA, 0 },
	[OFI_SEND] = { 0, OFI_MAX_LENGTH, OFI_SOLICITED | OFI_INVALIDATE },
	[OFI_WRITE] = { 0, OFI_MAX_LENGTH, OFI_SOLICITED | OFI_IMMEDIATE },
	[OFI_READ] = { 0, OFI_MAX_LENGTH, 0 },
	[OFI_FETCH_ADD] = { 16, 16, 0 },
	[OFI_COMPARE_SWAP] = { 16, 16, 0 },
	[OFI_ANSWER] = { 0, OFI_MAX_LENGTH, 0 },
	[OFI_DATAGRAM] = { 0, OFI_MAX_DATAGRAM, OFI_SOLICITED },
};

void ofi_header_write(unsigned char *frame, const struct ofi_header *header)
{
	const struct packed_header packed = {
		.version = OFI_VERSION,
		.type = header->type,
		.flags = header->flags,
		.sequence = htole32(header->sequence),
		.ack = htole32(header->ack),
		.length = htole32(header->length),
		.immediate = htole32(header->immediate),
		.key = htole32(header->key),
		.address = htole64(header->address),
	};

	memcpy(frame, &packed, sizeof(packed));
}

bool ofi_header_read(struct ofi_header *header, const unsigned char *frame, size_t size)
{
	struct packed_header packed;

	if (size < sizeof(packed))
		return false;
	memcpy(&packed, frame, sizeof(packed));
	if (packed.version != OFI_VERSION || packed.type >= OFI_FRAME_TYPES || packed.zero)
		return false;

	*header = (struct ofi_header){
		.type = packed.type,
		.flags = packed.flags,
		.sequence = le32toh(packed.sequence),
		.ack = le32toh(packed.ack),
		.length = le32toh(packed.length),
		.immediate = le32toh(packed.immediate),
		.key = le32toh(packed.key),
		.address = le64toh(packed.address),
	};
	return !(header->flags & ~rules[header->type].flags) &&
	       header->length >= rules[header->type].shortest &&
	       header->length <= rules[header->type].longest &&
	       size == sizeof(packed) + ofi_carried(header);
}
