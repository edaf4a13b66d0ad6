/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening, querying and closing an adapter. */
#include "harness/entries.h"
#include "suite.h"

#include <dat2/dat_registry.h>

TEST(a_failed_open_leaves_nothing)
{
	DAT_EVD_HANDLE async_evd = NULL;
	DAT_IA_HANDLE ia = NULL;
	int descriptors = count_entries("/proc/self/fd");

	FAILS(dat_ia_open("no-such-adapter", 8, &async_evd, &ia), PROVIDER_NOT_FOUND);
	FAILS(dat_ia_openv(ia_name, 8, &async_evd, &ia, 1, 2, DAT_FALSE), PROVIDER_NOT_FOUND);
	BAD_ARG(dat_ia_open(NULL, 8, &async_evd, &ia), 1);
	BAD_ARG(dat_ia_open(ia_name, 0, &async_evd, &ia), 2);
	BAD_ARG(dat_ia_open(ia_name, 8, NULL, &ia), 3);
	BAD_HANDLE(dat_ia_open(ia_name, 8, &async_evd, NULL), IA);
	FAILS(dat_ia_open(ia_name, INT32_MAX, &async_evd, &ia), INSUFFICIENT_RESOURCES);
	EQUAL(async_evd, NULL);
	EQUAL(count_entries("/proc/self/fd"), descriptors);
	connect_pair(a, b);
	exchange(a, b, 10);
}

LOCAL_TEST(the_registry_lists_the_adapter)
{
	DAT_COUNT total = 0;
	DAT_COUNT count = 0;
	int found = 0;

	FAILS(dat_registry_list_providers(0, &total, NULL), INVALID_PARAMETER);
	REQUIRE(total > 0);

	DAT_PROVIDER_INFO entries[total];
	DAT_PROVIDER_INFO *list[total];
	for (int i = 0; i < total; i++)
		list[i] = &entries[i];
	OK(dat_registry_list_providers(total, &count, list));
	EQUAL(count, total);
	for (int i = 0; i < total; i++)
		found += !strcmp(entries[i].ia_name, ia_name) && entries[i].dapl_version_major == 2;
	REQUIRE(found);

	DAT_PROVIDER_INFO first = entries[0];
	OK(dat_registry_list_providers(1, &count, list));
	EQUAL(count, 1);
	REQUIRE(!strcmp(entries[0].ia_name, first.ia_name));
}

LOCAL_TEST(an_adapter_has_no_standby)
{
	DAT_HA_RELATIONSHIP related = DAT_HA_CONFLICTING;

	side_open(a);
	OK(dat_registry_providers_related(ia_name, ia_name, &related));
	EQUAL(related, DAT_HA_FALSE);
}

LOCAL_TEST(the_async_evd_is_made_shared_or_absent)
{
	DAT_EVD_HANDLE evd = NULL;
	DAT_IA_HANDLE ia = NULL;
	DAT_EVD_PARAM param;

	side_open(a);
	OK(dat_ia_query(a->ia, &evd, 0, NULL, 0, NULL));
	EQUAL(evd, a->async_evd);
	OK(dat_evd_query(evd, DAT_EVD_FIELD_ALL, &param));
	REQUIRE(param.evd_qlen >= 8 && param.evd_flags & DAT_EVD_ASYNC_FLAG && !param.cno_handle);

	OK(dat_ia_open(ia_name, 8, &evd, &ia));
	EQUAL(evd, a->async_evd);
	OK(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
	expect_empty(a->async_evd);

	evd = DAT_EVD_ASYNC_EXISTS;
	OK(dat_ia_open(ia_name, 8, &evd, &ia));
	OK(dat_ia_query(ia, &evd, 0, NULL, 0, NULL));
	EQUAL(evd, DAT_EVD_OUT_OF_SCOPE);
	OK(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));

	evd = a->recv_evd;
	BAD_HANDLE(dat_ia_open(ia_name, 8, &evd, &ia), EVD_ASYNC);
}

LOCAL_TEST(every_limit_is_reported)
{
	DAT_IA_ATTR attr;

	side_open(a);
	memset(&attr, 0xa5, sizeof(attr));
	OK(dat_ia_query(a->ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL));

	const DAT_COUNT counts[] = { attr.max_eps,
				     attr.max_dto_per_ep,
				     attr.max_rdma_read_per_ep_in,
				     attr.max_rdma_read_per_ep_out,
				     attr.max_evds,
				     attr.max_evd_qlen,
				     attr.max_iov_segments_per_dto,
				     attr.max_lmrs,
				     attr.max_pzs,
				     attr.max_iov_segments_per_rdma_read,
				     attr.max_iov_segments_per_rdma_write,
				     attr.max_rdma_read_in,
				     attr.max_rdma_read_out };
	for (int i = 0; i < COUNT_OF(counts); i++)
		if (counts[i] < 1)
			FAIL("limit %d is %d", i, counts[i]);
	REQUIRE(attr.max_rmrs >= 0);
	EQUAL(attr.max_srqs > 0, has(SHARED_RECEIVE_QUEUES));
	REQUIRE(!attr.max_srqs || (attr.max_ep_per_srq > 0 && attr.max_recv_per_srq > 0));
	REQUIRE(attr.adapter_name[0] && memchr(attr.adapter_name, 0, DAT_NAME_MAX_LENGTH));
	REQUIRE(attr.vendor_name[0] && memchr(attr.vendor_name, 0, DAT_NAME_MAX_LENGTH));
	REQUIRE(attr.ia_address_ptr->sa_family == AF_INET ||
		attr.ia_address_ptr->sa_family == AF_INET6);
	REQUIRE(attr.max_message_size >= MIB && attr.max_rdma_size >= MIB);
	REQUIRE(attr.max_lmr_block_size >= attr.max_message_size);
	REQUIRE(attr.max_lmr_virtual_address >= (uintptr_t)a->buffer->bytes);
	REQUIRE(attr.max_rmr_target_address >= (uintptr_t)a->buffer->bytes);
	REQUIRE(attr.zb_supported <= DAT_TRUE &&
		attr.max_rdma_read_per_ep_in_guaranteed <= DAT_TRUE);
	REQUIRE(attr.num_transport_attr >= 0 && attr.num_vendor_attr >= 0);
	EQUAL(attr.extension_supported, DAT_EXTENSION_IB);
	EQUAL(attr.extension_version, DAT_IB_EXTENSION_VERSION);
}

LOCAL_TEST(every_feature_is_reported)
{
	DAT_PROVIDER_ATTR attr;

	side_open(a);
	memset(&attr, 0xa5, sizeof(attr));
	OK(dat_ia_query(a->ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, &attr));
	REQUIRE(!strcmp(attr.provider_name, ia_name));
	EQUAL(attr.dapl_version_major, 2);
	EQUAL(attr.dapl_version_minor, 0);
	EQUAL(attr.lmr_mem_types_supported, DAT_MEM_TYPE_LMR | DAT_MEM_TYPE_SHARED_VIRTUAL);
	EQUAL(attr.iov_ownership_on_return, DAT_IOV_CONSUMER);
	EQUAL(attr.dat_qos_supported, DAT_QOS_BEST_EFFORT);
	EQUAL(attr.completion_flags_supported, 0x1f);
	REQUIRE(attr.max_private_data_size >= 48);
	EQUAL(attr.ep_creator, DAT_PSP_CREATES_EP_IFASKED);
	EQUAL(attr.pz_support, DAT_PZ_UNIQUE);
	EQUAL(DAT_OPTIMAL_ALIGNMENT % attr.optimal_buffer_alignment, 0);
	for (int i = 0; i < 36; i++)
		EQUAL(attr.evd_stream_merging_supported[i / 6][i % 6], DAT_TRUE);
	REQUIRE(attr.srq_supported <= DAT_TRUE);
	EQUAL(attr.srq_ep_pz_difference_supported, attr.srq_supported);
	EQUAL(attr.srq_watermarks_supported > 0, attr.srq_supported);
	EQUAL(attr.srq_info_supported > 0, attr.srq_supported);
	REQUIRE(attr.ep_recv_info_supported > 0);
	REQUIRE(attr.dto_async_return_guaranteed <= DAT_TRUE && attr.is_signal_safe <= DAT_TRUE);
	REQUIRE(attr.rdma_write_for_rdma_read_req <= DAT_TRUE &&
		attr.rdma_read_lmr_rmr_context_exposure <= DAT_TRUE);
	REQUIRE(attr.rmr_scope_supported <= DAT_RMR_SCOPE_ANY);
	REQUIRE(!attr.lmr_sync_req && !attr.supports_multipath && !attr.ha_supported &&
		!attr.ha_loadbalancing);
}

/* Otherwise a feature could be lost, and its tests skipped, without anyone noticing. */
LOCAL_TEST(a_software_adapter_lacks_nothing)
{
	if (!is_software_adapter())
		skip("a device may lack features");
	for (int feature = 0; feature < FEATURE_COUNT; feature++)
		if (!has(feature))
			FAIL("feature %d is not advertised", feature);
}

static void check_offer(enum feature feature, DAT_RETURN ret)
{
	if (has(feature))
		OK(ret);
	else
		FAILS(ret, MODEL_NOT_SUPPORTED);
}

TEST(what_is_not_advertised_is_refused)
{
	static const int operations[] = { DAT_IB_DTO_FETCH_ADD, DAT_IB_DTO_CMP_SWAP,
					  DAT_IB_DTO_RDMA_WRITE_IMMED };
	DAT_EP_ATTR datagrams = datagram_attr();
	DAT_SRQ_ATTR srq_attr = { 4, 1, 0 };
	DAT_HANDLE object = NULL;

	connect_pair(a, b);
	for (int i = 0; i < COUNT_OF(operations); i++)
		if (!has_operation(operations[i]))
			FAILS(post(a, operations[i], 0, 8, 1), MODEL_NOT_SUPPORTED);
	check_offer(DATAGRAMS, dat_ep_create(a->ia, a->pz, a->recv_evd, a->request_evd,
					     a->connect_evd, &datagrams, &object));
	check_offer(SHARED_RECEIVE_QUEUES, dat_srq_create(a->ia, a->pz, &srq_attr, &object));
	check_offer(ZONE_WINDOWS, dat_rmr_create(a->pz, &object));
	check_offer(ENDPOINT_WINDOWS, dat_rmr_create_for_ep(a->pz, &object));
	exchange(a, b, 100);
}

static void check_named_attrs(const DAT_IA_ATTR *adapter, const DAT_PROVIDER_ATTR *attr)
{
	static const char *const flags[] = {
		"DAT_IB_RDMA_READ",   "DAT_EXTENSION_INTERFACE",    DAT_IB_ATTR_COUNTERS,
		DAT_NG_ATTR_EVD_PEEK, DAT_NG_ATTR_EVD_DEQUEUE_MANY, DAT_NG_ATTR_ERROR_COUNTERS
	};
	static const struct {
		const char *name;
		enum feature feature;
	} optional[] = {
		{ DAT_IB_ATTR_FETCH_AND_ADD, ATOMICS },
		{ DAT_IB_ATTR_CMP_AND_SWAP, ATOMICS },
		{ DAT_IB_ATTR_IMMED_DATA, IMMEDIATE_DATA },
		{ DAT_IB_ATTR_UD, DATAGRAMS },
	};
	const char *const values[][2] = {
		{ "DAT_IB_DEVICE_NAME", adapter->adapter_name },
		{ "DAT_IB_CONNECTIVITY_MODE", "DIRECT" },
		{ "DAT_IB_PORT_STATUS", "ACTIVE" },
	};

	for (int i = 0; i < COUNT_OF(flags); i++)
		ck_assert_pstr_eq(named_attr(attr, flags[i]), "TRUE");
	for (int i = 0; i < COUNT_OF(optional); i++)
		ck_assert_pstr_eq(named_attr(attr, optional[i].name),
				  has(optional[i].feature) ? "TRUE" : "FALSE");
	for (int i = 0; i < COUNT_OF(values); i++)
		ck_assert_pstr_eq(named_attr(attr, values[i][0]), values[i][1]);
	REQUIRE(*named_attr(attr, "DAT_IB_PROVIDER_NAME"));
	EQUAL(strspn(named_attr(attr, "DAT_IB_NODE_GUID"), "0123456789abcdef:"), 19);
	EQUAL(strspn(named_attr(attr, "DAT_IB_GID"), "0123456789abcdef:"), 39);
	REQUIRE(strtol(named_attr(attr, "DAT_IB_TRANSPORT_MTU"), NULL, 10) >= 256);
	REQUIRE(strtol(named_attr(attr, "DAT_IB_PORT_NUMBER"), NULL, 10) >= 1);
	for (int i = 0; i < attr->num_provider_specific_attr; i++)
		REQUIRE(!strstr(attr->provider_specific_attr[i].name, "DAT_COLL"));
}

LOCAL_TEST(named_attributes_outlast_another_adapter)
{
	side_open(a);
	side_open(b);

	DAT_PROVIDER_ATTR attr = provider_attr(a);
	REQUIRE(provider_attr(b).provider_specific_attr != attr.provider_specific_attr);
	side_close(b);
	check_named_attrs(&a->limits, &attr);
}

LOCAL_TEST(a_query_only_open_tells_the_same)
{
	DAT_IA_HANDLE ia = NULL;
	DAT_IA_ATTR limits;
	DAT_PROVIDER_ATTR attr;
	int threads = count_entries("/proc/self/task");

	OK(dat_ib_open_query(ia_name, &ia, DAT_IA_FIELD_ALL, &limits, DAT_PROVIDER_FIELD_ALL,
			     &attr));
	EQUAL(count_entries("/proc/self/task"), threads);
	side_open(a);
	check_named_attrs(&a->limits, &attr);
	EQUAL(limits.max_dto_per_ep, a->limits.max_dto_per_ep);
	EQUAL(limits.max_message_size, a->limits.max_message_size);
	EQUAL(attr.max_private_data_size, provider_attr(a).max_private_data_size);
	OK(dat_ib_close_query(ia));
	FAILS(dat_ib_open_query(ia_name, &ia, 0, NULL, 0, NULL), INVALID_PARAMETER);
	FAILS(dat_ib_open_query("no-such-adapter", &ia, DAT_IA_FIELD_ALL, &limits, 0, NULL),
	      PROVIDER_NOT_FOUND);
}

LOCAL_TEST(query_masks_may_be_partial_or_zero)
{
	DAT_IA_ATTR limits = { 0 };
	DAT_PROVIDER_ATTR attr = { 0 };

	side_open(a);
	OK(dat_ia_query(a->ia, NULL, DAT_IA_FIELD_IA_MAX_EPS, &limits,
			DAT_PROVIDER_FIELD_SRQ_SUPPORTED, &attr));
	EQUAL(limits.max_eps, a->limits.max_eps);
	EQUAL(attr.srq_supported, has(SHARED_RECEIVE_QUEUES));
	OK(dat_ia_query(a->ia, NULL, 0, NULL, 0, NULL));
	BAD_ARG(dat_ia_query(a->ia, NULL, DAT_IA_FIELD_ALL + 1, &limits, 0, NULL), 3);
	BAD_ARG(dat_ia_query(a->ia, NULL, DAT_IA_FIELD_ALL, NULL, 0, NULL), 4);
	BAD_ARG(dat_ia_query(a->ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL + 1, &attr), 5);
	BAD_ARG(dat_ia_query(a->ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, NULL), 6);
}

LOCAL_TEST(a_graceful_close_waits_for_every_object)
{
	DAT_SRQ_ATTR srq_attr = { 4, 1, 0 };
	DAT_EVD_HANDLE async_evd = NULL;
	DAT_IA_HANDLE ia = NULL;
	DAT_HANDLE object = NULL;
	DAT_PZ_HANDLE pz = NULL;

	OK(dat_ia_open(ia_name, 8, &async_evd, &ia));
	BAD_ARG(dat_ia_close(ia, 2), 2);
	OK(dat_cno_create(ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &object));
	BAD_STATE(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG), IA_IN_USE);
	OK(dat_cno_free(object));
	OK(dat_evd_create(ia, 1, NULL, DAT_EVD_DTO_FLAG, &object));
	BAD_STATE(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG), IA_IN_USE);
	OK(dat_evd_free(object));
	OK(dat_pz_create(ia, &pz));
	if (has(SHARED_RECEIVE_QUEUES)) {
		OK(dat_srq_create(ia, pz, &srq_attr, &object));
		BAD_STATE(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG), IA_IN_USE);
		BAD_STATE(dat_pz_free(pz), PZ_IN_USE);
		OK(dat_srq_free(object));
	}
	BAD_STATE(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG), IA_IN_USE);
	OK(dat_pz_free(pz));
	OK(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
	BAD_HANDLE(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG), IA);
}

TEST(objects_in_use_are_not_freed)
{
	connect_pair(a, b);
	BAD_STATE(dat_pz_free(b->pz), PZ_IN_USE);
	BAD_STATE(dat_evd_free(b->async_evd), EVD_IN_USE);
	BAD_STATE(dat_evd_free(b->cr_evd), EVD_IN_USE);
	BAD_STATE(dat_evd_free(b->connect_evd), EVD_IN_USE);
	BAD_STATE(dat_evd_free(b->recv_evd), EVD_IN_USE);
	BAD_STATE(dat_evd_free(b->request_evd), EVD_IN_USE);
	BAD_STATE(dat_ia_close(b->ia, DAT_CLOSE_GRACEFUL_FLAG), IA_IN_USE);
	exchange(a, b, 1000);

	OK(dat_psp_free(b->psp));
	OK(dat_ep_free(b->ep));
	OK(dat_evd_free(b->cr_evd));
	OK(dat_evd_free(b->connect_evd));
	OK(dat_evd_free(b->recv_evd));
	OK(dat_evd_free(b->request_evd));
	BAD_STATE(dat_pz_free(b->pz), PZ_IN_USE);
	OK(dat_lmr_free(b->buffer->lmr));
	OK(dat_pz_free(b->pz));
	OK(dat_ia_close(b->ia, DAT_CLOSE_GRACEFUL_FLAG));
	b->ia = NULL;
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
}

static void open_everything(void)
{
	DAT_FD fd = -1;

	connect_pair(a, b);
	make_fd_cno(b, b->recv_evd, &fd);
	if (has(SHARED_RECEIVE_QUEUES))
		make_srq(b, 4, 0);
	if (b->limits.max_rmrs)
		make_rmr(b);
	exchange(a, b, 5000);
	OK(post(b, DAT_DTO_RECEIVE, 0, 10, 1));
	if (has(RNR_RETRY))
		OK(post(b, DAT_DTO_SEND, 0, 5000, 2));
	start_connect(make_ep(a, usual_attr()), b);
	await_peek(b->cr_evd);
}

LOCAL_TEST(an_abrupt_close_leaves_nothing)
{
	int descriptors = 0;
	int threads = 0;

	/* The first round lets the libraries beneath make what they keep for good. */
	for (int round = 0; round < 2; round++) {
		descriptors = count_entries("/proc/self/fd");
		threads = count_entries("/proc/self/task");
		open_everything();
		BAD_STATE(dat_ia_close(b->ia, DAT_CLOSE_GRACEFUL_FLAG), IA_IN_USE);
		side_close(b);
		side_close(a);
	}
	EVENTUALLY(count_entries("/proc/self/fd") <= descriptors);
	EVENTUALLY(count_entries("/proc/self/task") <= threads);
}

TEST(exit_is_clean_with_objects_open)
{
	/* The buffers stay registered to the end, so a leak checker must still find them. */
	static struct buffer *volatile kept[2] __attribute__((used));

	open_everything();
	kept[0] = a->buffers;
	kept[1] = b->buffers;
	a->ia = b->ia = NULL;
	a->buffers = b->buffers = NULL;
}

LOCAL_TEST(every_code_has_a_name)
{
	const char *type = NULL;
	const char *subtype = NULL;

	OK(dat_strerror(DAT_CLASS_ERROR | DAT_INVALID_STATE | DAT_INVALID_STATE_EP_EVD_RECV, &type,
			&subtype));
	ck_assert_str_eq(type, "DAT_INVALID_STATE");
	ck_assert_str_eq(subtype, "DAT_INVALID_STATE_EP_EVD_RECV");
	for (DAT_RETURN code = 0; code <= DAT_COMM_NOT_SUPPORTED; code += DAT_ABORT)
		OK(dat_strerror(code, &type, NULL));
	for (DAT_RETURN code = 0; code <= DAT_THREAD_SAFETY_NOT_FOUND; code++)
		OK(dat_strerror(DAT_ABORT | code, &type, &subtype));
	FAILS(dat_strerror(DAT_COMM_NOT_SUPPORTED + DAT_ABORT, &type, &subtype), INVALID_PARAMETER);
}
