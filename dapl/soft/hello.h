/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The messages of a handshake. Integers are little-endian.
 *
 *   caller                      listener
 *   HELLO      nonce      ->                 These two are sent only on TCP. On a Unix socket
 *              <-  nonce, proof  CHALLENGE   the kernel vouches for the user.
 *   REQUEST    proof      ->
 *              <-                ACCEPT or REJECT
 *   READY                 ->
 *
 * Either end may send REFUSE in place of its next message. REQUEST, ACCEPT and REJECT are a whole
 * soft_hello, and the others stop before `qpn`. On a Unix socket a REQUEST comes with the board's
 * file, and an ACCEPT with that and the rings'.
 */
#ifndef SOFT_HELLO_H
#define SOFT_HELLO_H

#include "common/provider.h"
#include "net/fabric/stream.h"
#include "soft/secret.h"

#define SOFT_MAGIC "DAPL-NG"
#define SOFT_VERSION 3
#define SOFT_MAX_NAME 64 /* of a host, a fabric or a domain, with its terminator */

enum soft_message {
	SOFT_HELLO,
	SOFT_CHALLENGE,
	SOFT_READY,
	SOFT_REFUSE,
	SOFT_REQUEST,
	SOFT_ACCEPT,
	SOFT_REJECT, /* by the consumer */
};

enum soft_reason {
	SOFT_NO_LISTENER, /* for the qualifier, or its backlog is full */
	SOFT_BUSY,        /* the caller was too slow to keep its place, and should call again */
	SOFT_WRONG_FABRIC,
	SOFT_WRONG_AUTH, /* only one end has DAPL_AUTH=0 */
	SOFT_WRONG_SECRET,
	SOFT_NO_SECRET,
};

struct soft_hello {
	/* These two are the same in every version, so that a mismatch can be named. */
	char magic[sizeof(SOFT_MAGIC) - 1];
	uint8_t version;

	uint8_t type, reason, authenticates, datagram, pointer_size, unused[3];
	uint64_t qualifier;
	uint8_t nonce[SOFT_NONCE_SIZE], proof[SHA256_DIGEST_SIZE];
	char fabric[SOFT_MAX_NAME];

	uint32_t qpn, zone; /* the ids of the sender's endpoint and its PZ */
	uint32_t pid, data_size;
	uint64_t pid_namespace;
	uint32_t connection, keys, bulk_size, unused2; /* for shared memory, as is the next */
	uint64_t board;
	char host[SOFT_MAX_NAME];
	struct fabric_stream_name stream;
	unsigned char data[DAPL_MAX_PRIVATE_DATA];
};

#define SOFT_SHORT_HELLO offsetof(struct soft_hello, qpn)

static inline size_t soft_hello_size(const struct soft_hello *hello)
{
	return hello->type >= SOFT_REQUEST ? sizeof(*hello) : SOFT_SHORT_HELLO;
}

#endif
