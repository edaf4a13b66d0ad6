/* SPDX-License-Identifier: BSD-2-Clause */
/* Advertised limits can be reached, as far as time allows, and customary excesses are tolerated. */
#include "suite.h"

#include <sys/resource.h>

/* An object may hold a few descriptors, so the process's own limit is one more cap. */
static int descriptor_cap(void)
{
	struct rlimit limit;

	EQUAL(getrlimit(RLIMIT_NOFILE, &limit), 0);
	limit.rlim_cur = limit.rlim_max;
	EQUAL(setrlimit(RLIMIT_NOFILE, &limit), 0);
	return (int)MIN(limit.rlim_max / 8, 65536);
}

/* The fixture has used a few of each already. */
static int attainable(DAT_COUNT advertised, int cap)
{
	return MIN(advertised - 8, cap);
}

LOCAL_TEST(as_many_evds_as_advertised)
{
	side_open(a);

	int total = attainable(a->limits.max_evds, scaled(65536, 2000));
	int for_completions = MIN(descriptor_cap(), scaled(1000, 50));
	DAT_EVD_HANDLE *evds = calloc(total, sizeof(*evds));

	for (int i = 0; i < total; i++) {
		evds[i] = make_evd(
			a, 1, DAT_EVD_SOFTWARE_FLAG | (i < for_completions ? DAT_EVD_DTO_FLAG : 0));
		OK(post_software(evds[i], i));
	}
	for (int i = 0; i < total; i++) {
		DAT_EVENT event = poll_event(evds[i]);

		check_software(&event, i);
		OK(dat_evd_free(evds[i]));
	}
	free(evds);
}

TEST(as_many_other_objects_as_advertised)
{
	DAT_HANDLE handle = NULL;

	side_open(a);

	struct buffer region = { .bytes = a->buffer->bytes, .size = 8 };
	int light = scaled(65536, 100);
	int heavy = MIN(descriptor_cap(), scaled(1000, 20));

	for (int i = attainable(a->limits.max_pzs, light); i > 0; i--)
		OK(dat_pz_create(a->ia, &handle));
	for (int i = attainable(a->limits.max_lmrs, light); i > 0; i--)
		register_buffer(a, &region, a->pz, EVERY_RIGHT);
	for (int i = attainable(a->limits.max_rmrs, light); i > 0; i--)
		handle = make_rmr(a);
	for (int i = attainable(a->limits.max_srqs, heavy); i > 0; i--)
		make_srq(a, 1, 0);
	for (int i = attainable(a->limits.max_eps, heavy); i > 0; i--)
		a->ep = make_ep(a, usual_attr());
	connect_pair(a, b);
	a->buffer = &region;
	exchange(b, a, 8);
}

TEST(the_limits_allow_for_real_programs_and_are_enforced)
{
	DAT_EP_ATTR attr = usual_attr();

	side_open(a);

	int limit = a->limits.max_iov_segments_per_dto;
	DAT_LMR_TRIPLET iov[limit + 1];

	REQUIRE(limit >= 4);
	REQUIRE(a->limits.max_message_size >= 16 * MIB || has_quirk(MESSAGE_SIZE));
	attr.max_recv_iov = attr.max_request_iov = limit;
	connect_with(attr, BUFFER_SIZE);
	for (int i = 0; i <= limit; i++)
		iov[i] = local_at(a->buffer, 0, 100);
	FAILS(dat_ep_post_send(a->ep, limit + 1, iov, cookie_of(0), 0), INVALID_PARAMETER);
	FAILS(dat_ep_post_recv(a->ep, limit + 1, iov, cookie_of(0), 0), INVALID_PARAMETER);
}

TEST(queues_of_fifty_thousand_are_accepted_unasked)
{
	DAT_EP_ATTR attr = usual_attr();

	side_open(a);
	attr.max_recv_dtos = attr.max_request_dtos = 50010;
	a->recv_evd = make_evd(a, 50010, DAT_EVD_DTO_FLAG);
	a->ep = make_ep(a, attr);
	connect_pair(a, b);
	exchange(a, b, 100);
	exchange(b, a, 100);
}
