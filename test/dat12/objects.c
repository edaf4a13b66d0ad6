/* SPDX-License-Identifier: BSD-2-Clause */
/* Making, querying and freeing each kind of object. */
#include "suite.h"

#include <stdatomic.h>
#include <unistd.h>

DAT_RETURN dats_get_ia_handle(unsigned long handle, DAT_IA_HANDLE *translated);

TEST(an_adapter_reports_version_1_2)
{
	GUARDED(DAT_IA_ATTR, attr);
	GUARDED(DAT_PROVIDER_ATTR, provider);
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;

	open_side(&a);
	OK(dat_ia_query(a.ia, &async_evd, DAT_IA_FIELD_IA_VENDOR_ATTR, &attr.value,
			DAT_PROVIDER_FIELD_PROVIDER_SPECIFIC_ATTR, &provider.value));
	GUARD_HOLDS(attr);
	GUARD_HOLDS(provider);
	EQUAL(async_evd, a.async_evd);
	REQUIRE(attr.value.max_mtu_size >= BUFFER_SIZE && attr.value.max_mtu_size < GIB_4);
	EQUAL(attr.value.num_vendor_attr, 0);
	EQUAL(provider.value.dapl_version_major, 1);
	EQUAL(provider.value.dapl_version_minor, 2);
	ck_assert_str_eq(provider.value.provider_name, ia_name);
	ck_assert_str_eq(provider.value.provider_specific_attr[0].name, "DAT_IB_PROVIDER_NAME");

	BAD_ARG(dat_ia_query(a.ia, NULL, DAT_IA_ALL + 1, &attr.value, 0, NULL), 3);
	BAD_ARG(dat_ia_query(a.ia, NULL, DAT_IA_ALL, NULL, 0, NULL), 4);
	BAD_ARG(dat_ia_query(a.ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL + 1, &provider.value), 5);
}

TEST(an_open_checks_the_version)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;

	FAILS_WITH(dat_ia_openv(ia_name, 8, &evd, &ia, 2, 0, DAT_FALSE), PROVIDER_NOT_FOUND,
		   MAJOR_NOT_FOUND);
	FAILS_WITH(dat_ia_openv(ia_name, 8, &evd, &ia, 1, 3, DAT_FALSE), PROVIDER_NOT_FOUND,
		   MINOR_NOT_FOUND);
	BAD_ARG(dat_ia_open(NULL, 8, &evd, &ia), 1);
	OK(dat_ia_openv(ia_name, 8, &evd, &ia, 1, 1, DAT_FALSE));
	OK(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
	FAILS_WITH(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG), INVALID_HANDLE, INVALID_HANDLE_IA);
}

TEST(handles_keep_their_type_and_context)
{
	DAT_IA_HANDLE pointer = DAT_HANDLE_NULL;
	DAT_HANDLE_TYPE type;
	DAT_CONTEXT context;

	open_side(&a);

	const DAT_HANDLE handles[] = { a.ep, a.cr_evd, a.ia, a.buffer->lmr, a.psp, a.pz };

	for (int i = 0; i < COUNT_OF(handles); i++) {
		OK(dat_get_handle_type(handles[i], &type));
		EQUAL(type, DAT_HANDLE_TYPE_EP + i);
		OK(dat_set_consumer_context(handles[i], cookie_of(GIB_4 + i)));
		OK(dat_get_consumer_context(handles[i], &context));
		EQUAL(context.as_64, GIB_4 + i);
	}
	FAILS_WITH(dat_get_handle_type(NULL, &type), INVALID_HANDLE, INVALID_HANDLE1);
	OK(dats_get_ia_handle((unsigned long)a.ia, &pointer));
	REQUIRE(pointer && pointer != a.ia);
	FAILS(dats_get_ia_handle((unsigned long)a.ia + 1, &pointer), INVALID_HANDLE);
}

TEST(a_graceful_close_follows_the_last_free)
{
	DAT_PZ_PARAM zone;
	DAT_PSP_PARAM listener;

	open_side(&a);
	OK(dat_pz_query(a.pz, DAT_PZ_FIELD_ALL, &zone));
	EQUAL(zone.ia_handle, a.ia);
	OK(dat_psp_query(a.psp, DAT_PSP_FIELD_ALL, &listener));
	EQUAL(listener.conn_qual, a.qualifier);
	EQUAL(listener.evd_handle, a.cr_evd);

	OK(dat_ep_free(a.ep));
	OK(dat_psp_free(a.psp));
	OK(dat_lmr_free(a.buffer->lmr));
	FAILS(dat_lmr_free(a.buffer->lmr), INVALID_HANDLE);
	OK(dat_pz_free(a.pz));
	OK(dat_evd_free(a.cr_evd));
	OK(dat_evd_free(a.connect_evd));
	OK(dat_evd_free(a.recv_evd));
	FAILS_WITH(dat_ia_close(a.ia, DAT_CLOSE_GRACEFUL_FLAG), INVALID_STATE,
		   INVALID_STATE_IA_IN_USE);
	OK(dat_evd_free(a.request_evd));
	OK(dat_ia_close(a.ia, DAT_CLOSE_GRACEFUL_FLAG));
	a.ia = DAT_HANDLE_NULL;
}

TEST(an_endpoint_is_queried_and_modified_by_field)
{
	GUARDED(DAT_EP_PARAM, got);
	DAT_EP_PARAM change;

	open_side(&a);
	memset(&change, JUNK, sizeof(change));
	change.recv_evd_handle = a.request_evd;
	change.ep_attr.max_recv_dtos = 5;
	change.ep_attr.max_rdma_size = 4096;
	OK(dat_ep_modify(a.ep,
			 DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS |
				 DAT_EP_FIELD_EP_ATTR_MAX_RDMA_SIZE,
			 &change));
	BAD_ARG(dat_ep_modify(a.ep, DAT_EP_FIELD_REMOTE_PORT_QUAL, &change), 2);
	BAD_ARG(dat_ep_modify(a.ep, DAT_EP_FIELD_PZ_HANDLE, NULL), 3);
	BAD_ARG(dat_ep_query(a.ep, DAT_EP_FIELD_SRQ_HANDLE << 1, &got.value), 2);

	OK(dat_ep_query(a.ep, DAT_EP_FIELD_ALL, &got.value));
	GUARD_HOLDS(got);
	EQUAL(got.value.ia_handle, a.ia);
	EQUAL(got.value.ep_state, DAT_EP_STATE_UNCONNECTED);
	EQUAL(got.value.pz_handle, a.pz);
	EQUAL(got.value.recv_evd_handle, a.request_evd);
	EQUAL(got.value.request_evd_handle, a.request_evd);
	EQUAL(got.value.connect_evd_handle, a.connect_evd);
	EQUAL(got.value.srq_handle, DAT_HANDLE_NULL);
	EQUAL(got.value.ep_attr.max_mtu_size, BUFFER_SIZE);
	EQUAL(got.value.ep_attr.max_rdma_size, 4096);
	EQUAL(got.value.ep_attr.max_recv_dtos, 5);
	EQUAL(got.value.ep_attr.max_request_dtos, DEPTH);
	EQUAL(got.value.ep_attr.max_rdma_read_out, 2);
}

TEST(an_endpoint_size_of_4_gib_does_not_wrap_round)
{
	DAT_EP_ATTR attr = usual_attr();
	DAT_EP_PARAM param;
	DAT_EP_HANDLE ep;

	open_side(&a);
	attr.max_mtu_size = GIB_4;
	attr.max_rdma_size = GIB_4 + 1;
	OK(dat_ep_query(make_ep_with(&a, &attr), DAT_EP_FIELD_EP_ATTR_ALL, &param));
	REQUIRE(param.ep_attr.max_mtu_size >= a.limits.max_mtu_size);
	REQUIRE(param.ep_attr.max_rdma_size >= a.limits.max_rdma_size);

	attr.service_type = DAT_SERVICE_TYPE_RC + 1;
	BAD_ARG(dat_ep_create(a.ia, a.pz, a.recv_evd, a.request_evd, a.connect_evd, &attr, &ep), 6);
}

TEST(a_region_reports_what_was_registered)
{
	GUARDED(DAT_LMR_PARAM, got);
	DAT_LMR_CONTEXT lmr_context;
	DAT_RMR_CONTEXT rmr_context;
	DAT_LMR_HANDLE lmr;
	DAT_VADDR address;
	DAT_VLEN length;

	open_side(&a);

	DAT_REGION_DESCRIPTION where = { .for_va = a.buffer->bytes + 3 };

	OK(dat_lmr_create(a.ia, DAT_MEM_TYPE_VIRTUAL, where, 100, a.pz, DAT_MEM_PRIV_ALL_FLAG, &lmr,
			  &lmr_context, &rmr_context, &length, &address));
	OK(dat_lmr_query(lmr, DAT_LMR_FIELD_ALL, &got.value));
	GUARD_HOLDS(got);
	EQUAL(got.value.ia_handle, a.ia);
	EQUAL(got.value.region_desc.for_va, where.for_va);
	EQUAL(got.value.length, 100);
	EQUAL(got.value.pz_handle, a.pz);
	EQUAL(got.value.mem_priv, DAT_MEM_PRIV_ALL_FLAG);
	EQUAL(got.value.lmr_context, lmr_context);
	EQUAL(got.value.rmr_context, rmr_context);
	EQUAL(got.value.registered_size, length);
	EQUAL(got.value.registered_address, address);

	BAD_ARG(dat_lmr_query(lmr, DAT_LMR_FIELD_ALL + 1, &got.value), 2);
	BAD_ARG(dat_lmr_create(a.ia, DAT_MEM_TYPE_VIRTUAL, where, 100, a.pz, 0x4000, &lmr, NULL,
			       NULL, NULL, NULL),
		6);
	BAD_ARG(dat_lmr_create(a.ia, DAT_MEM_TYPE_VIRTUAL, where, 100, a.pz, DAT_MEM_PRIV_ALL_FLAG,
			       NULL, NULL, NULL, NULL, NULL),
		7);
}

static void post_pointer(DAT_EVD_HANDLE evd, void *pointer)
{
	/* On the heap, so that a sanitizer sees a read past its 48 bytes. */
	DAT_EVENT *event = calloc(1, sizeof(*event));

	event->event_number = DAT_SOFTWARE_EVENT;
	event->event_data.software_event_data.pointer = pointer;
	OK(dat_evd_post_se(evd, event));
	free(event);
}

TEST(an_evd_carries_software_events)
{
	DAT_EVD_PARAM param;
	DAT_EVENT event;
	DAT_COUNT more;

	open_side(&a);

	DAT_EVD_HANDLE evd = make_evd(&a, 2, DAT_EVD_SOFTWARE_FLAG);

	post_pointer(evd, &a);
	post_pointer(evd, &b);
	OK(dat_evd_resize(evd, 100));
	OK(dat_evd_query(evd, DAT_EVD_FIELD_ALL, &param));
	REQUIRE(param.evd_qlen >= 100 && param.ia_handle == a.ia);
	FAILS(dat_evd_dequeue(evd, NULL), INVALID_PARAMETER);
	FAILS(dat_evd_wait(evd, 0, 1, NULL, &more), INVALID_PARAMETER);
	FAILS(dat_evd_post_se(evd, NULL), INVALID_PARAMETER);
	EQUAL(poll_for(evd, DAT_SOFTWARE_EVENT).event_data.software_event_data.pointer, &a);

	OK(dat_evd_set_unwaitable(evd));
	FAILS(dat_evd_wait(evd, 0, 1, &event, &more), INVALID_STATE);
	OK(dat_evd_clear_unwaitable(evd));
	EQUAL(expect_event(evd, DAT_SOFTWARE_EVENT).event_data.software_event_data.pointer, &b);
	FAILS(dat_evd_wait(evd, MS, 1, &event, &more), TIMEOUT_EXPIRED);
	expect_empty(evd);
}

static void note_evd(DAT_PVOID place, DAT_EVD_HANDLE evd)
{
	atomic_store((_Atomic(DAT_EVD_HANDLE) *)place, evd);
}

TEST(a_cno_wakes_a_waiter_and_calls_an_agent)
{
	static _Atomic(DAT_EVD_HANDLE) noted;
	GUARDED(DAT_CNO_PARAM, got);
	DAT_EVD_HANDLE woken = DAT_HANDLE_NULL;
	DAT_CNO_HANDLE cno;

	open_side(&a);

	DAT_EVD_HANDLE evd = make_evd(&a, 8, DAT_EVD_SOFTWARE_FLAG);

	OK(dat_cno_create(a.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
	OK(dat_cno_query(cno, DAT_CNO_FIELD_AGENT, &got.value));
	REQUIRE(!got.value.agent.proxy_agent_func);
	OK(dat_evd_modify_cno(evd, cno));
	OK(dat_evd_disable(evd));
	post_pointer(evd, NULL);
	FAILS(dat_cno_wait(cno, MS, &woken), QUEUE_EMPTY);
	poll_for(evd, DAT_SOFTWARE_EVENT);
	OK(dat_evd_enable(evd));
	post_pointer(evd, NULL);
	OK(dat_cno_wait(cno, event_timeout, &woken));
	EQUAL(woken, evd);
	poll_for(evd, DAT_SOFTWARE_EVENT);

	OK(dat_cno_modify_agent(cno, (DAT_OS_WAIT_PROXY_AGENT){ &noted, note_evd }));
	OK(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &got.value));
	GUARD_HOLDS(got);
	EQUAL(got.value.ia_handle, a.ia);
	REQUIRE(got.value.agent.instance_data == &noted &&
		got.value.agent.proxy_agent_func == note_evd);
	BAD_ARG(dat_cno_query(cno, DAT_CNO_FIELD_ALL + 1, &got.value), 2);
	post_pointer(evd, NULL);
	for (DAT_TIMEOUT waited = 0; !noted && waited < event_timeout; waited += MS)
		usleep(MS);
	EQUAL(noted, evd);

	FAILS_WITH(dat_cno_free(cno), INVALID_STATE, INVALID_STATE_CNO_IN_USE);
	OK(dat_evd_free(evd));
	OK(dat_cno_free(cno));
}
