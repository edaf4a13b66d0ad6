/* SPDX-License-Identifier: BSD-2-Clause */
/* Callers that never prove themselves cost little, and a crowd of real ones still gets in. */
#include "particulars.h"

#include <sys/resource.h>

/* Returns how many descriptors the limit allows. */
static int leave_descriptors(int spare)
{
	char path[32];
	struct rlimit limit;

	snprintf(path, sizeof(path), "/proc/%d/fd", remote_pid());
	EQUAL(prlimit(remote_pid(), RLIMIT_NOFILE, NULL, &limit), 0);
	limit.rlim_cur = count_entries(path) + spare;
	EQUAL(prlimit(remote_pid(), RLIMIT_NOFILE, &limit, NULL), 0);
	return (int)limit.rlim_cur;
}

/* In case 1 they say hello, which needs no secret and keeps a place for a second. */
REMOTE_TEST_EACH(strangers_take_at_most_a_quarter_of_the_descriptors, 2)
{
	const int spare = 100;
	char path[32];
	struct raw raw;

	side_listen(b);
	snprintf(path, sizeof(path), "/proc/%d/fd", remote_pid());

	int limit = leave_descriptors(spare);

	for (int i = 0; i < (_i ? limit / 2 : 600); i++) {
		raw_call(&raw, b, TCP);
		if (_i)
			raw_say(&raw, SOFT_HELLO);
	}
	/* This one is behind them all in the backlog. */
	use_path(TCP);
	connect_pair(a, b);
	exchange(a, b, 100);
	/* The rest is for the connection, and for the EVDs that have slept. */
	REQUIRE(count_entries(path) <= limit - spare + limit / 4 + 5);
}

/*
 * All have called before the server takes the first, and it has room for little more than them. In
 * the last case the callers are so slow that some lose their places.
 */
REMOTE_TEST_EACH(a_storm_of_real_callers_gets_in_under_a_low_limit, PATHS + 1)
{
	const int callers = 200;

	side_open(b);
	b->cr_evd = make_evd(b, callers, DAT_EVD_CR_FLAG);
	b->connect_evd = make_evd(b, callers, DAT_EVD_CONNECTION_FLAG);
	side_listen(b);
	leave_descriptors(callers + 8);
	use_path(_i % PATHS);
	side_open(a);
	a->connect_evd = make_evd(a, callers, DAT_EVD_CONNECTION_FLAG);

	remote_stop();
	for (int i = 0; i < callers; i++) {
		a->ep = NULL;
		start_calling(a, b->qualifier);
	}
	if (_i == PATHS)
		dapl_ia_lock(core_of(a));
	remote_resume();
	if (_i == PATHS) {
		EVENTUALLY(counter_of(b->ia, DCNT_IA_CM_ERR_TIMEOUT));
		dapl_ia_unlock(core_of(a));
	}
	for (int i = 0; i < callers; i++) {
		OK(dat_cr_accept(expect_request(b), make_ep(b, usual_attr()), 0, NULL));
		expect_event(a->connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	}
	EQUAL(count_rings(), _i == SHM ? callers : 0);
}

LOCAL_TEST(bad_openings_delay_no_one_and_are_dropped)
{
	static const size_t cuts[] = { 0, 2, sizeof(SOFT_MAGIC), SOFT_SHORT_HELLO - 1 };
	static const char http[] = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
	struct raw raws[COUNT_OF(cuts) + 1];

	use_path(TCP);
	setenv("DAPL_HELLO_TIMEOUT_MS", "500", 1);
	capture_stderr();
	for (int i = 0; i < COUNT_OF(raws); i++) {
		raw_call(&raws[i], b, TCP);
		if (i < COUNT_OF(cuts))
			raw_write(&raws[i], &raws[i].ours, cuts[i]);
		else
			raw_write(&raws[i], http, sizeof(http));
	}
	connect_pair(a, b);
	for (int i = 0; i < COUNT_OF(raws); i++)
		raw_expect_close(&raws[i]);
	expect_empty(b->cr_evd);
	exchange(a, b, 100);
	EQUAL(captured_lines(), 0);
}
