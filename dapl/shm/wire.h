/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What two processes share. Any change here needs a new SHM_VERSION.
 *
 * There are three kinds of file:
 *
 *   An adapter's  Its doorbells and then, from the next page, its key table. All peers map it.
 *   A link's      The active side, the passive side and then, from the next page, their bulk rings.
 *   A process's   Only with DAPL_SHM_MAP=1: a directory, and the pages that it exports.
 *
 * A peer can write any of this but our key table at any moment. So a value is read once, and is
 * checked before it is used.
 */
#ifndef SHM_WIRE_H
#define SHM_WIRE_H

#include "soft/keys.h"

#define SHM_VERSION 2
#define SHM_LINE 64
/* Words with different writers lie this far apart, because processors fetch lines in pairs. */
#define SHM_APART _Alignas(2 * SHM_LINE)

#define SHM_SLOTS 128
#define SHM_SLOT_DATA 32
#define SHM_MAX_FRAGMENT 32768
#define SHM_MIN_BULK 16384
#define SHM_MAX_BULK (16U << 20)
#define SHM_MAX_MESSAGE (1U << 30)
/* No direct access is longer than this, and a thread copies about this much at one go. */
#define SHM_STEP (1U << 20)
/* Programs spin on the end of a buffer, so this many bytes are always stored last. */
#define SHM_LAST_BYTES 8

/* Each link has one doorbell, a bit. If there are more links than this, they share. */
#define SHM_DOORBELLS 4096

struct shm_doorbells {
	/* Not 0 while the owner wants a datagram on its wake-up socket. Each request is a new
	 * value. */
	SHM_APART _Atomic(uint32_t) armed;
	/* Bit n says that words[n] may have a bit set. */
	SHM_APART _Atomic(uint64_t) summary;
	_Atomic(uint64_t) words[SHM_DOORBELLS / 64];
};

enum shm_opcode {
	SHM_NOP,
	SHM_SEND,
	/* A send that the receiver fetches from `key` and `address`. Its last bytes are in the
	 * slot. */
	SHM_RENDEZVOUS,
	SHM_WRITE,
	SHM_WRITE_IMMEDIATE,
	SHM_IMMEDIATE, /* follows a write of `total` bytes that was made directly */
	SHM_READ,      /* the target fills in the fragment's data */
	SHM_FETCH_ADD,
	SHM_COMPARE_SWAP,
	SHM_DATAGRAM, /* for the endpoint whose id is `key` */
};

enum {
	SHM_ACK_REQUEST = 0x01, /* the writer wants to be notified when this slot is consumed */
	SHM_SOLICITED = 0x02,
	SHM_INVALIDATE = 0x04, /* of the key in `immediate` */
	SHM_TENTATIVE = 0x08,  /* void unless the reader takes it before the writer withdraws it */
};

enum shm_outcome {
	SHM_OPEN,
	SHM_TAKEN,
	SHM_WITHDRAWN,
	SHM_DECLINED, /* a rendezvous that must be sent again, through the ring */
};

/* One fragment of a request. Its data is in the slot if it fits, and else next in the bulk ring. */
struct shm_header {
	union {
		uint64_t address;
		uint64_t credit; /* in a send: a copy of the writer's shm_side.credit */
	};
	uint32_t key;
	uint32_t immediate;
	uint32_t total;
	uint16_t length;
	uint8_t opcode;
	uint8_t flags;
};

struct shm_slot {
	_Atomic(uint32_t) lap;     /* how often the slot has been filled; stored last */
	_Atomic(uint32_t) outcome; /* of a tentative request or a rendezvous */
	struct shm_header header;
	unsigned char data[SHM_SLOT_DATA];
};

_Static_assert(sizeof(struct shm_slot) == SHM_LINE, "a small message is one cache line");

/* A side runs at most one direct transfer of each kind at a time. */
enum shm_transfer_kind {
	SHM_RDMA,  /* its own read or write */
	SHM_FETCH, /* the receiving of a rendezvous */
	SHM_TRANSFER_KINDS,
};

/* A large copy between the two processes. Its owner does it, and the peer may help with chunks. */
struct shm_split_copy {
	uint64_t owner_address, helper_address;
	uint32_t owner_key, helper_key;
	uint32_t owner_zone;      /* with an SRQ this need not be the endpoint's */
	_Atomic(uint32_t) length; /* the only one of these that is read before a chunk is claimed */
	uint32_t chunk_size;
	uint32_t outward;          /* the data goes from the owner to the helper */
	_Atomic(uint32_t) helped;  /* how many chunks the helper has finished with */
	_Atomic(uint32_t) failed;  /* and whether it failed to copy any of them */
	_Atomic(uint32_t) awaited; /* the owner has stopped spinning, and must be woken */
};

/* An iovec in the peer's memory. It is shared, so that the peer can empty it. */
struct shm_extent {
	_Atomic(uintptr_t) base;
	_Atomic(size_t) length;
};

/* In shm_side.access, above the key. A serial number takes the remaining bits. */
#define SHM_ACCESS_MAPPED (UINT64_C(1) << 32)
#define SHM_ACCESS_CANCELLED (UINT64_C(1) << 33)
#define SHM_ACCESS_SERIAL (UINT64_C(1) << 34)

/* What one end of a link tells the other. */
struct shm_side {
	/* These are seldom written, so the peer can afford to read them at every post and poll. */
	SHM_APART _Atomic(uint32_t) polled; /* if it is 0, news needs the doorbell */
	_Atomic(uint32_t) closed;           /* this end carries out no more requests */
	_Atomic(uint32_t) error;            /* the status of the first request that it refused */
	/* The unclaimed chunks of each split copy: the first, and the end << 16. */
	_Atomic(uint32_t) chunks[SHM_TRANSFER_KINDS];

	/* How much of the peer's ring has been read: slots, and bulk bytes << 32. */
	SHM_APART _Atomic(uint64_t) consumed;
	_Atomic(uint32_t) needs_receive; /* for diagnosis only */
	/* How many slots have been filled. The reader looks at this only during a stream. */
	SHM_APART _Atomic(uint64_t) written;
	/* Receives ever posted, and << 32 a size that all the unused ones have at least. */
	SHM_APART _Atomic(uint64_t) credit;

	/* Not 0 during a direct access to the peer's memory: see access.c. */
	SHM_APART _Atomic(uint64_t) access;
	struct shm_extent extents[2];
	_Atomic(int32_t) thread; /* that makes the access */
	SHM_APART struct shm_split_copy copies[SHM_TRANSFER_KINDS];

	SHM_APART struct shm_slot slots[SHM_SLOTS];
};

/*
 * The export file is sparse. Exports start at multiples of the stride, so that a program which
 * makes one of its mappings longer gets fresh pages and not those of another export.
 */
#define SHM_EXPORTS 1024
#define SHM_EXPORT_STRIDE (UINT64_C(1) << 38)
#define SHM_EXPORT_FILE_SIZE (UINT64_C(1) << 62)

struct shm_directory_entry {
	_Atomic(uint64_t) offset;     /* in the file; 0 while the entry is unused or changing */
	_Atomic(uint64_t) start, end; /* the owner's addresses */
};

struct shm_directory {
	_Atomic(uint32_t) count; /* no entry from here on is used */
	struct shm_directory_entry entries[SHM_EXPORTS];
};

/* The messages on a link's socket. Those that are not a shm_hello are a shm_preamble. */
enum shm_message {
	SHM_REQUEST = 1, /* with the adapter's file, and the export file if there is one */
	SHM_ACCEPT,      /* the same, with the link's file between them */
	SHM_REJECT,
	SHM_READY,
	SHM_WAKE_UP, /* asks the service thread to look at the link */
	SHM_BANNER,  /* a listener's first message, sent before it reads anything */
};

/* This is the same in every version, so that a mismatch can be named. */
struct shm_preamble {
	uint8_t message;
	uint8_t version;
	uint8_t pointer_size;
};

struct shm_hello {
	struct shm_preamble preamble;
	uint8_t datagram;
	uint32_t doorbell;
	/* The nonce names the adapter and its wake-up socket. Reading it tests cross-memory attach.
	 */
	uint64_t nonce, nonce_address;
	int64_t rnr_timeout; /* how long the sender's messages wait for a receive, in nanoseconds */
	struct soft_accessor endpoint;
	uint32_t has_srq;
	uint32_t key_count;
	uint32_t bulk_size;
	uint32_t size;
	unsigned char data[DAPL_MAX_PRIVATE_DATA];
};

static inline struct shm_preamble shm_preamble(enum shm_message message)
{
	return (struct shm_preamble){ message, SHM_VERSION, sizeof(void *) };
}

static inline bool shm_hello_valid(const struct shm_hello *hello)
{
	return hello->size <= sizeof(hello->data) && hello->doorbell < SHM_DOORBELLS &&
	       hello->rnr_timeout >= 0 && hello->key_count && hello->key_count <= SOFT_KEY_COUNT &&
	       hello->bulk_size >= SHM_MIN_BULK && hello->bulk_size <= SHM_MAX_BULK &&
	       !(hello->bulk_size & (hello->bulk_size - 1));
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

/* The largest fragment that a bulk ring of this size carries. */
static inline uint32_t shm_fragment_size(uint32_t bulk_size)
{
	return DAPL_MIN(bulk_size / 4, SHM_MAX_FRAGMENT);
}

/* Where a fragment's data starts in a bulk ring: at `head`, unless the ring's end would split it.
 */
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
