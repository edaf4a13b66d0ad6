/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The consumer's memory for a payload that has a body. Its keys are checked once, at the start, and
 * remembered, so that net_revoked() can find the transfers that a key's revocation must wait for.
 */
#include "net/net.h"

/* The body is the same memory without its last NET_TAIL bytes. */
static void describe_body(struct net_transfer *transfer, uint32_t length)
{
	struct net_body *body = &transfer->body;

	body->length = length - NET_TAIL;
	body->count = 0;
	for (size_t left = body->length; left; body->count++) {
		struct iovec *segment = &body->iov[body->count];

		*segment = transfer->iov[body->count];
		segment->iov_len = DAPL_MIN(segment->iov_len, left);
		left -= segment->iov_len;
	}
}

bool net_transfer_of_wqe(struct net_transfer *transfer, const struct soft_access *access,
			 const struct dapl_wqe *wqe, uint32_t length, uint32_t rights)
{
	unsigned count = 0;
	uint32_t left = length;

	for (const DAT_LMR_TRIPLET *segment = wqe->iov; left; segment++) {
		uint32_t part = DAPL_MIN(segment->segment_length, left);

		if (!part)
			continue;
		transfer->iov[count] =
			(struct iovec){ soft_segment(access, segment, rights), part };
		if (!transfer->iov[count].iov_base)
			return false;
		transfer->keys[count++] = segment->lmr_context;
		left -= part;
	}
	transfer->count = count;
	describe_body(transfer, length);
	return true;
}

void net_transfer_of_range(struct net_transfer *transfer, uint32_t key, void *memory,
			   uint32_t length)
{
	transfer->iov[0] = (struct iovec){ memory, length };
	transfer->keys[0] = key;
	transfer->count = 1;
	describe_body(transfer, length);
}

/* Fills `parts` with the memory of the tail, and returns their number. */
static unsigned find_tail(const struct net_transfer *transfer, struct iovec *parts)
{
	const struct net_body *body = &transfer->body;
	unsigned count = 0;

	for (unsigned i = body->count - 1; i < transfer->count; i++) {
		size_t skip = i < body->count ? body->iov[i].iov_len : 0;

		parts[count++] = (struct iovec){ (char *)transfer->iov[i].iov_base + skip,
						 transfer->iov[i].iov_len - skip };
	}
	return count;
}

void net_transfer_get_tail(const struct net_transfer *transfer, unsigned char *tail)
{
	struct iovec parts[NET_MAX_SEGMENTS];
	unsigned count = find_tail(transfer, parts);

	for (unsigned i = 0; i < count; i++)
		tail = mempcpy(tail, parts[i].iov_base, parts[i].iov_len);
}

void net_transfer_put_tail(const struct net_transfer *transfer, const unsigned char *tail)
{
	struct iovec parts[NET_MAX_SEGMENTS];
	unsigned count = find_tail(transfer, parts);

	for (unsigned i = 0; i < count; i++) {
		soft_place(parts[i].iov_base, tail, parts[i].iov_len);
		tail += parts[i].iov_len;
	}
}

bool net_transfer_uses(const struct net_transfer *transfer, uint32_t key)
{
	for (unsigned i = 0; i < transfer->count; i++)
		if (transfer->keys[i] == key)
			return true;
	return false;
}
