/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Plays a peer that writes what it likes to a link. The input is a byte of choices, the words and
 * split copies of the peer's side, then slots. Keys and addresses are too sparse to guess, so a key
 * of 1 or 2 stands for a region's, and its address is then an offset.
 */
#include "common/conn/conn.h"
#include "conformance/fixture.h"
#include "shm/doorbell.h"

#include <signal.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
	DATAGRAMS = 1,
	WITH_REQUESTS = 2,
	WITH_WORDS = 4,
};

struct words {
	uint32_t error, chunks[SHM_TRANSFER_KINDS], padding;
	uint64_t consumed, credit;
	struct shm_split_copy copies[SHM_TRANSFER_KINDS];
};

static struct side target, peer;
static struct buffer *readable;

/* Early, since libFuzzer follows only the libraries that are loaded when it starts. */
static __attribute__((constructor)) void open_sides(void)
{
	ia_name = "ofa-v2-shm";
	side_open(&target);
	side_open(&peer);
	readable = make_buffer(&target, BUFFER_SIZE, DAT_MEM_PRIV_READ_FLAG);
}

static void take(void *to, size_t length, const uint8_t **data, size_t *size)
{
	size_t part = DAPL_MIN(length, *size);

	memset(to, 0, length);
	memcpy(to, *data, part);
	*data += part;
	*size -= part;
}

static void translate(uint32_t *key, uint64_t *address, const struct buffer *first)
{
	const struct buffer *buffer = *key == 1 ? first : *key == 2 ? readable : NULL;

	if (buffer) {
		*key = buffer->remote_key;
		*address += (uintptr_t)buffer->bytes;
	}
}

static void write_words(struct shm_side *side, struct words *words)
{
	side->error = words->error;
	side->consumed = words->consumed;
	side->credit = words->credit;
	for (int i = 0; i < SHM_TRANSFER_KINDS; i++) {
		translate(&words->copies[i].helper_key, &words->copies[i].helper_address,
			  target.buffer);
		translate(&words->copies[i].owner_key, &words->copies[i].owner_address,
			  peer.buffer);
		words->copies[i].owner_zone += shm_endpoint(peer.ep)->soft.access.by.zone;
		memcpy(&side->copies[i], &words->copies[i], sizeof(side->copies[i]));
		side->chunks[i] = words->chunks[i];
	}
}

static void write_slots(struct shm_side *side, const uint8_t *data, size_t size)
{
	for (int i = 0; i < SHM_SLOTS && size; i++) {
		struct shm_slot slot;
		struct shm_header *header = &slot.header;

		take(&slot, sizeof(slot), &data, &size);
		if (header->opcode == SHM_DATAGRAM && header->key == 1)
			header->key = shm_endpoint(target.ep)->soft.access.by.scope;
		else
			translate(&header->key, &header->address,
				  header->opcode == SHM_RENDEZVOUS ? peer.buffer : target.buffer);
		memcpy(shm_slot_at(side, i), &slot, sizeof(slot));
	}
}

static void connect_sides(uint8_t choices)
{
	sigset_t alarm;

	/* libFuzzer's clock would interrupt the waits. */
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	pthread_sigmask(SIG_BLOCK, &alarm, NULL);
	(choices & DATAGRAMS ? connect_datagram_pair : connect_pair)(&target, &peer);
	pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
}

static void post_work(uint8_t choices)
{
	DAT_LMR_TRIPLET pieces[] = { local_at(target.buffer, 0, 20), local_at(target.buffer, 20, 0),
				     local_at(target.buffer, BUFFER_SIZE - 100, 100) };

	OK(post(&target, DAT_DTO_RECEIVE, 0, BUFFER_SIZE, 0));
	OK(dat_ep_post_recv(target.ep, COUNT_OF(pieces), pieces, cookie_of(0), 0));
	OK(post(&target, DAT_DTO_RECEIVE, 0, 0, 0));
	/* The peer has no receive, so these stay in the ring. */
	if (choices & WITH_REQUESTS && !(choices & DATAGRAMS)) {
		OK(post(&target, DAT_DTO_SEND, 0, 100, 0));
		OK(post(&target, DAT_DTO_RDMA_READ, 0, 100, 0));
		OK(post(&target, DAT_IB_DTO_FETCH_ADD, 0, 8, 0));
		OK(post(&target, DAT_DTO_SEND, 0, BUFFER_SIZE, 0));
	}
}

static void free_endpoint(struct side *side)
{
	OK(dat_ep_free(side->ep));
	side->ep = NULL;
	drain(side->recv_evd);
	drain(side->request_evd);
	drain(side->connect_evd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t choices;
	struct words words;

	take(&choices, sizeof(choices), &data, &size);
	connect_sides(choices);
	post_work(choices);

	struct dapl_ia *ia = ((struct dapl_ep *)target.ep)->obj.ia;
	struct shm_adapter *adapter = shm_adapter(ia);

	dapl_ia_lock(ia);
	struct shm_link *link = container_of(adapter->links.prev, struct shm_link, entry);
	dapl_lock(&adapter->lock);
	if (choices & WITH_WORDS) {
		take(&words, sizeof(words), &data, &size);
		write_words(link->theirs, &words);
	}
	write_slots(link->theirs, data, size);
	shm_doorbell_ring(adapter->doorbells, link->doorbell);
	dapl_unlock(&adapter->lock);
	dapl_ia_unlock(ia);

	drain(target.recv_evd);
	free_endpoint(&target);
	free_endpoint(&peer);
	REQUIRE(is_zero(readable->bytes, readable->size));
	memset(target.buffer->bytes, 1, BUFFER_SIZE);
	memset(peer.buffer->bytes, 1, BUFFER_SIZE);
	return 0;
}
