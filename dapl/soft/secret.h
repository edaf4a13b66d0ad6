/* SPDX-License-Identifier: BSD-2-Clause */
/* The secret by which a user's processes know each other over TCP. */
#ifndef SOFT_SECRET_H
#define SOFT_SECRET_H

#include "base/util.h"

#include <nettle/hmac.h>

#define SOFT_NONCE_SIZE 32

struct soft_secret {
	bool known;
	struct hmac_sha256_ctx key;
	char problem[320]; /* why it is not known, with the remedy */
};

/* Takes the secret from a setting, if that is not NULL or empty. */
void soft_secret_init(struct soft_secret *secret, const char *setting);
/* Otherwise this reads it from the home folder, and first makes it if need be. */
bool soft_secret_load(struct soft_secret *secret);

/* What one handshake's proofs are about. */
struct soft_transcript {
	uint8_t caller_nonce[SOFT_NONCE_SIZE], listener_nonce[SOFT_NONCE_SIZE];
	uint64_t qualifier; /* little-endian */
};

void soft_secret_prove(const struct soft_secret *secret, const struct soft_transcript *transcript,
		       bool caller, uint8_t proof[SHA256_DIGEST_SIZE]);
bool soft_secret_check(const struct soft_secret *secret, const struct soft_transcript *transcript,
		       bool caller, const uint8_t proof[SHA256_DIGEST_SIZE]);

#endif
