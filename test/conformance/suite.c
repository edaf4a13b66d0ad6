/* SPDX-License-Identifier: BSD-2-Clause */
/* Helpers that several topics use. */
#include "suite.h"

#include <poll.h>
#include <sys/syscall.h>

static void *run_waiter(void *argument)
{
	struct waiter *waiter = argument;
	DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_EVD;

	OK(dat_get_handle_type(waiter->handle, &type));
	waiter->id = (pid_t)syscall(SYS_gettid);
	if (type == DAT_HANDLE_TYPE_CNO)
		waiter->ret = dat_cno_wait(waiter->handle, DAT_TIMEOUT_INFINITE,
					   &waiter->event.evd_handle);
	else
		waiter->ret = dat_evd_wait(waiter->handle, DAT_TIMEOUT_INFINITE, waiter->threshold,
					   &waiter->event, &waiter->more);
	waiter->done = true;
	return NULL;
}

static bool sleeps(const struct waiter *waiter)
{
	REQUIRE(!waiter->done);
	return thread_sleeps(is_remote(waiter->handle) ? remote_thread_of(waiter->id) : waiter->id);
}

void launch_waiter(struct waiter *waiter, DAT_HANDLE handle, DAT_COUNT threshold)
{
	*waiter = (struct waiter){ .handle = handle, .threshold = threshold };
	EQUAL(pthread_create(&waiter->thread, NULL, run_waiter, waiter), 0);
}

void await_sleep(const struct waiter *waiter)
{
	EVENTUALLY(waiter->id && sleeps(waiter));
}

void start_waiter(struct waiter *waiter, DAT_HANDLE handle, DAT_COUNT threshold)
{
	launch_waiter(waiter, handle, threshold);
	await_sleep(waiter);
	/* The first sleep may have been on a lock. */
	expect_asleep(waiter);
}

void expect_asleep(struct waiter *waiter)
{
	usleep(QUIET_PERIOD);
	await_sleep(waiter);
}

DAT_RETURN finish_waiter(struct waiter *waiter)
{
	EVENTUALLY(waiter->done);
	EQUAL(pthread_join(waiter->thread, NULL), 0);
	return waiter->ret;
}

DAT_RETURN post_software(DAT_EVD_HANDLE evd, uintptr_t number)
{
	DAT_EVENT event = { .event_number = DAT_SOFTWARE_EVENT };

	event.event_data.software_event_data.pointer = cookie_of(number).as_ptr;
	return dat_evd_post_se(evd, &event);
}

void check_software(const DAT_EVENT *event, uintptr_t number)
{
	EQUAL(event->event_number, DAT_SOFTWARE_EVENT);
	EQUAL(event->event_data.software_event_data.pointer, cookie_of(number).as_ptr);
}

void await_peek(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;

	EVENTUALLY(dat_ng_evd_peek(evd, &event) == DAT_SUCCESS);
}

void expect_async(const struct side *side, int number, DAT_HANDLE handle, DAT_COUNT reason)
{
	DAT_EVENT event = expect_event(side->async_evd, number);

	EQUAL(ASYNC(event).dat_handle, handle);
	EQUAL(ASYNC(event).reason, reason);
}

DAT_CNO_HANDLE make_fd_cno(const struct side *side, DAT_EVD_HANDLE evd, DAT_FD *fd)
{
	DAT_CNO_HANDLE cno = NULL;

	OK(dat_cno_fd_create(side->ia, fd, &cno));
	OK(dat_evd_modify_cno(evd, cno));
	return cno;
}

bool readable(int fd, DAT_TIMEOUT timeout)
{
	struct pollfd watch = { .fd = fd, .events = POLLIN };

	return poll(&watch, 1, (int)(timeout / MS)) == 1 && watch.revents == POLLIN;
}

DAT_SRQ_HANDLE make_srq(const struct side *side, DAT_COUNT size, DAT_COUNT low_watermark)
{
	DAT_SRQ_ATTR attr = { size, 2, low_watermark };
	DAT_SRQ_HANDLE srq = NULL;

	need(SHARED_RECEIVE_QUEUES);
	OK(dat_srq_create(side->ia, side->pz, &attr, &srq));
	return srq;
}

DAT_RMR_HANDLE make_rmr(const struct side *side)
{
	DAT_RMR_HANDLE rmr = NULL;

	if (has(ZONE_WINDOWS)) {
		OK(dat_rmr_create(side->pz, &rmr));
	} else {
		need(ENDPOINT_WINDOWS);
		OK(dat_rmr_create_for_ep(side->pz, &rmr));
	}
	return rmr;
}

uint64_t counter_of(DAT_HANDLE handle, int counter)
{
	DAT_UINT64 values[DCNT_IA_ALL_COUNTERS];

	OK(dat_ib_query_counters(handle, counter, values, 0));
	return values[counter];
}

void connect_with(DAT_EP_ATTR attr, size_t buffer_size)
{
	struct side *sides[] = { a, b };

	for (int i = 0; i < COUNT_OF(sides); i++) {
		side_open(sides[i]);
		sides[i]->ep = make_ep(sides[i], attr);
		if (buffer_size != sides[i]->buffer->size)
			sides[i]->buffer = make_buffer(sides[i], buffer_size, EVERY_RIGHT);
	}
	connect_pair(a, b);
}

void make_unrelated_calls(const struct side *side, DAT_EVD_HANDLE idle_evd)
{
	expect_empty(idle_evd);
	free_and_query(side, idle_evd);
}

void sleep_on_each_evd(const struct side *side)
{
	DAT_EVD_HANDLE evds[] = { side->cr_evd, side->connect_evd, side->recv_evd,
				  side->request_evd };
	struct waiter waiter;

	for (int i = 0; i < COUNT_OF(evds); i++) {
		start_waiter(&waiter, evds[i], 1);
		OK(dat_evd_set_unwaitable(evds[i]));
		FAILS(finish_waiter(&waiter), INVALID_STATE);
		OK(dat_evd_clear_unwaitable(evds[i]));
	}
}

void connect_with_short_retries(size_t buffer_size)
{
	if (!is_software_adapter())
		setenv("DAPL_ACK_TIMER", "16", 1);
	connect_with(usual_attr(), buffer_size);
}

void expect_failure(DAT_EVD_HANDLE evd, uint64_t cookie)
{
	DAT_EVENT event = next_event(evd);

	EQUAL(DTO(event).user_cookie.as_64, cookie);
	REQUIRE(DTO(event).status != DAT_DTO_SUCCESS);
}

void send_datagram(struct side *from, struct side *to, size_t length)
{
	static unsigned seed;

	fill(from->buffer->bytes, length, ++seed);
	OK(post(to, DAT_DTO_RECEIVE, 0, GRH_SIZE + length, 1));
	OK(post(from, DAT_IB_DTO_SEND_UD, 0, length, 2));

	DAT_EVENT event = expect_done(from, DAT_IB_DTO_SEND_UD, length, 2);
	EQUAL(extension_of(&event).type, DAT_IB_UD_SEND);
	event = expect_done(to, DAT_IB_DTO_RECV_UD, GRH_SIZE + length, 1);
	EQUAL(extension_of(&event).type, DAT_IB_UD_RECV);
	REQUIRE(holds(to->buffer->bytes + GRH_SIZE, length, seed));
}
