/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A visitor announces the key that it is about to use, then checks it. The memory's owner makes the
 * key invalid, then waits for those who have announced it.
 *
 * One core cannot copy as fast as two, so a large copy is a job: its owner takes chunks from the
 * front, and a peer that happens to poll takes them from the back.
 */
#include "shm/direct.h"

#include "shm/ring.h"
#include "shm/socket.h"

#include <errno.h>
#include <sys/uio.h>

enum {
	LAST_BYTES = 8,
	SMALLEST_CHUNK = 16384,
	LARGEST_CHUNK = 1 << 20,
	CHUNKS = 8,
	SMALLEST_JOB = 2 * SMALLEST_CHUNK,
	WORTH_WAKING = 1 << 19, /* a job that outlasts the peer's waking several times over */
};

#define HELPER_WAIT (50 * DAPL_US)
#define EVICTION_WAIT (250 * DAPL_MS)
#define PRESUMED_ALIVE (10 * DAPL_MS)

/* Where the stores of one system call become visible in the order of its iovecs. */
#if defined(__x86_64__) || defined(__i386__)
#define STORES_IN_ORDER true
#else
#define STORES_IN_ORDER false
#endif

_Static_assert(sizeof(struct shm_extent) == sizeof(struct iovec), "the kernel reads an iovec");

/* One contiguous copy, with our end of it checked already. */
struct copy {
	unsigned char *memory;
	uint64_t address;
	uint32_t key, rights, zone;
	bool outward;
};

bool shm_direct_probe(pid_t pid, uint64_t address, uint64_t nonce)
{
	uint64_t found = ~nonce;
	struct iovec local = { &found, sizeof(found) };
	struct iovec remote = { dapl_pointer(address), sizeof(found) };

	return process_vm_readv(pid, &local, 1, &remote, 1, 0) > 0 && found == nonce;
}

/* If this process was stopped for long, the peer's id may have passed to another. */
static bool still_there(struct shm_link *link)
{
	int64_t now = dapl_now();

	if (now - link->seen_alive < PRESUMED_ALIVE)
		return true;
	if (shm_socket_hung_up(link->socket))
		return false;
	link->seen_alive = now;
	return true;
}

static void set_extent(struct shm_extent *extent, uint64_t base, size_t length)
{
	atomic_store_explicit(&extent->base, base, memory_order_relaxed);
	atomic_store_explicit(&extent->length, length, memory_order_relaxed);
}

static uint64_t resolve_remote(const struct shm_link *link, const struct copy *copy,
			       uint32_t offset, uint32_t length)
{
	struct soft_accessor by = { copy->zone, link->peer_id.scope };

	if (atomic_load(&link->theirs->closed))
		return 0;
	return soft_key_resolve(link->peer->keys, SOFT_KEY_COUNT, copy->key, by,
				copy->address + offset, length, copy->rights);
}

static enum shm_direct_result call_kernel(struct shm_link *link, const struct iovec *local,
					  bool outward, int extents)
{
	const struct iovec *remote = (const struct iovec *)link->ours->extents;
	ssize_t copied = outward ? process_vm_writev(link->peer->pid, local, 1, remote, extents, 0)
				 : process_vm_readv(link->peer->pid, local, 1, remote, extents, 0);

	if (copied == (ssize_t)local->iov_len)
		return SHM_COPIED;
	if (copied > 0 || (copied < 0 && errno == EFAULT))
		return SHM_BAD_MEMORY;
	if (copied < 0 && errno != ENOMEM)
		link->peer->reachable = false;
	return SHM_NOT_DIRECTLY;
}

/* Copies `length` bytes from `offset`, with the final `last` of them in an iovec of their own. */
static enum shm_direct_result visit(struct shm_link *link, const struct copy *copy, uint32_t offset,
				    uint32_t length, uint32_t last)
{
	struct shm_side *ours = link->ours;
	struct iovec local = { copy->memory + offset, length };
	uint64_t start = resolve_remote(link, copy, offset, length);
	enum shm_direct_result result = SHM_NOT_DIRECTLY;

	if (!start || !still_there(link))
		return result;

	/* The extents come before the announcement, so that an eviction has the last word. */
	set_extent(&ours->extents[0], start, length - last);
	set_extent(&ours->extents[1], start + length - last, last);
	link->peer->board->visitors++;
	atomic_store(&ours->visit, (uint64_t)++link->visits << 32 | copy->key);
	if (resolve_remote(link, copy, offset, length) == start)
		result = call_kernel(link, &local, copy->outward, last ? 2 : 1);
	atomic_store(&ours->visit, 0);
	link->peer->board->visitors--;
	return result;
}

static enum shm_direct_result copy_alone(struct shm_link *link, const struct copy *copy,
					 uint32_t length)
{
	if (length <= LAST_BYTES)
		return visit(link, copy, 0, length, 0);
	if (STORES_IN_ORDER)
		return visit(link, copy, 0, length, LAST_BYTES);

	enum shm_direct_result result = visit(link, copy, 0, length - LAST_BYTES, 0);

	return result == SHM_COPIED ? visit(link, copy, length - LAST_BYTES, LAST_BYTES, 0)
				    : result;
}

static uint32_t chunk_size(uint32_t length)
{
	uint32_t size = (length / CHUNKS + SMALLEST_CHUNK - 1) & ~(SMALLEST_CHUNK - 1U);

	return DAPL_MIN(size, LARGEST_CHUNK);
}

static void open_job(struct shm_link *link, const struct shm_direct *direct,
		     struct shm_transfer *transfer, uint32_t length)
{
	struct shm_job *job = &link->ours->jobs[direct->job];
	const DAT_LMR_TRIPLET *segment = &direct->iov[transfer->segment];
	uint32_t chunk = chunk_size(length);

	job->owner_address = segment->virtual_address;
	job->owner_key = segment->lmr_context;
	job->owner_zone = direct->access->by.zone;
	job->helper_address = direct->address + transfer->offset;
	job->helper_key = direct->key;
	job->length = length;
	job->chunk = chunk;
	job->outward = direct->outward;
	atomic_store_explicit(&job->helped, 0, memory_order_relaxed);
	atomic_store_explicit(&job->spoiled, 0, memory_order_relaxed);
	transfer->chunks = (length + chunk - 1) / chunk;
	transfer->claimed = 0;
	shm_note_ordering();
	atomic_store(&link->ours->chunks[direct->job], transfer->chunks << 16);
	if (length >= WORTH_WAKING)
		shm_notify(link);
	else
		shm_ring_bell(link);
}

/* Takes chunks until none is left. After a failure they are taken all the same, but not copied. */
static void work_on_job(struct shm_link *link, enum shm_job_id id, const struct copy *copy,
			struct shm_transfer *transfer, uint32_t length)
{
	_Atomic(uint32_t) *chunks = &link->ours->chunks[id];
	uint32_t chunk = chunk_size(length);

	/* Half of those left at a time, since each call costs; the helper can still even things
	 * out. */
	for (;;) {
		uint32_t first = transfer->claimed;
		uint32_t left = atomic_load(chunks);
		uint32_t end = DAPL_MIN(transfer->chunks, left >> 16);

		if (end <= first)
			break;

		uint32_t count = DAPL_MIN((end - first + 1) / 2, LARGEST_CHUNK / chunk);

		/* Not compare-and-swap, which a broken peer could defeat for ever. */
		left = atomic_fetch_add(chunks, count);
		if (left >> 16 <= first)
			break;
		transfer->claimed = DAPL_MIN(first + count, left >> 16);
		if (transfer->result == SHM_COPIED)
			transfer->result = visit(
				link, copy, first * chunk,
				DAPL_MIN(transfer->claimed * chunk, length) - first * chunk, 0);
	}
	atomic_store(chunks, 0);
}

static bool helper_done(const struct shm_job *job, const struct shm_transfer *transfer)
{
	return atomic_load(&job->helped) >= transfer->chunks - transfer->claimed;
}

static enum shm_direct_result copy_together(struct shm_link *link, const struct shm_direct *direct,
					    const struct copy *copy, struct shm_transfer *transfer,
					    uint32_t length)
{
	const struct shm_job *job = &link->ours->jobs[direct->job];
	uint32_t body = length - LAST_BYTES;

	if (!transfer->chunks) {
		open_job(link, direct, transfer, body);
		work_on_job(link, direct->job, copy, transfer, body);
		for (int64_t until = dapl_now() + HELPER_WAIT;
		     !helper_done(job, transfer) && dapl_now() < until;)
			dapl_cpu_relax();
	}
	if (!helper_done(job, transfer))
		return SHM_COPYING;
	shm_note_ordering();
	transfer->chunks = 0;
	if (transfer->result != SHM_COPIED)
		return transfer->result;
	if (!copy->memory)
		return SHM_BAD_SEGMENT;
	return job->spoiled ? copy_alone(link, copy, length)
			    : visit(link, copy, body, LAST_BYTES, 0);
}

static uint32_t helper_rights(enum shm_job_id id, bool outward)
{
	if (id == SHM_JOB_FETCH)
		return DAT_MEM_PRIV_LOCAL_READ_FLAG;
	return outward ? DAT_MEM_PRIV_REMOTE_WRITE_FLAG : DAT_MEM_PRIV_REMOTE_READ_FLAG;
}

enum shm_direct_result shm_direct_copy(struct shm_link *link, const struct shm_direct *direct,
				       struct shm_transfer *transfer)
{
	struct copy copy = {
		.address = direct->address,
		.key = direct->key,
		.zone = link->peer_id.zone,
		.rights = helper_rights(direct->job, direct->outward),
		.outward = direct->outward,
	};

	/* The whole range first, so that a refused access changes no byte. */
	if (!transfer->chunks &&
	    (!link->peer->reachable || !resolve_remote(link, &copy, 0, direct->length)))
		return SHM_NOT_DIRECTLY;

	for (; transfer->offset < direct->length; transfer->segment++) {
		const DAT_LMR_TRIPLET *segment = &direct->iov[transfer->segment];
		uint32_t length =
			DAPL_MIN(segment->segment_length, direct->length - transfer->offset);

		if (!length)
			continue;
		copy.address = direct->address + transfer->offset;
		copy.memory = soft_segment(direct->access, segment, direct->local_rights);
		if (!copy.memory && !transfer->chunks)
			return SHM_BAD_SEGMENT;

		enum shm_direct_result result =
			length < SMALLEST_JOB
				? copy_alone(link, &copy, length)
				: copy_together(link, direct, &copy, transfer, length);

		if (result != SHM_COPIED)
			return result;
		transfer->offset += length;
	}
	return SHM_COPIED;
}

static bool help_with_chunk(struct shm_link *link, enum shm_job_id id, uint32_t index)
{
	const volatile struct shm_job *job = &link->theirs->jobs[id];
	uint32_t total = job->length;
	uint32_t chunk = job->chunk;
	uint64_t offset = (uint64_t)index * chunk;
	bool inward = job->outward;

	/* A fetch is only ever of the loan that we have made. */
	if (offset >= total || chunk > LARGEST_CHUNK ||
	    (id == SHM_JOB_FETCH && (inward || link->out.route != SHM_BY_LOAN)))
		return false;

	uint32_t length = DAPL_MIN(chunk, total - offset);
	DAT_LMR_TRIPLET segment = { job->helper_address + offset, length, job->helper_key };
	struct copy copy = {
		.memory = soft_segment(&link->endpoint->soft.access, &segment,
				       helper_rights(id, inward)),
		.address = job->owner_address + offset,
		.key = job->owner_key,
		.zone = job->owner_zone,
		.rights = inward ? DAT_MEM_PRIV_LOCAL_READ_FLAG : DAT_MEM_PRIV_LOCAL_WRITE_FLAG,
		.outward = !inward,
	};

	return copy.memory && visit(link, &copy, 0, length, 0) == SHM_COPIED;
}

static bool help_with_job(struct shm_link *link, enum shm_job_id id)
{
	struct shm_job *job = &link->theirs->jobs[id];
	_Atomic(uint32_t) *chunks = &link->theirs->chunks[id];
	bool helped = false;

	/* Bounded, so that a stream of jobs does not keep this thread from its other links. */
	for (int i = 0; i < 8 * CHUNKS; i++) {
		uint32_t left = atomic_load(chunks);

		if (!shm_chunks_left(left))
			break;
		if (!atomic_compare_exchange_strong(chunks, &left, left - (1U << 16)))
			continue;

		shm_note_ordering();

		bool copied = help_with_chunk(link, id, (left >> 16) - 1);

		if (!copied)
			job->spoiled = 1;
		shm_note_ordering();
		job->helped++;
		helped = true;
		if (!copied)
			break;
	}
	return helped;
}

bool shm_direct_help(struct shm_link *link)
{
	/* A thread that holds the lock is likely to be copying already. */
	if (!link->endpoint || !link->peer->reachable || !dapl_trylock(&link->lock))
		return false;

	bool one_sided = help_with_job(link, SHM_JOB_RDMA);
	bool helped = help_with_job(link, SHM_JOB_FETCH) || one_sided;

	dapl_unlock(&link->lock);
	shm_adapter(link->ia)->one_sided |= one_sided;
	if (helped)
		shm_notify(link);
	return helped;
}

static bool visit_ends(struct shm_link *link, uint64_t visit)
{
	int64_t deadline = dapl_now() + EVICTION_WAIT;

	for (unsigned rounds = 0; atomic_load(&link->theirs->visit) == visit && !link->hung_up;
	     dapl_backoff(&rounds))
		if (dapl_now() > deadline)
			return false;
	return true;
}

void shm_direct_evict(struct shm_link *link, uint32_t key)
{
	uint64_t visit = atomic_load(&link->theirs->visit);

	if (!visit || (key && (uint32_t)visit != key) || visit_ends(link, visit))
		return;
	/*
	 * The peer is stopped, and we must not be. If it has yet to enter the kernel it will now
	 * copy nothing; if it is in there, it cannot stop until the chunk is done.
	 */
	link->theirs->extents[0].length = 0;
	link->theirs->extents[1].length = 0;
	visit_ends(link, visit);
}

void shm_direct_revoked(struct dapl_ia *ia, uint32_t key)
{
	struct shm_adapter *adapter = shm_adapter(ia);

	/* Taking the lock outwaits our own threads' accesses for peers. */
	dapl_lock(&adapter->lock);
	if (atomic_load(&adapter->board->visitors))
		dapl_list_for_each(entry, &adapter->mapped)
			shm_direct_evict(container_of(entry, struct shm_link, mapped_entry), key);
	dapl_unlock(&adapter->lock);
}
