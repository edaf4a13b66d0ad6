/* SPDX-License-Identifier: BSD-2-Clause */
#include "openib_cma/header.h"

#include <endian.h>
#include <string.h>

#define MAGIC 0x44554401
#define QPN_MASK 0xffffff
#define SL_MAX 15

struct wire {
	uint32_t magic;
	uint8_t kind;
	uint8_t size;
	uint16_t lid;
	uint32_t sl_qpn;
	uint32_t number;
	uint8_t gid[16];
};

_Static_assert(sizeof(struct wire) == CMA_HEADER_SIZE, "the header has no padding");

size_t cma_header_write(uint8_t message[CMA_MESSAGE_MAX], const struct cma_header *header,
			const void *data)
{
	struct wire wire = {
		.magic = htobe32(MAGIC),
		.kind = (uint8_t)header->kind,
		.size = header->size,
		.lid = htobe16(header->lid),
		.sl_qpn = htobe32((uint32_t)header->sl << 24 | (header->qpn & QPN_MASK)),
		.number = htobe32(header->number),
	};

	memcpy(wire.gid, header->gid, sizeof(wire.gid));
	memcpy(message, &wire, sizeof(wire));
	if (header->size)
		memcpy(message + sizeof(wire), data, header->size);
	return sizeof(wire) + header->size;
}

bool cma_header_read(struct cma_header *header, const uint8_t *message, size_t length)
{
	struct wire wire;

	if (length < sizeof(wire))
		return false;
	memcpy(&wire, message, sizeof(wire));
	if (be32toh(wire.magic) != MAGIC || wire.kind < CMA_REQUEST || wire.kind > CMA_REJECT ||
	    wire.size > CMA_DATA_MAX || wire.size > length - sizeof(wire))
		return false;

	*header = (struct cma_header){
		.kind = wire.kind,
		.size = wire.size,
		.lid = be16toh(wire.lid),
		.sl = (uint8_t)(be32toh(wire.sl_qpn) >> 24),
		.qpn = be32toh(wire.sl_qpn) & QPN_MASK,
		.number = be32toh(wire.number),
	};
	memcpy(header->gid, wire.gid, sizeof(header->gid));
	/* Queue pairs 0 and 1 are the subnet's own, and the last number means multicast. */
	return header->sl <= SL_MAX &&
	       (header->kind == CMA_REJECT || (header->qpn > 1 && header->qpn != QPN_MASK));
}
