/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/ring.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* How much of a bulk ring may stay resident on an idle link. */
#define UNTRIMMED 4096

atomic_uint shm_orderings;

void shm_board_ring(struct shm_board *board, uint32_t bell)
{
	atomic_fetch_or(&board->bells[bell / 64], UINT64_C(1) << bell % 64);
	atomic_fetch_or(&board->rung, UINT64_C(1) << bell / 64);
}

void shm_peer_wake(struct shm_peer *peer, uint32_t arming)
{
	/* In this order, so that being killed between the two does not silence other writers. */
	dapl_eventfd_set(peer->wake_fd);
	atomic_compare_exchange_strong(&peer->board->armed, &arming, 0);
}

static void collect(struct shm_link *link, struct shm_answer *answer)
{
	struct dapl_wqe *wqe = answer->wqe;

	if (!soft_scatter(&link->endpoint->soft.access, wqe, answer->offset, answer->data,
			  answer->length)) {
		wqe->xport[SHM_WORK_STATUS] = DAT_DTO_ERR_LOCAL_PROTECTION;
		link->out.halted = true;
	}
	answer->wqe = NULL;
	link->out.answers_due--;
}

void shm_ring_refresh(struct shm_link *link)
{
	struct shm_outbound *out = &link->out;
	uint64_t consumed = atomic_load(&link->theirs->consumed);
	uint32_t slots = (uint32_t)consumed - (uint32_t)out->tail;
	uint32_t bytes = (uint32_t)(consumed >> 32) - out->bulk_tail;

	shm_note_ordering();
	if (slots > out->head - out->tail || bytes > out->bulk_head - out->bulk_tail) {
		shm_link_break(link);
		return;
	}
	for (uint32_t i = 0; out->answers_due && i < slots; i++) {
		struct shm_answer *answer = &link->answers[(out->tail + i) % SHM_SLOTS];

		if (answer->wqe)
			collect(link, answer);
	}
	out->tail += slots;
	out->bulk_tail += bytes;
}

/*
 * A store must first take its line from the reader's cache. In a stream, a run of slots is taken
 * at once, so that the waits overlap; a prefetch will not do that for a line that is already
 * shared. In a dialogue it would only make the reader miss when it looks for more.
 */
static void take_run(struct shm_link *link)
{
	struct shm_outbound *out = &link->out;
	uint32_t heard = atomic_load_explicit(&link->in.progress, memory_order_relaxed);

	out->streaming = heard == out->heard;
	out->heard = heard;
	if (out->streaming && out->head - out->tail <= SHM_SLOTS - 2 * SHM_RUN)
		for (unsigned i = SHM_RUN; i < 2 * SHM_RUN; i++)
			atomic_store_explicit(&shm_ring_slot(link, out->head + i)->fate, SHM_OPEN,
					      memory_order_relaxed);
}

/*
 * A ring can only be found full after a fragment that left it more than half full, and that one
 * asks to be told of. Slots are counted once a run, which is often enough for that.
 */
__attribute__((noinline)) int shm_ring_make_room(struct shm_link *link, uint32_t end)
{
	struct shm_outbound *out = &link->out;
	uint32_t size = link->bulk_size;

	if (out->head - out->tail >= SHM_SLOTS / 2 || end - out->bulk_tail > size / 2)
		shm_ring_refresh(link);
	if (out->head - out->tail >= SHM_SLOTS || end - out->bulk_tail > size)
		return -1;
	if (!(out->head % SHM_RUN))
		take_run(link);
	return out->head - out->tail >= SHM_SLOTS / 2 || end - out->bulk_tail > size / 2 ? SHM_WAKE
											 : 0;
}

unsigned char *shm_ring_reserve_slowly(struct shm_link *link, struct shm_header *header)
{
	struct shm_outbound *out = &link->out;
	uint32_t size = link->bulk_size;
	uint32_t length = header->length > SHM_SLOT_DATA ? header->length : 0;
	uint32_t start = shm_bulk_start(out->bulk_head, length, size);
	uint32_t end = shm_bulk_end(start, length);
	int flags = shm_ring_make_room(link, end);

	if (flags < 0)
		return NULL;
	header->flags |= flags;
	if (!length)
		return shm_ring_slot(link, out->head)->data;

	out->bulk_head = end;
	if (unlikely(!out->trim_due && end + length - out->bulk_trimmed > UNTRIMMED)) {
		out->trim_due = true;
		shm_link_remind(link);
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
		/* Not through the C library, where a memory hook could call back into us. */
		syscall(SYS_madvise, out->bulk, (size_t)link->bulk_size, MADV_REMOVE);
		out->bulk_trimmed = out->bulk_head;
	}
	return false;
}
