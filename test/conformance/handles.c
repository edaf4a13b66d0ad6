/* SPDX-License-Identifier: BSD-2-Clause */
/* What all objects share: a type, a context, and calls that refuse the wrong handle. */
#include "suite.h"

enum {
	KINDS = DAT_HANDLE_TYPE_EXTENSION_BASE
};

#define OF(kind) handles[DAT_HANDLE_TYPE_##kind]

/* A kind of object that the adapter lacks is NULL. */
static void make_one_of_each(DAT_HANDLE *handles)
{
	DAT_COMM comm = { AF_INET, SOCK_STREAM, 0 };
	struct sockaddr_in any = { .sin_family = AF_INET };

	side_open(a);
	start_connect(make_ep(a, usual_attr()), b);
	OF(CR) = expect_request(b);
	OF(EP) = make_ep(b, usual_attr());
	OF(EVD) = make_evd(b, 4, DAT_EVD_SOFTWARE_FLAG);
	OF(IA) = b->ia;
	OF(LMR) = b->buffer->lmr;
	OF(PSP) = b->psp;
	OK(dat_pz_create(b->ia, &OF(PZ)));
	OF(RMR) = b->limits.max_rmrs ? make_rmr(b) : NULL;
	OK(dat_rsp_create(b->ia, free_qualifier(b), make_ep(b, usual_attr()), b->cr_evd, &OF(RSP)));
	OK(dat_cno_create(b->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &OF(CNO)));
	OF(SRQ) = has(SHARED_RECEIVE_QUEUES) ? make_srq(b, 4, 0) : NULL;
	OK(dat_csp_create(b->ia, &comm, (DAT_IA_ADDRESS_PTR)&any, b->cr_evd, &OF(CSP)));
}

TEST(every_object_has_a_type_and_a_context)
{
	DAT_HANDLE handles[KINDS];
	DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_EXTENSION_BASE;
	DAT_CONTEXT context = { 0 };

	make_one_of_each(handles);
	for (int kind = 0; kind < KINDS; kind++) {
		if (!handles[kind])
			continue;
		OK(dat_get_handle_type(handles[kind], &type));
		EQUAL(type, kind);
		OK(dat_get_consumer_context(handles[kind], &context));
		EQUAL(context.as_64, 0);
		OK(dat_set_consumer_context(handles[kind], cookie_of(UINT64_MAX - kind)));
		BAD_ARG(dat_get_handle_type(handles[kind], NULL), 2);
		BAD_ARG(dat_get_consumer_context(handles[kind], NULL), 2);
	}
	for (int kind = 0; kind < KINDS; kind++) {
		if (!handles[kind])
			continue;
		OK(dat_get_consumer_context(handles[kind], &context));
		EQUAL(context.as_64, UINT64_MAX - kind);
	}
	FAILS(dat_get_handle_type(NULL, &type), INVALID_HANDLE);
	FAILS(dat_get_consumer_context(NULL, &context), INVALID_HANDLE);
	FAILS(dat_set_consumer_context(NULL, context), INVALID_HANDLE);
}

#define CHECK_QUERY(call, kind)                                                                    \
	do {                                                                                       \
		DAT_##kind##_PARAM param = { 0 };                                                  \
		OK(call(OF(kind), 1, &param));                                                     \
		EQUAL(param.ia_handle, b->ia);                                                     \
		OK(call(OF(kind), 0, NULL));                                                       \
		BAD_ARG(call(OF(kind), 0x80000000, &param), 2);                                    \
		BAD_ARG(call(OF(kind), DAT_##kind##_FIELD_ALL, NULL), 3);                          \
	} while (0)

TEST(queries_name_the_adapter_and_check_their_mask)
{
	DAT_HANDLE handles[KINDS];

	make_one_of_each(handles);
	CHECK_QUERY(dat_ep_query, EP);
	CHECK_QUERY(dat_evd_query, EVD);
	CHECK_QUERY(dat_lmr_query, LMR);
	CHECK_QUERY(dat_psp_query, PSP);
	CHECK_QUERY(dat_pz_query, PZ);
	if (OF(RMR))
		CHECK_QUERY(dat_rmr_query, RMR);
	CHECK_QUERY(dat_rsp_query, RSP);
	CHECK_QUERY(dat_cno_query, CNO);
	if (OF(SRQ))
		CHECK_QUERY(dat_srq_query, SRQ);
	CHECK_QUERY(dat_csp_query, CSP);
	OK(dat_cr_query(OF(CR), 0, NULL));
	BAD_ARG(dat_cr_query(OF(CR), DAT_CR_FIELD_ALL, NULL), 3);
}

/* The other arguments are null too: the handle is the first thing to be checked. */
static void refuse_as_ia(DAT_HANDLE h)
{
	DAT_REGION_DESCRIPTION nowhere = { 0 };

	BAD_HANDLE(dat_ia_query(h, NULL, 0, NULL, 0, NULL), IA);
	BAD_HANDLE(dat_ia_close(h, DAT_CLOSE_ABRUPT_FLAG), IA);
	BAD_HANDLE(dat_pz_create(h, NULL), IA);
	BAD_HANDLE(dat_evd_create(h, 1, NULL, DAT_EVD_DTO_FLAG, NULL), IA);
	BAD_HANDLE(dat_cno_create(h, DAT_OS_WAIT_PROXY_AGENT_NULL, NULL), IA);
	BAD_HANDLE(dat_cno_fd_create(h, NULL, NULL), IA);
	BAD_HANDLE(dat_ep_create(h, NULL, NULL, NULL, NULL, NULL, NULL), IA);
	BAD_HANDLE(dat_ep_create_with_srq(h, NULL, NULL, NULL, NULL, NULL, NULL, NULL), IA);
	BAD_HANDLE(dat_lmr_create(h, 0, nowhere, 0, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL), IA);
	BAD_HANDLE(dat_lmr_sync_rdma_read(h, NULL, 0), IA);
	BAD_HANDLE(dat_lmr_sync_rdma_write(h, NULL, 0), IA);
	BAD_HANDLE(dat_psp_create(h, 1, NULL, 0, NULL), IA);
	BAD_HANDLE(dat_psp_create_any(h, NULL, NULL, 0, NULL), IA);
	BAD_HANDLE(dat_rsp_create(h, 1, NULL, NULL, NULL), IA);
	BAD_HANDLE(dat_csp_create(h, NULL, NULL, NULL, NULL), IA);
	BAD_HANDLE(dat_srq_create(h, NULL, NULL, NULL), IA);
}

static void refuse_as_ep(DAT_HANDLE h)
{
	DAT_DTO_COOKIE cookie = cookie_of(0);

	BAD_HANDLE(dat_ep_query(h, 0, NULL), EP);
	BAD_HANDLE(dat_ep_modify(h, 0, NULL), EP);
	BAD_HANDLE(dat_ep_connect(h, NULL, 0, 1, 0, NULL, 0, 0), EP);
	BAD_HANDLE(dat_ep_dup_connect(h, h, 1, 0, NULL, 0), EP);
	BAD_HANDLE(dat_ep_common_connect(h, NULL, 1, 0, NULL), EP);
	BAD_HANDLE(dat_ep_disconnect(h, 0), EP);
	BAD_HANDLE(dat_ep_post_send(h, 0, NULL, cookie, 0), EP);
	BAD_HANDLE(dat_ep_post_send_with_invalidate(h, 0, NULL, cookie, 0, DAT_FALSE, 0), EP);
	BAD_HANDLE(dat_ep_post_recv(h, 0, NULL, cookie, 0), EP);
	BAD_HANDLE(dat_ep_post_rdma_read(h, 0, NULL, cookie, NULL, 0), EP);
	BAD_HANDLE(dat_ep_post_rdma_read_to_rmr(h, NULL, cookie, NULL, 0), EP);
	BAD_HANDLE(dat_ep_post_rdma_write(h, 0, NULL, cookie, NULL, 0), EP);
	BAD_HANDLE(dat_ep_get_status(h, NULL, NULL, NULL), EP);
	BAD_HANDLE(dat_ep_recv_query(h, NULL, NULL), EP);
	BAD_HANDLE(dat_ep_set_watermark(h, 1, 1), EP);
	BAD_HANDLE(dat_ep_reset(h), EP);
	BAD_HANDLE(dat_ep_free(h), EP);
	FAILS(dat_ib_post_fetch_and_add(h, 0, NULL, cookie, NULL, 0), INVALID_HANDLE);
	FAILS(dat_ib_post_cmp_and_swap(h, 0, 0, NULL, cookie, NULL, 0), INVALID_HANDLE);
	FAILS(dat_ib_post_rdma_write_immed(h, 0, NULL, cookie, NULL, 0, 0), INVALID_HANDLE);
	FAILS(dat_ib_post_send_ud(h, 0, NULL, NULL, cookie, 0), INVALID_HANDLE);
	FAILS(dat_ib_ud_cm_free(h, cookie), INVALID_HANDLE);
	FAILS(dat_ib_ud_ah_free(h, NULL), INVALID_HANDLE);
	FAILS(dat_ng_query_errors(h, NULL, 0), INVALID_HANDLE);
}

static void refuse_as_evd(DAT_HANDLE h)
{
	FAILS(dat_evd_query(h, 0, NULL), INVALID_HANDLE);
	FAILS(dat_evd_modify_cno(h, NULL), INVALID_HANDLE);
	FAILS(dat_evd_enable(h), INVALID_HANDLE);
	FAILS(dat_evd_disable(h), INVALID_HANDLE);
	FAILS(dat_evd_set_unwaitable(h), INVALID_HANDLE);
	FAILS(dat_evd_clear_unwaitable(h), INVALID_HANDLE);
	FAILS(dat_evd_resize(h, 1), INVALID_HANDLE);
	FAILS(dat_evd_post_se(h, NULL), INVALID_HANDLE);
	FAILS(dat_evd_wait(h, 0, 1, NULL, NULL), INVALID_HANDLE);
	FAILS(dat_evd_dequeue(h, NULL), INVALID_HANDLE);
	FAILS(dat_evd_free(h), INVALID_HANDLE);
	FAILS(dat_ng_evd_peek(h, NULL), INVALID_HANDLE);
	FAILS(dat_ng_evd_dequeue_many(h, NULL, 1, NULL), INVALID_HANDLE);
}

static void refuse_as(DAT_HANDLE_TYPE kind, DAT_HANDLE h)
{
	switch (kind) {
	case DAT_HANDLE_TYPE_IA:
		refuse_as_ia(h);
		break;
	case DAT_HANDLE_TYPE_EP:
		refuse_as_ep(h);
		break;
	case DAT_HANDLE_TYPE_EVD:
		refuse_as_evd(h);
		break;
	case DAT_HANDLE_TYPE_CR:
		BAD_HANDLE(dat_cr_query(h, 0, NULL), CR);
		BAD_HANDLE(dat_cr_accept(h, NULL, 0, NULL), CR);
		BAD_HANDLE(dat_cr_reject(h, 0, NULL), CR);
		BAD_HANDLE(dat_cr_handoff(h, 1), CR);
		break;
	case DAT_HANDLE_TYPE_LMR:
		BAD_HANDLE(dat_lmr_query(h, 0, NULL), LMR);
		BAD_HANDLE(dat_lmr_free(h), LMR);
		break;
	case DAT_HANDLE_TYPE_PSP:
		BAD_HANDLE(dat_psp_query(h, 0, NULL), PSP);
		BAD_HANDLE(dat_psp_free(h), PSP);
		break;
	case DAT_HANDLE_TYPE_PZ:
		BAD_HANDLE(dat_pz_query(h, 0, NULL), PZ);
		BAD_HANDLE(dat_rmr_create(h, NULL), PZ);
		BAD_HANDLE(dat_rmr_create_for_ep(h, NULL), PZ);
		BAD_HANDLE(dat_pz_free(h), PZ);
		break;
	case DAT_HANDLE_TYPE_RMR:
		BAD_HANDLE(dat_rmr_query(h, 0, NULL), RMR);
		BAD_HANDLE(dat_rmr_bind(h, NULL, NULL, 0, 0, NULL, cookie_of(0), 0, NULL), RMR);
		BAD_HANDLE(dat_rmr_free(h), RMR);
		break;
	case DAT_HANDLE_TYPE_RSP:
		BAD_HANDLE(dat_rsp_query(h, 0, NULL), RSP);
		BAD_HANDLE(dat_rsp_free(h), RSP);
		break;
	case DAT_HANDLE_TYPE_CNO:
		BAD_HANDLE(dat_cno_query(h, 0, NULL), CNO);
		BAD_HANDLE(dat_cno_modify_agent(h, DAT_OS_WAIT_PROXY_AGENT_NULL), CNO);
		BAD_HANDLE(dat_cno_wait(h, 0, NULL), CNO);
		BAD_HANDLE(dat_cno_trigger(h, NULL), CNO);
		BAD_HANDLE(dat_cno_free(h), CNO);
		break;
	case DAT_HANDLE_TYPE_SRQ:
		BAD_HANDLE(dat_srq_query(h, 0, NULL), SRQ);
		BAD_HANDLE(dat_srq_post_recv(h, 0, NULL, cookie_of(0)), SRQ);
		BAD_HANDLE(dat_srq_resize(h, 1), SRQ);
		BAD_HANDLE(dat_srq_set_lw(h, 1), SRQ);
		BAD_HANDLE(dat_srq_free(h), SRQ);
		break;
	default:
		BAD_HANDLE(dat_csp_query(h, 0, NULL), CSP);
		BAD_HANDLE(dat_csp_free(h), CSP);
	}
}

LOCAL_TEST(calls_refuse_null_and_mistyped_handles)
{
	DAT_HANDLE handles[KINDS];

	make_one_of_each(handles);
	for (int kind = 0; kind < KINDS; kind++) {
		refuse_as(kind, NULL);
		for (int other = 0; other < KINDS; other++)
			if (other != kind)
				refuse_as(kind, handles[other]);
	}
}

LOCAL_TEST(calls_refuse_freed_handles)
{
	DAT_HANDLE handles[KINDS];

	make_one_of_each(handles);
	OK(dat_cr_reject(OF(CR), 0, NULL));
	OK(dat_ep_free(OF(EP)));
	OK(dat_evd_free(OF(EVD)));
	OK(dat_lmr_free(OF(LMR)));
	OK(dat_psp_free(OF(PSP)));
	OK(dat_pz_free(OF(PZ)));
	if (OF(RMR))
		OK(dat_rmr_free(OF(RMR)));
	OK(dat_rsp_free(OF(RSP)));
	OK(dat_cno_free(OF(CNO)));
	if (OF(SRQ))
		OK(dat_srq_free(OF(SRQ)));
	OK(dat_csp_free(OF(CSP)));
	for (int kind = 0; kind < KINDS; kind++)
		if (kind != DAT_HANDLE_TYPE_IA)
			refuse_as(kind, handles[kind]);
}

LOCAL_TEST(calls_refuse_handles_of_a_closed_adapter)
{
	DAT_HANDLE handles[KINDS];

	make_one_of_each(handles);
	side_close(b);
	for (int kind = 0; kind < KINDS; kind++)
		refuse_as(kind, handles[kind]);
}

LOCAL_TEST(objects_of_two_adapters_do_not_mix)
{
	DAT_REGION_DESCRIPTION where = { .for_va = &where };
	DAT_SRQ_ATTR srq_attr = { 4, 1, 0 };
	DAT_HANDLE out = NULL;

	side_open(a);
	side_open(b);
	BAD_HANDLE(dat_ep_create(a->ia, b->pz, NULL, NULL, NULL, NULL, &out), PZ);
	BAD_HANDLE(dat_ep_create(a->ia, a->pz, b->recv_evd, NULL, NULL, NULL, &out), EVD_RECV);
	BAD_HANDLE(dat_srq_create(a->ia, b->pz, &srq_attr, &out), PZ);
	BAD_HANDLE(dat_psp_create(a->ia, 1, b->cr_evd, DAT_PSP_CONSUMER_FLAG, &out), EVD_CR);
	BAD_HANDLE(dat_lmr_create(a->ia, DAT_MEM_TYPE_VIRTUAL, where, 1, b->pz, 0, DAT_VA_TYPE_VA,
				  &out, NULL, NULL, NULL, NULL),
		   PZ);
}

LOCAL_TEST(creations_need_somewhere_to_put_the_handle)
{
	DAT_REGION_DESCRIPTION where = { .for_va = &where };
	DAT_SRQ_ATTR srq_attr = { 4, 1, 0 };
	DAT_CONN_QUAL qualifier = 0;
	DAT_HANDLE out = NULL;
	DAT_FD fd = -1;

	side_open(a);
	BAD_ARG(dat_pz_create(a->ia, NULL), 2);
	BAD_ARG(dat_evd_create(a->ia, 1, NULL, DAT_EVD_DTO_FLAG, NULL), 5);
	BAD_ARG(dat_cno_create(a->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, NULL), 3);
	BAD_ARG(dat_cno_fd_create(a->ia, NULL, &out), 2);
	BAD_ARG(dat_cno_fd_create(a->ia, &fd, NULL), 3);
	BAD_ARG(dat_ep_create(a->ia, a->pz, NULL, NULL, NULL, NULL, NULL), 7);
	BAD_ARG(dat_lmr_create(a->ia, DAT_MEM_TYPE_VIRTUAL, where, 1, a->pz, 0, DAT_VA_TYPE_VA,
			       NULL, NULL, NULL, NULL, NULL),
		8);
	BAD_ARG(dat_rmr_create(a->pz, NULL), 2);
	BAD_ARG(dat_rmr_create_for_ep(a->pz, NULL), 2);
	BAD_ARG(dat_srq_create(a->ia, a->pz, &srq_attr, NULL), 4);
	BAD_ARG(dat_psp_create_any(a->ia, NULL, a->cr_evd, DAT_PSP_CONSUMER_FLAG, &out), 2);
	BAD_ARG(dat_psp_create_any(a->ia, &qualifier, a->cr_evd, DAT_PSP_CONSUMER_FLAG, NULL), 5);
}
