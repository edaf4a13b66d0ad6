/* SPDX-License-Identifier: BSD-2-Clause */
/* Making, querying and changing endpoints, and what a post checks. */
#include "suite.h"

static DAT_EP_PARAM param_of(DAT_EP_HANDLE ep)
{
	DAT_EP_PARAM param;

	OK(dat_ep_query(ep, DAT_EP_FIELD_ALL, &param));
	return param;
}

static DAT_RETURN create(const DAT_EP_ATTR *attr, DAT_EP_HANDLE *ep)
{
	return dat_ep_create(a->ia, a->pz, a->recv_evd, a->request_evd, a->connect_evd, attr, ep);
}

TEST(default_attributes_work_and_can_be_reused)
{
	side_open(a);
	side_open(b);
	OK(create(NULL, &a->ep));

	DAT_EP_PARAM param = param_of(a->ep);
	EQUAL(param.ep_state, DAT_EP_STATE_UNCONNECTED);
	REQUIRE(param.pz_handle == a->pz && param.recv_evd_handle == a->recv_evd &&
		!param.srq_handle);
	REQUIRE(param.request_evd_handle == a->request_evd &&
		param.connect_evd_handle == a->connect_evd);
	REQUIRE(param.ep_attr.max_recv_dtos >= 16 && param.ep_attr.max_request_dtos >= 16);
	REQUIRE(!memcmp(param.local_ia_address_ptr, a->limits.ia_address_ptr,
			sizeof(DAT_SOCK_ADDR)));
	b->ep = make_ep(b, param.ep_attr);
	connect_pair(a, b);
	exchange(a, b, 1000);
	OK(post(b, DAT_DTO_RDMA_READ, 0, 1000, 1));
	expect_done(b, DAT_DTO_RDMA_READ, 1000, 1);
	EQUAL(param_of(a->ep).remote_port_qual, b->qualifier);
	EQUAL(param_of(b->ep).local_port_qual, b->qualifier);
}

TEST(creation_checks_evds_and_attributes)
{
	static const size_t counts[] = {
		offsetof(DAT_EP_ATTR, max_recv_dtos),    offsetof(DAT_EP_ATTR, max_request_dtos),
		offsetof(DAT_EP_ATTR, max_recv_iov),     offsetof(DAT_EP_ATTR, max_request_iov),
		offsetof(DAT_EP_ATTR, max_rdma_read_in), offsetof(DAT_EP_ATTR, max_rdma_read_out),
		offsetof(DAT_EP_ATTR, service_type)
	};
	DAT_EP_HANDLE ep = NULL;
	DAT_EP_ATTR attr;

	side_open(a);
	BAD_HANDLE(dat_ep_create(a->ia, a->recv_evd, NULL, NULL, NULL, NULL, &ep), PZ);
	BAD_HANDLE(dat_ep_create(a->ia, a->pz, a->cr_evd, NULL, NULL, NULL, &ep), EVD_RECV);
	BAD_HANDLE(dat_ep_create(a->ia, a->pz, NULL, a->cr_evd, NULL, NULL, &ep), EVD_REQUEST);
	BAD_HANDLE(dat_ep_create(a->ia, a->pz, NULL, NULL, a->cr_evd, NULL, &ep), EVD_CONN);
	for (int i = 0; i < 2 * COUNT_OF(counts); i++) {
		attr = usual_attr();
		memcpy((char *)&attr + counts[i / 2], &(DAT_COUNT){ i % 2 ? -1 : INT32_MAX },
		       sizeof(DAT_COUNT));
		BAD_ARG(create(&attr, &ep), 6);
	}
	attr = usual_attr();
	attr.recv_completion_flags = DAT_COMPLETION_SUPPRESS_FLAG;
	BAD_ARG(create(&attr, &ep), 6);
	EQUAL(ep, NULL);
}

TEST(a_bare_endpoint_is_completed_later)
{
	side_open(a);
	side_listen(b);
	OK(dat_ep_create(a->ia, NULL, NULL, NULL, NULL, NULL, &a->ep));
	EQUAL(state_of(a->ep), DAT_EP_STATE_UNCONNECTED);
	FAILS(connect_to(a->ep, b, b->qualifier), INVALID_STATE);
	FAILS(post(a, DAT_DTO_RECEIVE, 0, 8, 1), INVALID_STATE);

	DAT_EP_PARAM param = { .pz_handle = a->pz,
			       .recv_evd_handle = a->recv_evd,
			       .request_evd_handle = a->request_evd,
			       .connect_evd_handle = a->connect_evd };
	OK(dat_ep_modify(a->ep, DAT_EP_FIELD_PZ_HANDLE, &param));
	BAD_HANDLE(connect_to(a->ep, b, b->qualifier), EVD_CONN);
	OK(dat_ep_modify(a->ep,
			 DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_REQUEST_EVD_HANDLE |
				 DAT_EP_FIELD_CONNECT_EVD_HANDLE,
			 &param));
	connect_pair(a, b);
	exchange(a, b, 1000);
	exchange(b, a, 1000);
}

TEST(an_endpoint_may_work_in_one_direction)
{
	side_open(a);
	side_open(b);
	OK(dat_ep_create(a->ia, a->pz, NULL, a->request_evd, a->connect_evd, NULL, &a->ep));
	OK(dat_ep_create(b->ia, b->pz, b->recv_evd, NULL, b->connect_evd, NULL, &b->ep));
	connect_pair(a, b);
	exchange(a, b, 20000);
	OK(post(a, DAT_DTO_RDMA_READ, 0, 20000, 1));
	expect_done(a, DAT_DTO_RDMA_READ, 20000, 1);
	FAILS(post(b, DAT_DTO_SEND, 0, 8, 1), INVALID_STATE);
}

TEST(every_change_takes_effect)
{
	DAT_EP_PARAM wanted = { .ep_attr = usual_attr() };

	side_open(a);
	OK(create(NULL, &a->ep));

	DAT_PZ_HANDLE old_pz = a->pz;
	DAT_EVD_HANDLE old_evd = a->recv_evd;
	OK(dat_pz_create(a->ia, &a->pz));
	wanted.pz_handle = a->pz;
	wanted.recv_evd_handle = a->recv_evd = make_evd(a, 8, DAT_EVD_DTO_FLAG);
	wanted.request_evd_handle = a->request_evd = make_evd(a, 8, DAT_EVD_DTO_FLAG);
	wanted.ep_attr.max_rdma_size = 12345;
	wanted.ep_attr.max_rdma_read_out = 2;
	OK(dat_ep_modify(a->ep,
			 DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
				 DAT_EP_FIELD_REQUEST_EVD_HANDLE | DAT_EP_FIELD_EP_ATTR_ALL,
			 &wanted));
	EQUAL(param_of(a->ep).ep_attr.max_rdma_size, 12345);
	EQUAL(param_of(a->ep).ep_attr.max_rdma_read_out, 2);
	OK(dat_lmr_free(a->buffer->lmr));
	OK(dat_pz_free(old_pz));
	OK(dat_evd_free(old_evd));

	register_buffer(a, a->buffer, a->pz, EVERY_RIGHT);
	connect_pair(a, b);
	exchange(a, b, 1000);
	exchange(b, a, 1000);
	for (int i = 0; i < DEPTH; i++)
		OK(post(a, DAT_DTO_RECEIVE, 0, 8, i));
}

TEST(a_change_keeps_other_fields_and_posted_receives)
{
	DAT_EP_PARAM wanted = { .ep_attr.max_recv_dtos = 2 * DEPTH };

	side_open(a);
	a->ep = make_ep(a, usual_attr());
	OK(post(a, DAT_DTO_RECEIVE, 0, 8, 7));
	OK(dat_ep_modify(a->ep, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, &wanted));
	EQUAL(param_of(a->ep).ep_attr.max_recv_dtos, 2 * DEPTH);
	EQUAL(param_of(a->ep).ep_attr.max_request_dtos, DEPTH);

	wanted.ep_attr.recv_completion_flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG;
	wanted.ep_attr.max_recv_iov = INT32_MAX;
	FAILS(dat_ep_modify(a->ep, DAT_EP_FIELD_EP_ATTR_RECV_COMPLETION_FLAGS, &wanted),
	      INVALID_STATE);
	FAILS(dat_ep_modify(a->ep, DAT_EP_FIELD_EP_ATTR_MAX_RECV_IOV, &wanted), INVALID_PARAMETER);
	for (DAT_EP_PARAM_MASK fixed = 1; fixed <= DAT_EP_FIELD_REMOTE_PORT_QUAL; fixed *= 2)
		FAILS(dat_ep_modify(a->ep, fixed, &wanted), INVALID_PARAMETER);
	BAD_ARG(dat_ep_modify(a->ep, DAT_EP_FIELD_PZ_HANDLE, NULL), 3);

	connect_pair(a, b);
	BAD_STATE(dat_ep_modify(a->ep, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, &wanted), EP_CONNECTED);
	OK(post(b, DAT_DTO_SEND, 0, 8, 1));
	expect_done(a, DAT_DTO_RECEIVE, 8, 7);
}

static void expect_idle(const struct side *side, bool receives, bool requests)
{
	DAT_BOOLEAN recv_idle = !receives;
	DAT_BOOLEAN request_idle = !requests;
	DAT_EP_STATE state = DAT_EP_STATE_UNCONNECTED;

	OK(dat_ep_get_status(side->ep, &state, &recv_idle, &request_idle));
	EQUAL(state, DAT_EP_STATE_CONNECTED);
	EQUAL(recv_idle, receives);
	EQUAL(request_idle, requests);
}

TEST(the_status_tells_what_is_idle)
{
	need(RNR_RETRY);
	connect_pair(a, b);
	OK(dat_ep_get_status(a->ep, NULL, NULL, NULL));
	expect_idle(a, true, true);
	OK(post(a, DAT_DTO_RECEIVE, 0, 8, 1));
	expect_idle(a, false, true);
	OK(post(a, DAT_DTO_SEND, 0, 8, 2));
	expect_idle(a, false, false);
	OK(post(b, DAT_DTO_RECEIVE, 0, 8, 3));
	expect_done(a, DAT_DTO_SEND, 8, 2);
	expect_idle(a, false, true);
}

static const int requests[] = { DAT_DTO_SEND,         DAT_DTO_RDMA_WRITE,
				DAT_DTO_RDMA_READ,    DAT_IB_DTO_RDMA_WRITE_IMMED,
				DAT_IB_DTO_FETCH_ADD, DAT_IB_DTO_CMP_SWAP };

TEST_EACH(requests_need_a_connection, COUNT_OF(requests))
{
	need_operation(requests[_i]);
	side_open(a);
	a->ep = make_ep(a, usual_attr());
	BAD_STATE(post(a, requests[_i], 0, 8, 1), EP_UNCONNECTED);
	start_connect(a->ep, b);
	BAD_STATE(post(a, requests[_i], 0, 8, 1), EP_ACTCONNPENDING);
	if (has_quirk(UNCANCELLED_CONNECT))
		OK(dat_cr_reject(expect_request(b), 0, NULL));
	OK(dat_ep_disconnect(a->ep, DAT_CLOSE_ABRUPT_FLAG));
	OK(post_flagged(a, requests[_i], 0, 8, 2, DAT_COMPLETION_SUPPRESS_FLAG));
	expect_status(a->request_evd, DAT_DTO_ERR_FLUSHED, 2);
	OK(post(a, DAT_DTO_RECEIVE, 0, 8, 9));
	expect_status(a->recv_evd, DAT_DTO_ERR_FLUSHED, 9);
}

TEST(a_refused_post_disturbs_nothing)
{
	need(RNR_RETRY);
	connect_pair(a, b);

	DAT_LMR_TRIPLET segment = local_at(a->buffer, 0, 8);
	DAT_LMR_TRIPLET huge[] = { local_at(a->buffer, 0, UINT32_MAX), segment };
	DAT_DTO_COOKIE cookie = cookie_of(9);

	OK(post(a, DAT_DTO_SEND, 0, 8, 1));
	BAD_ARG(dat_ep_post_send(a->ep, -1, &segment, cookie, 0), 2);
	BAD_ARG(dat_ep_post_send(a->ep, 1, NULL, cookie, 0), 3);
	BAD_ARG(dat_ep_post_send(a->ep, 1, &segment, cookie, 0x4000), 5);
	BAD_ARG(dat_ep_post_send(a->ep, 1, &segment, cookie, DAT_COMPLETION_UNSIGNALLED_FLAG), 5);
	BAD_ARG(dat_ep_post_recv(a->ep, 1, NULL, cookie, 0), 3);
	BAD_ARG(dat_ep_post_recv(a->ep, 1, &segment, cookie, DAT_COMPLETION_SUPPRESS_FLAG), 5);
	BAD_ARG(dat_ep_post_recv(a->ep, 1, &segment, cookie, DAT_COMPLETION_UNSIGNALLED_FLAG), 5);
	BAD_ARG(dat_ep_post_rdma_write(a->ep, 1, &segment, cookie, NULL, 0), 5);
	BAD_ARG(dat_ep_post_rdma_read(a->ep, 1, &segment, cookie, NULL, 0), 5);
	FAILS(dat_ep_post_send(a->ep, 2, huge, cookie, 0), LENGTH_ERROR);
	if (has(ATOMICS)) {
		FAILS(post(a, DAT_IB_DTO_FETCH_ADD, 0, 4, 9), LENGTH_ERROR);
		FAILS(post(a, DAT_IB_DTO_CMP_SWAP, 0, 0, 9), INVALID_PARAMETER);
	}

	OK(post(b, DAT_DTO_RECEIVE, 0, 8, 2));
	expect_done(a, DAT_DTO_SEND, 8, 1);
	expect_done(b, DAT_DTO_RECEIVE, 8, 2);
	exchange(b, a, 8);
}

TEST(a_full_queue_refuses_more)
{
	need(RNR_RETRY);
	connect_pair(a, b);
	for (int i = 0; i < DEPTH; i++)
		OK(post(a, DAT_DTO_SEND, 0, 8, i));
	FAILS(post(a, DAT_DTO_SEND, 0, 8, 99), INSUFFICIENT_RESOURCES);
	for (int i = 0; i < DEPTH; i++)
		OK(post(b, DAT_DTO_RECEIVE, 0, 8, i));
	FAILS(post(b, DAT_DTO_RECEIVE, 0, 8, 99), INSUFFICIENT_RESOURCES);
	for (int i = 0; i < DEPTH; i++) {
		expect_done(a, DAT_DTO_SEND, 8, i);
		expect_done(b, DAT_DTO_RECEIVE, 8, i);
	}
	exchange(a, b, 8);
}
