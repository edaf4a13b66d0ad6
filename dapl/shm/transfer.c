/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Cross-memory attach is slower than memory, so a large copy is split between the two processes.
 * Its owner takes chunks from the front, and a peer that happens to poll takes them from the back.
 */
#include "shm/transfer.h"

#include "shm/access.h"
#include "shm/doorbell.h"

enum {
	SMALLEST_CHUNK = 16384,
	CHUNKS = 8,
	SMALLEST_SPLIT = 2 * SMALLEST_CHUNK,
	WORTH_WAKING = 1 << 19, /* a copy that takes several times as long as waking the peer */
};

#define HELPER_WAIT (50 * DAPL_US)

/* The rights that a transfer needs to the memory of the side that does not own it. */
static uint32_t helper_rights(enum shm_transfer_kind kind, bool outward)
{
	if (kind == SHM_FETCH)
		return DAT_MEM_PRIV_LOCAL_READ_FLAG;
	return outward ? DAT_MEM_PRIV_REMOTE_WRITE_FLAG : DAT_MEM_PRIV_REMOTE_READ_FLAG;
}

void shm_transfer_start(struct shm_link *link, enum shm_transfer_kind kind,
			const struct shm_copy *copy, uint32_t length)
{
	struct shm_transfer *transfer = &link->transfers[kind];

	transfer->copy = *copy;
	transfer->copy.zone = link->peer_id.zone;
	transfer->copy.remote_rights = helper_rights(kind, copy->outward);
	atomic_store_explicit(&transfer->total, length, memory_order_relaxed);
	transfer->length = length;
	transfer->offset = 0;
	transfer->unaided = false;
	transfer->chunks = 0;
	link->transfers_started++;
	atomic_store_explicit(&transfer->state, SHM_RUNNING, memory_order_release);
}

enum shm_copy_state shm_transfer_collect(struct shm_link *link, enum shm_transfer_kind kind)
{
	enum shm_copy_state state = atomic_load(&link->transfers[kind].state);

	if (state < SHM_COPIED)
		return SHM_RUNNING;
	atomic_store_explicit(&link->transfers[kind].state, SHM_IDLE, memory_order_relaxed);
	link->transfers_started--;
	return state;
}

static bool helper_is_done(const struct shm_link *link, enum shm_transfer_kind kind)
{
	return link->ours->copies[kind].helped >= link->transfers[kind].helper_chunks;
}

bool shm_transfer_is_ready(const struct shm_link *link, enum shm_transfer_kind kind)
{
	enum shm_copy_state state = atomic_load(&link->transfers[kind].state);

	return state == SHM_RUNNING || (state == SHM_AWAITING_HELPER && helper_is_done(link, kind));
}

static uint32_t chunk_size(uint32_t length)
{
	uint32_t size = (length / CHUNKS + SMALLEST_CHUNK - 1) & ~(SMALLEST_CHUNK - 1U);

	return DAPL_MIN(size, SHM_STEP);
}

/* Invites the peer to help with the first `length` bytes of the current segment. */
static void open_split(struct shm_link *link, enum shm_transfer_kind kind, uint32_t length)
{
	struct shm_transfer *transfer = &link->transfers[kind];
	struct shm_split_copy *split = &link->ours->copies[kind];
	const struct shm_copy *copy = &transfer->copy;
	uint32_t size = chunk_size(length);

	split->owner_address = copy->iov->virtual_address;
	split->owner_key = copy->iov->lmr_context;
	split->owner_zone = copy->access->by.zone;
	split->helper_address = copy->address;
	split->helper_key = copy->key;
	atomic_store_explicit(&split->length, length, memory_order_relaxed);
	split->chunk_size = size;
	split->outward = copy->outward;
	atomic_store_explicit(&split->helped, 0, memory_order_relaxed);
	atomic_store_explicit(&split->failed, 0, memory_order_relaxed);
	atomic_store_explicit(&split->awaited, 0, memory_order_relaxed);
	transfer->split_length = length;
	transfer->chunks = (length + size - 1) / size;
	transfer->claimed = 0;
	transfer->result = SHM_COPIED;
	atomic_store(&link->ours->chunks[kind], transfer->chunks << 16);
	shm_doorbell_ring_peer(link);
	if (length >= WORTH_WAKING)
		shm_doorbell_wake_peer(link);
}

/*
 * Claims half of the chunks that are left, since each system call costs, and copies them. After a
 * failure they are still claimed, but not copied. Returns how many bytes, or 0 if none was left.
 */
static uint32_t copy_own_chunks(struct shm_link *link, enum shm_transfer_kind kind)
{
	struct shm_transfer *transfer = &link->transfers[kind];
	_Atomic(uint32_t) *chunks = &link->ours->chunks[kind];
	uint32_t size = chunk_size(transfer->split_length);
	uint32_t first = transfer->claimed;
	uint32_t end = atomic_load(chunks) >> 16;

	end = DAPL_MIN(end, transfer->chunks);
	if (end <= first)
		return 0;

	uint32_t count = DAPL_MIN((end - first + 1) / 2, SHM_STEP / size);

	/* This is not a compare-and-swap, which a faulty peer could defeat for ever. */
	end = atomic_fetch_add(chunks, count) >> 16;
	if (end <= first)
		return 0;
	transfer->claimed = DAPL_MIN(first + count, end);

	uint32_t length = DAPL_MIN(transfer->claimed * size, transfer->split_length) - first * size;

	if (transfer->result == SHM_COPIED)
		transfer->result =
			shm_access_copy(link, &transfer->copy, first * size, length, false);
	return length;
}

/* No chunk is left to claim. The helper's last one is usually about to end. */
static void wait_for_helper(struct shm_link *link, enum shm_transfer_kind kind)
{
	struct shm_transfer *transfer = &link->transfers[kind];

	atomic_store(&link->ours->chunks[kind], 0);
	transfer->helper_chunks = transfer->chunks - transfer->claimed;
	for (int64_t until = dapl_now() + DAPL_MIN(HELPER_WAIT, 2 * link->ia->spin);
	     !helper_is_done(link, kind) && dapl_now() < until;)
		dapl_cpu_relax();
}

static enum shm_copy_state close_split(struct shm_link *link, enum shm_transfer_kind kind)
{
	struct shm_transfer *transfer = &link->transfers[kind];

	/* Pairs with shm_transfer_help(): it sees this, or we see its last chunk. */
	if (!helper_is_done(link, kind))
		link->ours->copies[kind].awaited = true;
	if (!helper_is_done(link, kind))
		return SHM_AWAITING_HELPER;
	transfer->chunks = 0;
	transfer->unaided = link->ours->copies[kind].failed;
	transfer->offset = transfer->unaided ? 0 : transfer->split_length;
	return transfer->result == SHM_COPIED ? SHM_RUNNING : transfer->result;
}

/* Does the next thing that a running transfer needs, and adds what it copies to `*copied`. */
static enum shm_copy_state advance(struct shm_link *link, enum shm_transfer_kind kind,
				   uint32_t *copied)
{
	struct shm_transfer *transfer = &link->transfers[kind];
	struct shm_copy *copy = &transfer->copy;
	uint32_t size = DAPL_MIN(copy->iov->segment_length, transfer->length);
	uint32_t left = size - transfer->offset;
	/* A rendezvous brings its last bytes in the ring. */
	bool in_order = kind == SHM_RDMA && size == transfer->length;

	if (transfer->chunks) {
		uint32_t length = copy_own_chunks(link, kind);

		*copied += length;
		if (length)
			return SHM_RUNNING;
		wait_for_helper(link, kind);
		return close_split(link, kind);
	}
	if (!left) {
		copy->iov++;
		copy->address += size;
		transfer->length -= size;
		transfer->offset = 0;
		return transfer->length ? SHM_RUNNING : SHM_COPIED;
	}
	if (!transfer->offset && size >= SMALLEST_SPLIT && !transfer->unaided &&
	    !shm_access_is_mapped(link, copy, size / 2)) {
		open_split(link, kind, in_order ? size - SHM_LAST_BYTES : size);
		return SHM_RUNNING;
	}

	uint32_t length = DAPL_MIN(left, SHM_STEP);
	enum shm_copy_state result =
		shm_access_copy(link, copy, transfer->offset, length, in_order && length == left);

	transfer->offset += length;
	*copied += length;
	return result == SHM_COPIED ? SHM_RUNNING : result;
}

/* Whether all that is left is so little that it may as well be part of this step. */
static bool is_nearly_done(const struct shm_transfer *transfer)
{
	if (transfer->chunks)
		return transfer->claimed == transfer->chunks;
	return transfer->length - transfer->offset <= SHM_LAST_BYTES;
}

void shm_transfer_step(struct shm_link *link, enum shm_transfer_kind kind)
{
	struct shm_transfer *transfer = &link->transfers[kind];
	enum shm_copy_state state = SHM_RUNNING;
	uint32_t copied = 0;

	dapl_assert_locked(&link->copy_lock);
	if (!shm_transfer_is_ready(link, kind))
		return;
	/* The whole range is checked first, so that a refused access changes no byte. */
	if (transfer->state == SHM_AWAITING_HELPER)
		state = close_split(link, kind);
	else if (!transfer->chunks && !transfer->offset &&
		 !shm_access_is_possible(link, &transfer->copy, transfer->length))
		state = SHM_NOT_DIRECTLY;
	while (state == SHM_RUNNING && (copied < SHM_STEP || is_nearly_done(transfer)))
		state = advance(link, kind, &copied);
	atomic_store(&transfer->state, state);
}

static bool chunks_left(uint32_t chunks)
{
	return (chunks & 0xffff) < chunks >> 16;
}

bool shm_transfer_can_help(const struct shm_link *link, enum shm_transfer_kind kind)
{
	return chunks_left(atomic_load(&link->theirs->chunks[kind])) && link->endpoint &&
	       link->peer->attachable;
}

/* Returns how many bytes it has copied, or 0 for a failure. */
static uint32_t copy_peer_chunk(struct shm_link *link, enum shm_transfer_kind kind, uint32_t index)
{
	const volatile struct shm_split_copy *split = &link->theirs->copies[kind];
	uint32_t total = split->length;
	uint32_t size = split->chunk_size;
	uint64_t offset = (uint64_t)index * size;
	bool inward = split->outward;

	/* A fetch needs no remote rights, so it is allowed only while we await one. */
	if (offset >= total || size > SHM_STEP ||
	    (kind == SHM_FETCH && (inward || link->out.stage != SHM_AWAITING_FETCH)))
		return 0;

	uint32_t length = DAPL_MIN(size, total - offset);
	const DAT_LMR_TRIPLET segment = { split->helper_address + offset, length,
					  split->helper_key };
	const struct shm_copy copy = {
		.access = &link->endpoint->soft.access,
		.iov = &segment,
		.local_rights = helper_rights(kind, inward),
		.address = split->owner_address + offset,
		.key = split->owner_key,
		.zone = split->owner_zone,
		.remote_rights =
			inward ? DAT_MEM_PRIV_LOCAL_READ_FLAG : DAT_MEM_PRIV_LOCAL_WRITE_FLAG,
		.outward = !inward,
	};

	return shm_access_copy(link, &copy, 0, length, false) == SHM_COPIED ? length : 0;
}

void shm_transfer_help(struct shm_link *link, enum shm_transfer_kind kind)
{
	struct shm_split_copy *split = &link->theirs->copies[kind];
	_Atomic(uint32_t) *chunks = &link->theirs->chunks[kind];
	uint32_t copied = 0;
	bool helped = false;

	dapl_assert_locked(&link->copy_lock);
	for (int i = 0; i < 2 * CHUNKS && copied < SHM_STEP && shm_transfer_can_help(link, kind);
	     i++) {
		uint32_t left = atomic_load(chunks);

		if (!chunks_left(left) ||
		    !atomic_compare_exchange_strong(chunks, &left, left - (1U << 16)))
			continue;

		uint32_t length = copy_peer_chunk(link, kind, (left >> 16) - 1);

		if (!length)
			split->failed = true;
		split->helped++;
		copied += length;
		helped = true;
	}
	if (helped && split->awaited)
		shm_notify(link);
}
