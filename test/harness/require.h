/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Assertions that work in any thread or process, and with either version of DAT. Check's own write
 * a record each time they pass, which is too slow for a data path.
 */
#ifndef TEST_HARNESS_REQUIRE_H
#define TEST_HARNESS_REQUIRE_H

#include <stdbool.h>
#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define MS 1000 /* as a DAT_TIMEOUT */

extern char *ia_name;          /* the adapter under test */
extern uint32_t event_timeout; /* how long an expected event may take */

/* A failure inside a fixture also names the last assertion that the test itself reached. */
struct place {
	const char *file;
	int line;
};

#define HERE ((struct place){ __FILE__, __LINE__ })
#define FAIL(...) fail_at(HERE, __VA_ARGS__)
#define REQUIRE_THAT(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))
#define REQUIRE(condition) ((condition) ? note_place(HERE) : FAIL("not true: %s", #condition))
#define EQUAL(got, wanted) check_equal(HERE, #got, (int64_t)(got), (int64_t)(wanted))
#define RETURNS(call, code) check_return(HERE, #call, (call), (code), ~0U, dat_strerror)
#define OK(call) RETURNS(call, DAT_SUCCESS)
#define FAILS(call, type) check_return(HERE, #call, (call), DAT_##type, DAT_TYPE_MASK, dat_strerror)
#define FAILS_WITH(call, type, subtype) RETURNS(call, DAT_CLASS_ERROR | DAT_##type | DAT_##subtype)
#define BAD_ARG(call, n) FAILS_WITH(call, INVALID_PARAMETER, INVALID_ARG##n)
#define BAD_HANDLE(call, kind) FAILS_WITH(call, INVALID_HANDLE, INVALID_HANDLE_##kind)
#define BAD_STATE(call, state) FAILS_WITH(call, INVALID_STATE, INVALID_STATE_##state)

/* As OK(), but after_call, if set, sees the result and may ask for the call to be made again. */
#define MUST(call)                                                                                 \
	while (must_repeat(HERE, #call, (call), dat_strerror))                                     \
	continue

extern bool (*after_call)(const char *call, uint32_t ret);

/* Spins until the condition holds, making no library call of its own. */
#define EVENTUALLY(condition)                                                                      \
	for (int64_t deadline_ = now_us() + event_timeout; !(condition);)                          \
	keep_trying(HERE, #condition, deadline_)

/* A failure is printed and aborts the process, unless this is set and does not return. */
extern void (*report_failure)(const char *message);

__attribute__((noreturn, format(printf, 2, 3))) void fail_at(struct place place, const char *format,
							     ...);
void note_place(struct place place);
void check_equal(struct place place, const char *what, int64_t got, int64_t wanted);
typedef uint32_t decode_fn(uint32_t ret, const char **type, const char **subtype);
void check_return(struct place place, const char *call, uint32_t got, uint32_t wanted,
		  uint32_t mask, decode_fn *decode);
bool must_repeat(struct place place, const char *call, uint32_t got, decode_fn *decode);
void keep_trying(struct place place, const char *condition, int64_t deadline);
int64_t now_us(void);

#endif
