/* SPDX-License-Identifier: BSD-2-Clause */
/* Assertions that work in any thread or process, unlike those of Check, and process helpers. */
#ifndef RELIABILITY_REQUIRE_H
#define RELIABILITY_REQUIRE_H

#include <dat2/udat.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
	MS = 1000,
	SECOND = 1000 * MS,
	/* What takes longer than this has hung. */
	HANG_TIMEOUT = 60 * SECOND,
};

_Noreturn void abort_test(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

#define REQUIRE_THAT(condition, ...)                                                               \
	((condition) ? (void)0 : abort_test(__FILE__, __LINE__, __VA_ARGS__))
#define REQUIRE(condition) REQUIRE_THAT(condition, "%s", #condition)

/* If set, sees the result of every MUST(), and may ask for the call to be made again. */
extern bool (*after_call)(const char *call, DAT_RETURN ret);

bool must_repeat(const char *file, int line, const char *call, DAT_RETURN ret);

#define MUST(call)                                                                                 \
	while (must_repeat(__FILE__, __LINE__, #call, call))                                       \
	continue

int64_t now_us(void);
uint32_t random_below(uint64_t *state, uint32_t limit);

/* Zeroed memory that forked children share. */
void *shared_memory(size_t size);

/* As fork(), but the child dies with its parent. */
pid_t fork_child(void);
void require_clean_exit(pid_t child);

/* What the process holds. */
struct resources {
	int descriptors, threads;
	int mappings; /* of shared memory and of devices */
};

struct resources count_resources(void);
/* Whether it holds the same as before. A joined thread may stay in /proc for a moment. */
bool resources_are(struct resources before);
void require_resources(struct resources before);

#endif
