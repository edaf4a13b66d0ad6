/* SPDX-License-Identifier: BSD-2-Clause */
/* Cancelling a waiting thread asynchronously, as MVAPICH2 does, just as an event wakes it. */
#include "suite.h"

static void *wait_for_ever(void *handle)
{
	DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_EVD;
	static DAT_EVD_HANDLE evd;
	static DAT_COUNT more;
	static DAT_EVENT event;

	OK(dat_get_handle_type(handle, &type));
	// NOLINTNEXTLINE(cert-pos47-c,concurrency-thread-canceltype-asynchronous): programs do it
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
	for (;;) {
		if (type == DAT_HANDLE_TYPE_CNO)
			dat_cno_wait(handle, DAT_TIMEOUT_INFINITE, &evd);
		else
			dat_evd_wait(handle, DAT_TIMEOUT_INFINITE, 1, &event, &more);
	}
	return NULL;
}

enum {
	ON_CNO = 1,
	BY_MESSAGE = 2,
};

static void cancel_once(int kind, unsigned short *seed)
{
	DAT_EVD_HANDLE evd =
		kind & BY_MESSAGE ? a->recv_evd : make_evd(a, 8, DAT_EVD_SOFTWARE_FLAG);
	DAT_CNO_HANDLE cno = NULL;
	pthread_t thread;

	if (kind & ON_CNO) {
		OK(dat_cno_create(a->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
		OK(dat_evd_modify_cno(evd, cno));
	}
	if (kind & BY_MESSAGE)
		OK(post(a, DAT_DTO_RECEIVE, 0, 8, 1));
	EQUAL(pthread_create(&thread, NULL, wait_for_ever, cno ? cno : evd), 0);
	usleep(100);
	OK(kind & BY_MESSAGE ? post(b, DAT_DTO_SEND, 0, 8, 1) : post_software(evd, 1));
	for (int64_t until = now_us() + nrand48(seed) % 60; now_us() < until;)
		continue;
	EQUAL(pthread_cancel(thread), 0);
	EQUAL(pthread_join(thread, NULL), 0);

	if (cno) {
		OK(dat_evd_modify_cno(evd, NULL));
		OK(dat_cno_free(cno));
	}
	if (kind & BY_MESSAGE) {
		/* The first message is either gone with the thread, or comes before this one. */
		OK(post(a, DAT_DTO_RECEIVE, 0, 8, 2));
		OK(post(b, DAT_DTO_SEND, 0, 8, 2));
		if (DTO(next_event(evd)).user_cookie.as_64 == 1)
			expect_done(a, DAT_DTO_RECEIVE, 8, 2);
		expect_done(b, DAT_DTO_SEND, 8, 1);
		expect_done(b, DAT_DTO_SEND, 8, 2);
	} else {
		OK(dat_evd_free(evd));
	}
}

REMOTE_TEST_EACH(a_cancelled_waiter_leaves_everything_usable, 4)
{
	unsigned short seed[3] = { 1, 2, _i };

	if (THREAD_SANITIZER)
		skip("ThreadSanitizer's own state does not survive asynchronous cancellation");
	connect_pair(a, b);
	for (int round = 0; round < scaled(300, 20); round++) {
		/* A lock that died with the thread would hang a call for ever. */
		alarm(event_timeout / (1000 * MS));
		cancel_once(_i, seed);
	}
	OK(dat_ep_free(a->ep));
	OK(dat_evd_free(a->recv_evd));
	side_close(a);
	alarm(0);
}
