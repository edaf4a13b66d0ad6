/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What two processes share. Any change here needs a new SHM_VERSION.
 *
 * Each adapter has one file, its board and its key table, that all of its peers map. Each link has
 * one file that holds two sides. All of it but our own key table can be written by a peer at any
 * moment, so a value is read once, and checked before it is used.
 */
#ifndef SHM_WIRE_H
#define SHM_WIRE_H

#include "common/provider.h"
#include "soft/soft.h"

#define SHM_VERSION 1
#define SHM_LINE 64
/* Words with different writers lie this far apart, as processors fetch lines in pairs. */
#define SHM_APART _Alignas(2 * SHM_LINE)
/* Parts that are mapped or released apart start at a multiple of the largest page size. */
#define SHM_PART 65536

#define SHM_SLOTS 128
#define SHM_SLOT_DATA 32
#define SHM_FRAGMENT 16384
#define SHM_MIN_BULK (4 * SHM_FRAGMENT)
#define SHM_MAX_BULK (16U << 20)
#define SHM_MAX_MESSAGE (1U << 30)
#define SHM_BELLS 4096

struct shm_board {
	/* Not 0 while the owner wants its eventfd written. Each request has a new value. */
	SHM_APART _Atomic(uint32_t) armed;
	/* Bit n says that bells[n] may have a bit set. */
	SHM_APART _Atomic(uint64_t) rung;
	_Atomic(uint64_t) bells[SHM_BELLS / 64];
	/* How many peers are copying to or from the owner's memory. */
	SHM_APART _Atomic(uint32_t) visitors;
};

#define SHM_ADAPTER_FILE_SIZE (SHM_PART + SOFT_KEY_TABLE_SIZE)

enum shm_kind {
	SHM_NOTHING,
	SHM_SEND,
	SHM_LOAN, /* a send that the receiver fetches from `key` and `address` */
	SHM_WRITE,
	SHM_WRITE_IMMEDIATE,
	SHM_IMMEDIATE, /* follows a write of `total` bytes that was made directly */
	SHM_READ,      /* the target fills the data */
	SHM_FETCH_ADD,
	SHM_COMPARE_SWAP,
	SHM_DATAGRAM, /* for the endpoint whose id is `key` */
	SHM_KINDS,
};

enum {
	SHM_WAKE = 0x01, /* the writer waits for this slot to be consumed */
	SHM_SOLICITED = 0x02,
	SHM_INVALIDATE = 0x04, /* of the key in `immediate` */
	SHM_OFFER = 0x08,      /* void unless the reader takes it before the writer withdraws it */
};

enum shm_fate {
	SHM_OPEN,
	SHM_TAKEN,
	SHM_WITHDRAWN,
	SHM_DECLINED, /* a loan that must be sent again, through the ring */
};

/* One fragment of a request. Its data is in the slot if it fits, and else next in the bulk ring. */
struct shm_header {
	uint64_t address;
	uint32_t key;
	uint32_t immediate;
	uint32_t total;
	uint16_t length;
	uint8_t kind;
	uint8_t flags;
};

struct shm_slot {
	_Atomic(uint32_t) lap; /* how often the slot has been filled; stored last */
	_Atomic(uint32_t) fate;
	struct shm_header header;
	unsigned char data[SHM_SLOT_DATA];
};

_Static_assert(sizeof(struct shm_slot) == SHM_LINE, "a small message is one cache line");

/* A side runs one of each at a time: its own RDMA, and the fetching of a loan. */
enum shm_job_id {
	SHM_JOB_RDMA,
	SHM_JOB_FETCH,
	SHM_JOBS,
};

/* A large copy between the two processes, of which the peer may take chunks. */
struct shm_job {
	uint64_t owner_address, helper_address;
	uint32_t owner_key, helper_key;
	uint32_t owner_zone; /* which for an SRQ need not be the endpoint's */
	uint32_t length, chunk;
	uint32_t outward;          /* from the owner to the helper */
	_Atomic(uint32_t) helped;  /* chunks that the helper is done with */
	_Atomic(uint32_t) spoiled; /* and whether any of them failed */
};

/* An iovec that the process whose memory it names can empty. */
struct shm_extent {
	_Atomic(uintptr_t) base;
	_Atomic(size_t) length;
};

/* What one end of a link tells the other. */
struct shm_side {
	/* Seldom written, so the peer can afford to read these at every post and poll. */
	SHM_APART _Atomic(uint32_t) cold; /* not polled: ring the bell */
	_Atomic(uint32_t) closed;
	_Atomic(uint32_t) fault; /* the status of the first request not consumed, if refused */
	_Atomic(uint32_t) chunks[SHM_JOBS]; /* those unclaimed: the first, and the end << 16 */

	/* Of the peer's ring: slots, and bulk bytes << 32. */
	SHM_APART _Atomic(uint64_t) consumed;
	/* Receives ever posted, and a size that none still unused falls below << 32. */
	SHM_APART _Atomic(uint64_t) credit;

	/* During a copy to or from the peer's memory: its key, and a serial number << 32. */
	SHM_APART _Atomic(uint64_t) visit;
	struct shm_extent extents[2];
	SHM_APART struct shm_job jobs[SHM_JOBS];

	SHM_APART struct shm_slot slots[SHM_SLOTS];
};

/* A link's file: the active side, the passive side, then from SHM_PART their bulk rings. */
_Static_assert(2 * sizeof(struct shm_side) <= SHM_PART, "the sides fit before the bulk rings");

enum shm_word {
	SHM_REQUEST = 1, /* with the adapter's file and eventfd */
	SHM_ACCEPT,      /* with those, and the link's file */
	SHM_REJECT,
	SHM_READY, /* this and the next are a single byte */
	SHM_NUDGE, /* asks the service thread to look at the link */
};

/* The first three words of a link's socket. */
struct shm_hello {
	uint8_t word;
	uint8_t version;
	uint8_t pointer_size;
	uint8_t datagram;
	uint32_t bell;
	uint64_t nonce, nonce_address; /* names the adapter, and tests cross-memory attach */
	int64_t patience;              /* for a receive to be posted, in nanoseconds */
	struct soft_accessor endpoint;
	uint32_t bulk_size;
	uint32_t size;
	unsigned char data[DAPL_MAX_PRIVATE_DATA];
};

static inline bool shm_hello_valid(const struct shm_hello *hello)
{
	return hello->version == SHM_VERSION && hello->pointer_size == sizeof(void *) &&
	       hello->size <= sizeof(hello->data) && hello->bell < SHM_BELLS &&
	       hello->patience >= 0 && hello->bulk_size >= SHM_MIN_BULK &&
	       hello->bulk_size <= SHM_MAX_BULK && !(hello->bulk_size & (hello->bulk_size - 1));
}

/*
 * Slots are used in a scrambled order. Otherwise the reader's processor would fetch ahead, and take
 * each line from the writer just before it is written.
 */
DAPL_INLINE struct shm_slot *shm_slot_at(struct shm_side *side, uint64_t position)
{
	return &side->slots[position * (2 * position + 1) % SHM_SLOTS];
}

/* The value of `lap` in a slot once it holds the fragment at this position. */
DAPL_INLINE uint32_t shm_lap(uint64_t position)
{
	return (uint32_t)(position / SHM_SLOTS) + 1;
}

/* Where a fragment's data starts in a bulk ring: at `head`, unless that would split it. */
DAPL_INLINE uint32_t shm_bulk_start(uint32_t head, uint32_t length, uint32_t size)
{
	uint32_t left = size - (head & (size - 1));

	return length <= left ? head : head + left;
}

DAPL_INLINE uint32_t shm_bulk_end(uint32_t start, uint32_t length)
{
	return start + ((length + SHM_LINE - 1) & ~(SHM_LINE - 1U));
}

#endif
