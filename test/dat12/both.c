/* SPDX-License-Identifier: BSD-2-Clause */
/* A process that holds both libraries, and values that exist only in DAT 2.0. */
#include "dat2_side.h"
#include "suite.h"

#include <dat/dat_registry.h>
#include <pthread.h>

/* DAT 2.0's numbers, which this file cannot take from its headers. */
enum {
	DAT2_HA_DOWN_TO_1 = 0x8101,
	DAT2_EXTENSION_EVENT = 0x20000,
	DAT2_IB_DTO_EVENT = 0x40001,
	DAT2_DTO_ERR_LOCAL_MM_ERROR = 12,
	DAT2_PORT_IN_USE = 0x160000,
	DAT2_NOT_IMPLEMENTED = 0x3fff0000,
	DAT2_INVALID_HANDLE_CSP = 26,
	DAT2_INVALID_STATE_SRQ_SHUTDOWN = 88,
};

static void echo(void)
{
	dat2_echo(ia_name, b.limits.ia_address_ptr, b.qualifier);
}

static void *echo_in_thread(void *unused)
{
	echo();
	return unused;
}

static void use_the_echo(void)
{
	accept_next(&b);
	fill(b.buffer->bytes, 1234, 1);
	OK(post(&b, DAT_DTO_RECEIVE, 4096, 4096, 1));
	OK(post(&b, DAT_DTO_SEND, 0, 1234, 2));
	expect_done(&b, DAT_DTO_RECEIVE, 1234, 1);
	EQUAL(memcmp(b.buffer->bytes + 4096, b.buffer->bytes, 1234), 0);
	OK(dat_ep_disconnect(b.ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_event(b.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST(a_dat_2_0_peer_in_another_process)
{
	pid_t peer = start_client(echo);

	use_the_echo();
	require_clean_exit(peer);
}

TEST(a_dat_2_0_peer_in_this_process)
{
	pthread_t peer;

	open_side(&b);
	EQUAL(pthread_create(&peer, NULL, echo_in_thread, NULL), 0);
	use_the_echo();
	EQUAL(pthread_join(peer, NULL), 0);
}

static DAT_RETURN translated(DAT_HANDLE handle, uint32_t code)
{
	scripted_return(code);
	return dat_pz_free(handle);
}

SCRIPTED_TEST(every_subtype_keeps_its_name)
{
	DAT_HANDLE handle = scripted_register();
	const char *type, *name;
	uint32_t subtype;

	for (subtype = 0; dat2_subtype_name(subtype); subtype++) {
		if (subtype == DAT2_INVALID_HANDLE_CSP ||
		    subtype == DAT2_INVALID_STATE_SRQ_SHUTDOWN)
			continue;
		OK(dat_strerror(translated(handle, DAT_ABORT | subtype), &type, &name));
		ck_assert_str_eq(name, dat2_subtype_name(subtype));
	}
	EQUAL(translated(handle, DAT_ABORT | (subtype - 1)),
	      DAT_ABORT | DAT_THREAD_SAFETY_NOT_FOUND);
	OK(dat_strerror(DAT_CLASS_ERROR | DAT_INVALID_HANDLE | DAT_INVALID_HANDLE1, &type, &name));
	ck_assert_str_eq(type, "DAT_INVALID_HANDLE");
	ck_assert_str_eq(name, "DAT_INVALID_HANDLE1");
	FAILS(dat_strerror(DAT_THREAD_SAFETY_NOT_FOUND + 1, &type, &name), INVALID_PARAMETER);
	FAILS(dat_strerror(DAT_SUBTYPE_MASK, &type, &name), INVALID_PARAMETER);
}

SCRIPTED_TEST(codes_that_1_2_lacks_become_the_nearest)
{
	DAT_HANDLE handle = scripted_register();
	const char *type, *name;

	EQUAL(translated(handle, DAT_CONN_QUAL_IN_USE), DAT_CONN_QUAL_IN_USE);
	EQUAL(translated(handle, DAT_CLASS_ERROR | DAT2_NOT_IMPLEMENTED), DAT_NOT_IMPLEMENTED);
	FAILS_WITH(translated(handle, DAT_CLASS_ERROR | DAT2_PORT_IN_USE), INTERNAL_ERROR,
		   NO_SUBTYPE);
	EQUAL(translated(handle, DAT_INVALID_HANDLE | DAT2_INVALID_HANDLE_CSP), DAT_INVALID_HANDLE);
	EQUAL(translated(handle, DAT_INVALID_STATE | DAT2_INVALID_STATE_SRQ_SHUTDOWN),
	      DAT_INVALID_STATE | DAT_INVALID_STATE_SRQ_ERROR);
	OK(dat_strerror(DAT_NOT_IMPLEMENTED, &type, &name));
	ck_assert_str_eq(type, "DAT_NOT_IMPLEMENTED");
	FAILS(dat_strerror(DAT2_PORT_IN_USE, &type, &name), INVALID_PARAMETER);
}

SCRIPTED_TEST(events_of_failed_devices_and_networks_arrive)
{
	DAT_EVD_HANDLE evd = scripted_register();

	scripted_event(DAT_CONNECTION_EVENT_UNREACHABLE, 5);

	DAT_EVENT event = expect_event(evd, DAT_CONNECTION_EVENT_UNREACHABLE);

	REQUIRE(CONNECTION(event).ep_handle == evd && CONNECTION(event).private_data_size == 5);
	for (int number = DAT_ASYNC_ERROR_EVD_OVERFLOW;
	     number <= DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR; number++) {
		scripted_event(number, DAT_IA_OTHER_ERROR);
		event = poll_for(evd, number);
		REQUIRE(ASYNC(event).dat_handle == evd &&
			ASYNC(event).reason == DAT_IA_OTHER_ERROR);
	}

	scripted_event(DAT_DTO_COMPLETION_EVENT, DAT2_DTO_ERR_LOCAL_MM_ERROR);
	event = poll_for(evd, DAT_DTO_COMPLETION_EVENT);
	EQUAL(DTO(event).status, DAT_DTO_ERR_LOCAL_PROTECTION);
	EQUAL(DTO(event).transfered_length, UINT32_MAX);
	scripted_event(DAT_RMR_BIND_COMPLETION_EVENT, DAT2_DTO_ERR_LOCAL_MM_ERROR);
	event = poll_for(evd, DAT_RMR_BIND_COMPLETION_EVENT);
	EQUAL(event.event_data.rmr_completion_event_data.status, DAT_RMR_OPERATION_FAILED);
}

SCRIPTED_TEST(events_that_1_2_lacks_are_dropped)
{
	DAT_EVD_HANDLE evd = scripted_register();
	DAT_EVENT event;
	DAT_COUNT more;

	for (int round = 0; round < 2; round++) {
		scripted_event(DAT2_HA_DOWN_TO_1, 0);
		scripted_event(DAT2_IB_DTO_EVENT, 0);
		scripted_event(DAT_DTO_COMPLETION_EVENT, 0);
		EQUAL((round ? poll_event : next_event)(evd).event_number,
		      DAT_DTO_COMPLETION_EVENT);
	}
	scripted_event(DAT2_EXTENSION_EVENT, 0);
	expect_empty(evd);
	scripted_event(DAT2_EXTENSION_EVENT, 0);
	FAILS(dat_evd_wait(evd, MS, 1, &event, &more), TIMEOUT_EXPIRED);
}

SCRIPTED_TEST(states_and_masks_are_translated)
{
	DAT_HANDLE handle = scripted_register();
	DAT_EP_PARAM ep;
	DAT_LMR_PARAM lmr;
	DAT_SRQ_PARAM srq;

	EQUAL(state_of(handle), DAT_EP_STATE_CONNECTED);
	OK(dat_ep_query(handle, DAT_EP_FIELD_ALL, &ep));
	EQUAL(ep.ep_state, DAT_EP_STATE_CONNECTED);
	EQUAL(scripted_masks[0], 0x7ffffffb);
	OK(dat_ep_query(handle, DAT_EP_FIELD_EP_STATE | DAT_EP_FIELD_SRQ_HANDLE, &ep));
	EQUAL(scripted_masks[0], 0x802);
	OK(dat_lmr_query(handle, DAT_LMR_FIELD_MEM_PRIV | DAT_LMR_FIELD_LMR_CONTEXT, &lmr));
	EQUAL(scripted_masks[0], 0xa0);
	OK(dat_srq_query(handle, DAT_SRQ_FIELD_ALL, &srq));
	EQUAL(srq.srq_state, DAT_SRQ_STATE_ERROR);
}

SCRIPTED_TEST(attributes_land_in_their_places)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_PROVIDER_ATTR provider;
	DAT_IA_ATTR attr;
	DAT_IA_HANDLE ia;

	scripted_register();
	OK(dat_ia_open("scripted", 8, &evd, &ia));
	OK(dat_ia_query(ia, NULL, DAT_IA_ALL, &attr, DAT_PROVIDER_FIELD_ALL, &provider));
	EQUAL(scripted_masks[0], UINT64_C(0x3c7fffffff));
	EQUAL(scripted_masks[1], 0x60ffffff);

	const uint64_t numbered[] = {
		attr.max_evd_qlen,       attr.max_lmrs,
		attr.max_lmr_block_size, attr.max_pzs,
		attr.max_mtu_size,       attr.max_rdma_size,
		attr.max_rmrs,           attr.max_rdma_read_per_ep_out_guaranteed,
		attr.num_transport_attr, attr.num_vendor_attr
	};

	for (int i = 0; i < COUNT_OF(numbered); i++)
		EQUAL(numbered[i], i + 1);
	EQUAL(attr.max_iov_segments_per_dto, 64);
	EQUAL(provider.rdma_write_for_rdma_read_req, 1);
	EQUAL(provider.num_provider_specific_attr, 2);
	EQUAL(provider.completion_flags_supported, 0x1f);
}

SCRIPTED_TEST(a_1_2_provider_is_refused)
{
	static const DAT_PROVIDER table = { .device_name = "old" };
	const DAT_PROVIDER_INFO info = { "old", 1, 2, DAT_FALSE };
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;

	FAILS(dat_registry_add_provider(&table, &info), MODEL_NOT_SUPPORTED);
	FAILS_WITH(dat_ia_open("old", 8, &evd, &ia), PROVIDER_NOT_FOUND, NAME_NOT_REGISTERED);
	FAILS(dat_registry_remove_provider(&table, &info), PROVIDER_NOT_FOUND);
	BAD_ARG(dat_registry_add_provider(&table, NULL), 2);
	BAD_ARG(dat_registry_list_providers(8, NULL, NULL), 2);
}
