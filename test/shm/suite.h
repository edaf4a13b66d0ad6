/* SPDX-License-Identifier: BSD-2-Clause */
/* Tests of what is particular to the shared-memory provider. */
#ifndef TEST_SHM_SUITE_H
#define TEST_SHM_SUITE_H

#include "conformance/fixture.h"

#include <check.h>
#include <sys/types.h>

extern struct side *const a, *const b;

/* The same sequence in every run. */
uint32_t next_random(void);
int count_descriptors(void);
/* Of the mappings whose name holds `name`. */
int count_mappings(const char *name, size_t *resident);

/* The child is killed if the test dies. */
pid_t fork_child(void);
void end_child(pid_t pid);
void expect_child_success(pid_t pid);
/* Whether cross-memory attach works with this process, or with a child that it forked. */
bool can_attach_to(pid_t pid);

void capture_errors(void);
/* Whether standard error has had this text since it was captured. */
bool errors_mention(const char *text);

/*
 * A child process whose side b accepts a connection from side a, and is then stopped if `stop`.
 * It first runs `prepare`, which returns a buffer for side a to access.
 */
struct target {
	pid_t pid;
	DAT_RMR_TRIPLET memory;
};

struct target connect_to_target(struct buffer *(*prepare)(void), bool stop);

void add_handshake_tests(TCase *tcase);
void add_user_tests(TCase *tcase);
void add_limit_tests(TCase *tcase);
void add_mapped_tests(TCase *tcase);
void add_peer_tests(TCase *tcase);
void add_cost_tests(TCase *tcase);
void add_path_tests(TCase *tcase);
void add_bystander_tests(TCase *tcase);

#endif
