/* SPDX-License-Identifier: BSD-2-Clause */
/* The fixture's assertions about events. */
#include "fixture.h"

#include <inttypes.h>
#include <unistd.h>

/* Events start out as junk, so that a field which the provider leaves unset is noticed. */
DAT_EVENT next_event(DAT_EVD_HANDLE evd)
{
	GUARDED(DAT_EVENT, event);
	DAT_COUNT more = -1;

	OK(dat_evd_wait(evd, event_timeout, 1, &event.value, &more));
	GUARD_HOLDS(event);
	EQUAL(event.value.evd_handle, evd);
	REQUIRE(more >= 0);
	return event.value;
}

DAT_EVENT poll_event(DAT_EVD_HANDLE evd)
{
	GUARDED(DAT_EVENT, event);
	DAT_RETURN ret;

	EVENTUALLY(DAT_GET_TYPE(ret = dat_evd_dequeue(evd, &event.value)) != DAT_QUEUE_EMPTY);
	OK(ret);
	GUARD_HOLDS(event);
	EQUAL(event.value.evd_handle, evd);
	return event.value;
}

DAT_EVENT expect_event(DAT_EVD_HANDLE evd, int number)
{
	DAT_EVENT event = next_event(evd);

	EQUAL(event.event_number, number);
	return event;
}

DAT_EVENT expect_connection(const struct side *side, DAT_EP_HANDLE ep, DAT_EVENT_NUMBER number)
{
	DAT_EVENT event = expect_event(side->connect_evd, number);

	EQUAL(CONNECTION(event).ep_handle, ep);
	return event;
}

void expect_end(const struct side *side)
{
	DAT_EVENT event = next_event(side->connect_evd);

	if (event.event_number != DAT_CONNECTION_EVENT_BROKEN)
		EQUAL(event.event_number, DAT_CONNECTION_EVENT_DISCONNECTED);
	EQUAL(CONNECTION(event).ep_handle, side->ep);
	EQUAL(state_of(side->ep), DAT_EP_STATE_DISCONNECTED);
}

DAT_CR_HANDLE expect_request(const struct side *server)
{
	return ARRIVAL(expect_event(server->cr_evd, DAT_CONNECTION_REQUEST_EVENT)).cr_handle;
}

DAT_EVENT expect_status(DAT_EVD_HANDLE evd, DAT_DTO_COMPLETION_STATUS status, uint64_t cookie)
{
	DAT_EVENT event = next_event(evd);

#ifndef WITH_DAT_1_2
	if ((int)event.event_number != DAT_IB_DTO_EVENT)
#endif
		EQUAL(event.event_number, DAT_DTO_COMPLETION_EVENT);
	if (DTO(event).status != status || DTO(event).user_cookie.as_64 != cookie)
		FAIL("cookie %" PRIu64 " ended with status %d; expected cookie %" PRIu64
		     " with status %d",
		     DTO(event).user_cookie.as_64, DTO(event).status, cookie, status);
	return event;
}

DAT_EVENT expect_done(const struct side *side, int operation, size_t length, uint64_t cookie)
{
#ifdef WITH_DAT_1_2
	DAT_EVENT event =
		expect_status(operation == DAT_DTO_RECEIVE ? side->recv_evd : side->request_evd,
			      DAT_DTO_SUCCESS, cookie);
#else
	bool receive = operation == DAT_DTO_RECEIVE ||
		       operation == DAT_DTO_RECEIVE_WITH_INVALIDATE ||
		       operation == DAT_IB_DTO_RECV_IMMED || operation == DAT_IB_DTO_RECV_UD;
	DAT_EVENT event = expect_status(receive ? side->recv_evd : side->request_evd,
					DAT_DTO_SUCCESS, cookie);

	EQUAL(event.event_number,
	      operation >= DAT_DTO_EXTENSION_BASE ? DAT_IB_DTO_EVENT : DAT_DTO_COMPLETION_EVENT);
	EQUAL(DTO(event).operation, operation);
#endif
	EQUAL(DTO(event).ep_handle, side->ep);
	EQUAL(DTO(event).transfered_length, length);
	return event;
}

void expect_empty(DAT_EVD_HANDLE evd)
{
	GUARDED(DAT_EVENT, event);
	DAT_RETURN ret = dat_evd_dequeue(evd, &event.value);

	if (ret == DAT_SUCCESS)
		FAIL("unexpected event %#x", event.value.event_number);
	FAILS(ret, QUEUE_EMPTY);
	REQUIRE(is_junk(&event, sizeof(event)));
}

void expect_silence(DAT_EVD_HANDLE evd)
{
	expect_empty(evd);
	usleep(QUIET_PERIOD);
	expect_empty(evd);
}

int drain(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;
	int count = 0;

	while (dat_evd_dequeue(evd, &event) == DAT_SUCCESS)
		count++;
	return count;
}
