/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Carries arguments and results between the test and the child.
 *
 * The test sees a handle of the child with its top bit set, which no 64-bit pointer has. A result
 * that points into the child's library, such as an event's private data, points to a copy instead.
 */
#include "call.h"

#include <netinet/in.h>
#include <pthread.h>
#include <string.h>

#define REMOTE_BIT (~(UINTPTR_MAX >> 1))

enum {
	EXPORTS = 2048,
	EXPORT_SIZE = 1024,
};

static DAT_HANDLE handle_from(uintptr_t bits)
{
	return cookie_of(bits).as_ptr;
}

bool is_remote(DAT_HANDLE handle)
{
	return (uintptr_t)handle & REMOTE_BIT;
}

DAT_HANDLE unwrap_handle(DAT_HANDLE handle)
{
	if (!handle)
		return handle;
	if (!is_remote(handle))
		FAIL("a call mixes the handles of two processes; it belongs in a LOCAL_TEST");
	return handle_from((uintptr_t)handle & ~REMOTE_BIT);
}

void export_handle(void *result)
{
	DAT_HANDLE *handle = result;

	if (*handle)
		*handle = handle_from((uintptr_t)*handle | REMOTE_BIT);
}

void *pass_memory(struct call *call, const void *original, size_t size, DAT_COUNT count,
		  export_fn *export)
{
	if (!original)
		return NULL;

	size_t items = count < 0 ? 0 : count;
	void *copy = call->memory + call->memory_used;

	call->memory_used += (size * items + 15) / 16 * 16;
	if (call->memory_used > CALL_MEMORY_SIZE || call->pointee_count == CALL_POINTERS)
		FAIL("a call's arguments are too large for the second process");
	call->pointees[call->pointee_count++] =
		(struct pointee){ (void *)original, copy, size, items, export };
	return memcpy(copy, original, size * items);
}

static size_t address_size(const DAT_SOCK_ADDR *address)
{
	return address && address->sa_family == AF_INET6 ? sizeof(struct sockaddr_in6)
							 : sizeof(*address);
}

DAT_IA_ADDRESS_PTR pass_address(struct call *call, DAT_IA_ADDRESS_PTR address)
{
	return pass_memory(call, address, address_size(address), 1, NULL);
}

const DAT_EP_PARAM *pass_ep_param(struct call *call, const DAT_EP_PARAM *param,
				  DAT_EP_PARAM_MASK mask)
{
	DAT_EP_PARAM *copy = pass_memory(call, param, sizeof(*param), 1, NULL);

	if (!copy)
		return NULL;
	/* The copy is about to differ from the original, and must not be taken for a result. */
	call->pointee_count--;
	if (mask & DAT_EP_FIELD_PZ_HANDLE)
		copy->pz_handle = unwrap_handle(copy->pz_handle);
	if (mask & DAT_EP_FIELD_RECV_EVD_HANDLE)
		copy->recv_evd_handle = unwrap_handle(copy->recv_evd_handle);
	if (mask & DAT_EP_FIELD_REQUEST_EVD_HANDLE)
		copy->request_evd_handle = unwrap_handle(copy->request_evd_handle);
	if (mask & DAT_EP_FIELD_CONNECT_EVD_HANDLE)
		copy->connect_evd_handle = unwrap_handle(copy->connect_evd_handle);
	return copy;
}

DAT_REGION_DESCRIPTION pass_region(DAT_REGION_DESCRIPTION region, DAT_MEM_TYPE type)
{
	if (type == DAT_MEM_TYPE_LMR)
		region.for_lmr_handle = unwrap_handle(region.for_lmr_handle);
	return region;
}

void export_results(struct call *call)
{
	for (int i = 0; i < call->pointee_count; i++) {
		const struct pointee *pointee = &call->pointees[i];

		for (size_t item = 0; pointee->export && item < pointee->count; item++)
			pointee->export((char *)pointee->copy + item * pointee->size);
	}
}

/* Only what the call changed is written, since an input may be in read-only memory. */
void copy_results_back(const struct call *call)
{
	for (int i = 0; i < call->pointee_count; i++) {
		const struct pointee *pointee = &call->pointees[i];
		size_t size = pointee->size * pointee->count;

		if (memcmp(pointee->original, pointee->copy, size) != 0)
			memcpy(pointee->original, pointee->copy, size);
	}
}

static char (*export_copies)[EXPORT_SIZE];

void prepare_exports(void)
{
	export_copies = shared_memory(EXPORTS * sizeof(*export_copies));
}

/* Each address in the library has one copy, which is refreshed, so a polling loop uses no more. */
static void *export_memory(const void *source, size_t size)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static const void *sources[EXPORTS];
	int i = 0;

	if (!source)
		return NULL;
	pthread_mutex_lock(&lock);
	while (i < EXPORTS && sources[i] && sources[i] != source)
		i++;
	REQUIRE(i < EXPORTS && size <= EXPORT_SIZE);
	sources[i] = source;
	memcpy(export_copies[i], source, size);
	pthread_mutex_unlock(&lock);
	return export_copies[i];
}

static void export_address(DAT_IA_ADDRESS_PTR *address)
{
	*address = export_memory(*address, address_size(*address));
}

static void export_private_data(DAT_PVOID *data, DAT_COUNT size)
{
	if (size > 0)
		*data = export_memory(*data, size);
}

#define EXPORT_HANDLES(...)                                                                        \
	for (DAT_HANDLE **next_ = (DAT_HANDLE *[]){ __VA_ARGS__, NULL }; *next_; next_++)          \
	export_handle(*next_)

void export_event(void *result)
{
	DAT_EVENT *event = result;

	export_handle(&event->evd_handle);
	switch ((int)event->event_number) {
	case 0: /* an entry that dat_ng_evd_dequeue_many() did not fill */
	case DAT_SOFTWARE_EVENT:
		break;
	case DAT_DTO_COMPLETION_EVENT:
	case DAT_IB_DTO_EVENT:
		export_handle(&DTO(*event).ep_handle);
		break;
	case DAT_RMR_BIND_COMPLETION_EVENT:
		export_handle(&event->event_data.rmr_completion_event_data.rmr_handle);
		break;
	case DAT_CONNECTION_REQUEST_EVENT:
	case DAT_IB_UD_CONNECTION_REQUEST_EVENT:
		EXPORT_HANDLES(&ARRIVAL(*event).sp_handle.psp_handle, &ARRIVAL(*event).cr_handle);
		export_address(&ARRIVAL(*event).local_ia_address_ptr);
		break;
	case DAT_CONNECTION_EVENT_ESTABLISHED ... DAT_CONNECTION_EVENT_UNREACHABLE:
	case DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED ... DAT_IB_UD_CONNECTION_ERROR_EVENT:
		export_handle(&CONNECTION(*event).ep_handle);
		export_private_data(&CONNECTION(*event).private_data,
				    CONNECTION(*event).private_data_size);
		break;
	default:
		export_handle(&ASYNC(*event).dat_handle);
	}
}

void export_ia_attr(void *result)
{
	export_address(&((DAT_IA_ATTR *)result)->ia_address_ptr);
}

void export_provider_attr(void *result)
{
	DAT_PROVIDER_ATTR *attr = result;
	DAT_NAMED_ATTR *list = export_memory(attr->provider_specific_attr,
					     attr->num_provider_specific_attr * sizeof(*list));

	for (int i = 0; list && i < attr->num_provider_specific_attr; i++) {
		list[i].name = export_memory(list[i].name, strlen(list[i].name) + 1);
		list[i].value = export_memory(list[i].value, strlen(list[i].value) + 1);
	}
	attr->provider_specific_attr = list;
}

void export_cno_param(void *result)
{
	export_handle(&((DAT_CNO_PARAM *)result)->ia_handle);
}

void export_cr_param(void *result)
{
	DAT_CR_PARAM *param = result;

	export_handle(&param->local_ep_handle);
	export_address(&param->remote_ia_address_ptr);
	export_private_data(&param->private_data, param->private_data_size);
}

void export_csp_param(void *result)
{
	DAT_CSP_PARAM *param = result;

	EXPORT_HANDLES(&param->ia_handle, &param->evd_handle);
	export_address(&param->address_ptr);
	param->comm = export_memory(param->comm, sizeof(*param->comm));
}

void export_ep_param(void *result)
{
	DAT_EP_PARAM *param = result;

	EXPORT_HANDLES(&param->ia_handle, &param->pz_handle, &param->recv_evd_handle,
		       &param->request_evd_handle, &param->connect_evd_handle, &param->srq_handle);
	export_address(&param->local_ia_address_ptr);
	export_address(&param->remote_ia_address_ptr);
}

void export_evd_param(void *result)
{
	DAT_EVD_PARAM *param = result;

	EXPORT_HANDLES(&param->ia_handle, &param->cno_handle);
}

void export_lmr_param(void *result)
{
	DAT_LMR_PARAM *param = result;

	EXPORT_HANDLES(&param->ia_handle, &param->pz_handle);
	if (param->mem_type == DAT_MEM_TYPE_LMR)
		export_handle(&param->region_desc.for_lmr_handle);
}

void export_psp_param(void *result)
{
	DAT_PSP_PARAM *param = result;

	EXPORT_HANDLES(&param->ia_handle, &param->evd_handle);
}

void export_pz_param(void *result)
{
	export_handle(&((DAT_PZ_PARAM *)result)->ia_handle);
}

void export_rmr_param(void *result)
{
	DAT_RMR_PARAM *param = result;

	EXPORT_HANDLES(&param->ia_handle, &param->pz_handle);
}

void export_rsp_param(void *result)
{
	DAT_RSP_PARAM *param = result;

	EXPORT_HANDLES(&param->ia_handle, &param->evd_handle, &param->ep_handle);
}

void export_srq_param(void *result)
{
	DAT_SRQ_PARAM *param = result;

	EXPORT_HANDLES(&param->ia_handle, &param->pz_handle);
}
