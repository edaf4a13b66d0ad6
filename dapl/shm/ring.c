/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/ring.h"

#include <sys/mman.h>

enum {
	UNTRIMMED = 4096, /* how much of a bulk ring may stay resident on an idle link */
	BURST = 1 << 20,
};

static void collect(struct shm_link *link, struct shm_response *response)
{
	struct dapl_wqe *wqe = response->wqe;

	if (!soft_scatter(&link->endpoint->soft.access, wqe, response->offset, response->data,
			  response->length)) {
		wqe->xport[SHM_WQE_STATUS] = DAT_DTO_ERR_LOCAL_PROTECTION;
		link->out.halted = true;
	}
	response->wqe = NULL;
	link->out.responses_due--;
}

void shm_ring_refresh(struct shm_link *link)
{
	struct shm_outbound *out = &link->out;
	uint64_t consumed = atomic_load(&link->theirs->consumed);
	uint32_t slots = (uint32_t)consumed - (uint32_t)out->tail;
	uint32_t bytes = (uint32_t)(consumed >> 32) - out->bulk_tail;

	dapl_assert_locked(&link->send_lock);
	if (slots > out->head - out->tail || bytes > out->bulk_head - out->bulk_tail) {
		shm_link_break(link);
		return;
	}
	for (uint32_t i = 0; out->responses_due && i < slots; i++) {
		struct shm_response *response = &link->responses[(out->tail + i) % SHM_SLOTS];

		if (response->wqe)
			collect(link, response);
	}
	out->tail += slots;
	out->bulk_tail += bytes;
}

/*
 * A store must first take its line from the reader's cache, and the next lock waits for that. So a
 * stream takes the lines of a whole run at once, and the waits overlap. It does so with real
 * stores, because prefetches did not overlap when measured on an AMD EPYC.
 */
static void begin_run(struct shm_link *link)
{
	struct shm_outbound *out = &link->out;
	uint32_t arrivals = atomic_load_explicit(&link->in.arrivals, memory_order_relaxed);

	out->streaming = arrivals == out->arrivals;
	out->arrivals = arrivals;
	out->run_end = DAPL_MIN(out->head + SHM_RUN, out->tail + SHM_SLOTS);
	for (uint64_t position = out->head; out->streaming && position < out->run_end; position++)
		atomic_store_explicit(&shm_ring_slot(link, position)->outcome, SHM_OPEN,
				      memory_order_relaxed);
}

static bool is_half_full(const struct shm_link *link, uint32_t end)
{
	const struct shm_outbound *out = &link->out;

	return out->head - out->tail >= SHM_SLOTS / 2 || end - out->bulk_tail > link->bulk_size / 2;
}

/*
 * A ring can be found full only after a fragment has left it more than half full, and that fragment
 * asks for an acknowledgement. Slots are counted once in a run, which is often enough for that.
 */
__attribute__((noinline)) int shm_ring_make_room(struct shm_link *link, uint32_t end)
{
	struct shm_outbound *out = &link->out;

	if (is_half_full(link, end))
		shm_ring_refresh(link);
	if (out->head - out->tail >= SHM_SLOTS || end - out->bulk_tail > link->bulk_size)
		return -1;
	if (!shm_ring_has_slot(out))
		begin_run(link);
	return is_half_full(link, end) ? SHM_ACK_REQUEST : 0;
}

unsigned char *shm_ring_reserve_slowly(struct shm_link *link, struct shm_header *header)
{
	struct shm_outbound *out = &link->out;
	uint32_t size = link->bulk_size;
	uint32_t length = header->length > SHM_SLOT_DATA ? header->length : 0;
	uint32_t start = shm_bulk_start(out->bulk_head, length, size);
	uint32_t end = shm_bulk_end(start, length);
	int flags = out->bulk_head - out->burst_start < BURST ? shm_ring_make_room(link, end) : -1;

	if (flags < 0)
		return NULL;
	/* The acknowledgement of a burst's last fragment is what brings us back for the next. */
	header->flags |= end - out->burst_start < BURST ? flags : SHM_ACK_REQUEST;
	if (!length)
		return shm_ring_slot(link, out->head)->data;

	out->bulk_head = end;
	if (unlikely(!out->trim_due && end + length - out->bulk_trimmed > UNTRIMMED)) {
		out->trim_due = true;
		shm_link_maintain_soon(link);
	}
	return out->bulk + (start & (size - 1));
}

void shm_ring_prepare(struct shm_link *link, uint32_t length)
{
	const struct shm_outbound *out = &link->out;
	uint32_t start = shm_bulk_start(out->bulk_head, length, link->bulk_size);
	volatile unsigned char *data = out->bulk + (start & (link->bulk_size - 1));

	if (!out->streaming && start + length - out->bulk_tail <= link->bulk_size)
		for (uint32_t offset = 0; offset < length; offset += SHM_LINE)
			data[offset] = 0;
}

bool shm_ring_trim(struct shm_link *link)
{
	struct shm_outbound *out = &link->out;

	if (!out->trim_due)
		return false;
	if (out->bulk_seen != out->bulk_head) {
		out->bulk_seen = out->bulk_head;
		return true;
	}
	out->trim_due = false;
	shm_ring_refresh(link);
	if (out->tail == out->head) {
		shm_madvise(out->bulk, link->bulk_size, MADV_REMOVE);
		out->bulk_trimmed = out->bulk_head;
	}
	return false;
}
