/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The consumer's memory. A transfer pins each key before it resolves it, so whoever revokes a key
 * either is seen by the transfer or sees the pin, and needs our lock only in the second case.
 */
#include "ofi/ofi.h"
#include "soft/soft.h"

#include <string.h>

static _Atomic(uint32_t) *pins_of(struct ofi_ia *ia, uint32_t key)
{
	return &ia->pins[key % SOFT_KEY_COUNT];
}

void ofi_unpin(struct ofi_ia *ia, struct ofi_transfer *transfer)
{
	for (unsigned i = 0; i < transfer->count; i++)
		atomic_fetch_sub_explicit(pins_of(ia, transfer->keys[i]), 1, memory_order_release);
	transfer->count = 0;
}

static bool add(struct ofi_transfer *transfer, struct dapl_ep *ep, struct soft_accessor by,
		const DAT_LMR_TRIPLET *segment, uint32_t rights)
{
	struct ofi_ia *ia = ofi_ia(ep->obj.ia);
	uint32_t key = segment->lmr_context;

	if (!segment->segment_length)
		return true;
	atomic_fetch_add(pins_of(ia, key), 1);

	uint64_t address =
		soft_key_resolve(ia->soft.keys.table, SOFT_KEY_COUNT, key, by,
				 segment->virtual_address, segment->segment_length, rights);

	transfer->keys[transfer->count] = key;
	transfer->iov[transfer->count++] =
		(struct iovec){ dapl_pointer(address), segment->segment_length };
	if (unlikely(!address))
		ofi_unpin(ia, transfer);
	return address;
}

bool ofi_pin_work(struct ofi_transfer *transfer, const struct dapl_wqe *wqe, uint32_t length,
		  uint32_t rights)
{
	struct dapl_ep *ep = dapl_wqe_ep(wqe);
	const struct dapl_pz *pz = ep->srq && dapl_wqe_is_receive(wqe) ? ep->srq->pz : ep->pz;
	const struct soft_accessor by = { pz->obj.id, ep->obj.id };

	for (DAT_COUNT i = 0; i < wqe->segments && length; i++) {
		DAT_LMR_TRIPLET segment = wqe->iov[i];

		segment.segment_length = DAPL_MIN(segment.segment_length, length);
		length -= segment.segment_length;
		if (!add(transfer, ep, by, &segment, rights))
			return false;
	}
	return true;
}

bool ofi_pin_range(struct ofi_transfer *transfer, struct dapl_ep *ep, uint32_t key,
		   uint64_t address, uint32_t length, uint32_t rights)
{
	return add(transfer, ep, (struct soft_accessor){ ep->pz->obj.id, ep->obj.id },
		   &(DAT_LMR_TRIPLET){ address, length, key }, rights);
}

/* Fills `parts` with the memory of a stretch of the payload, and returns their number. */
static size_t slice(const struct ofi_transfer *transfer, size_t offset, size_t size,
		    struct iovec parts[DAPL_MAX_SEGMENTS])
{
	size_t count = 0;

	for (const struct iovec *segment = transfer->iov; size; segment++) {
		if (offset >= segment->iov_len) {
			offset -= segment->iov_len;
			continue;
		}

		size_t length = DAPL_MIN(segment->iov_len - offset, size);

		parts[count++] = (struct iovec){ (char *)segment->iov_base + offset, length };
		size -= length;
		offset = 0;
	}
	return count;
}

void ofi_gather(const struct ofi_transfer *transfer, size_t offset, void *to, size_t size)
{
	struct iovec parts[DAPL_MAX_SEGMENTS];
	size_t count = slice(transfer, offset, size, parts);

	for (size_t i = 0; i < count; i++)
		to = mempcpy(to, parts[i].iov_base, parts[i].iov_len);
}

void ofi_scatter(const struct ofi_transfer *transfer, size_t offset, const void *from, size_t size)
{
	struct iovec parts[DAPL_MAX_SEGMENTS];
	size_t count = slice(transfer, offset, size, parts);
	const unsigned char *next = from;

	for (size_t i = 0; i < count; i++) {
		soft_place(parts[i].iov_base, next, parts[i].iov_len);
		next += parts[i].iov_len;
	}
}

size_t ofi_next_piece(struct ofi_transfer *transfer, struct iovec iov[OFI_IOV_LIMIT])
{
	struct iovec parts[DAPL_MAX_SEGMENTS];

	transfer->piece = DAPL_MIN(transfer->body - transfer->offset, OFI_PIECE);

	size_t count = slice(transfer, transfer->offset, transfer->piece, parts);

	transfer->bounced = count > OFI_IOV_LIMIT;
	if (transfer->bounced) {
		iov[0] = (struct iovec){ transfer->bounce, transfer->piece };
		return 1;
	}
	memcpy(iov, parts, count * sizeof(*iov));
	return count;
}

static bool uses(const struct ofi_transfer *transfer, uint32_t key)
{
	for (unsigned i = 0; i < transfer->count; i++)
		if (transfer->keys[i] == key)
			return true;
	return false;
}

static void stop_users(struct ofi_ia *ia, uint32_t key,
		       void (*stop)(struct ofi_link *, enum dapl_cm_event))
{
	dapl_list_for_each(item, &ia->links) {
		struct ofi_link *link = container_of(item, struct ofi_link, link);

		if (uses(&link->rx, key) || uses(&link->tx, key))
			stop(link, DAPL_CM_BROKEN);
	}
}

/* A body that is under way cannot be called back, so its connection breaks, as on hardware. */
void ofi_revoked(struct dapl_ia *core, uint32_t key)
{
	struct ofi_ia *ia = ofi_ia(core);
	_Atomic(uint32_t) *pins = pins_of(ia, key);
	bool entered = false;

	if (likely(!*pins))
		return;
	/* From a malloc hook, under libfabric, which cannot be called again. */
	if (pthread_equal(ia->owner, pthread_self())) {
		stop_users(ia, key, ofi_link_end);
		return;
	}

	/* The lock's holder may be stuck in such a hook, so stop waiting once the pin is gone. */
	ia->waiters++;
	for (unsigned rounds = 0; *pins && !entered; dapl_backoff(&rounds))
		entered = ofi_try_enter(ia);
	ia->waiters--;
	if (!entered)
		return;
	ofi_settle(ia);
	stop_users(ia, key, ofi_link_close);
	ofi_leave(ia);
}
