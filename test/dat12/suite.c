/* SPDX-License-Identifier: BSD-2-Clause */
#include "suite.h"

#include <unistd.h>

struct side a, b;

bool is_junk(const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (((const uint8_t *)bytes)[i] != JUNK)
			return false;
	return true;
}

DAT_EVD_HANDLE make_evd(const struct side *side, DAT_COUNT length, DAT_EVD_FLAGS flags)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;

	OK(dat_evd_create(side->ia, length, DAT_HANDLE_NULL, flags, &evd));
	return evd;
}

DAT_EP_ATTR usual_attr(void)
{
	return (DAT_EP_ATTR){ .service_type = DAT_SERVICE_TYPE_RC,
			      .max_mtu_size = BUFFER_SIZE,
			      .max_rdma_size = BUFFER_SIZE,
			      .max_recv_dtos = DEPTH,
			      .max_request_dtos = DEPTH,
			      .max_recv_iov = 4,
			      .max_request_iov = 4,
			      .max_rdma_read_in = 2,
			      .max_rdma_read_out = 2 };
}

DAT_EP_HANDLE make_ep(const struct side *side, const DAT_EP_ATTR *attr)
{
	DAT_EP_HANDLE ep = DAT_HANDLE_NULL;

	OK(dat_ep_create(side->ia, side->pz, side->recv_evd, side->request_evd, side->connect_evd,
			 attr, &ep));
	return ep;
}

void replace_ep(struct side *side, const DAT_EP_ATTR *attr)
{
	OK(dat_ep_free(side->ep));
	side->ep = make_ep(side, attr);
}

void side_open(struct side *side)
{
	const DAT_EP_ATTR attr = usual_attr();

	if (side->ia)
		return;
	OK(dat_ia_open(ia_name, 8, &side->async_evd, &side->ia));
	OK(dat_ia_query(side->ia, NULL, DAT_IA_ALL, &side->attr, 0, NULL));
	OK(dat_pz_create(side->ia, &side->pz));
	side->cr_evd = make_evd(side, 16, DAT_EVD_CR_FLAG);
	side->connect_evd = make_evd(side, 16, DAT_EVD_CONNECTION_FLAG);
	side->recv_evd = make_evd(side, 256, DAT_EVD_DTO_FLAG);
	side->request_evd = make_evd(side, 256, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG);
	OK(dat_psp_create_any(side->ia, &side->qualifier, side->cr_evd, DAT_PSP_CONSUMER_FLAG,
			      &side->psp));
	side->ep = make_ep(side, &attr);
	side->bytes = calloc(1, BUFFER_SIZE);
	OK(dat_lmr_create(side->ia, DAT_MEM_TYPE_VIRTUAL,
			  (DAT_REGION_DESCRIPTION){ .for_va = side->bytes }, BUFFER_SIZE, side->pz,
			  DAT_MEM_PRIV_ALL_FLAG, &side->lmr, &side->lmr_context, &side->rmr_context,
			  NULL, NULL));
}

void side_close(struct side *side)
{
	if (side->ia)
		OK(dat_ia_close(side->ia, DAT_CLOSE_ABRUPT_FLAG));
	free(side->bytes);
	*side = (struct side){ .ia = DAT_HANDLE_NULL };
}

void open_both(void)
{
	side_open(&a);
	side_open(&b);
}

DAT_EP_STATE state_of(DAT_EP_HANDLE ep)
{
	DAT_EP_STATE state = DAT_EP_STATE_RESERVED;

	OK(dat_ep_get_status(ep, &state, NULL, NULL));
	return state;
}

DAT_CONN_QUAL free_qualifier(const struct side *side)
{
	DAT_CONN_QUAL qualifier = 0;
	DAT_PSP_HANDLE psp;

	OK(dat_psp_create_any(side->ia, &qualifier, side->cr_evd, DAT_PSP_CONSUMER_FLAG, &psp));
	OK(dat_psp_free(psp));
	return qualifier;
}

void start_connect(DAT_EP_HANDLE ep, DAT_CONN_QUAL qualifier)
{
	OK(dat_ep_connect(ep, b.attr.ia_address_ptr, qualifier, event_timeout, 0, NULL,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
}

DAT_CR_HANDLE expect_request(void)
{
	return ARRIVAL(expect_event(b.cr_evd, DAT_CONNECTION_REQUEST_EVENT)).cr_handle;
}

void finish_connect(DAT_EP_HANDLE active, DAT_EP_HANDLE passive)
{
	OK(dat_cr_accept(expect_request(), passive, 0, NULL));
	if (active)
		EQUAL(CONNECTION(expect_event(a.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED))
			      .ep_handle,
		      active);
	EQUAL(CONNECTION(expect_event(b.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED)).ep_handle,
	      passive);
}

void connect_pair(void)
{
	open_both();
	start_connect(a.ep, b.qualifier);
	finish_connect(a.ep, b.ep);
}

DAT_LMR_TRIPLET local_at(const struct side *side, size_t offset, DAT_VLEN length)
{
	return (DAT_LMR_TRIPLET){ side->lmr_context, 0xa5a5a5a5, (uintptr_t)side->bytes + offset,
				  length };
}

DAT_RMR_TRIPLET remote_at(const struct side *side, size_t offset, DAT_VLEN length)
{
	return (DAT_RMR_TRIPLET){ side->rmr_context, 0xa5a5a5a5, (uintptr_t)side->bytes + offset,
				  length };
}

DAT_DTO_COOKIE cookie_of(uint64_t number)
{
	return (DAT_DTO_COOKIE){ .as_64 = number };
}

DAT_RETURN post_send(const struct side *side, size_t offset, DAT_VLEN length, uint64_t cookie)
{
	DAT_LMR_TRIPLET segment = local_at(side, offset, length);

	return dat_ep_post_send(side->ep, 1, &segment, cookie_of(cookie),
				DAT_COMPLETION_DEFAULT_FLAG);
}

DAT_RETURN post_recv(const struct side *side, size_t offset, DAT_VLEN length, uint64_t cookie)
{
	DAT_LMR_TRIPLET segment = local_at(side, offset, length);

	return dat_ep_post_recv(side->ep, 1, &segment, cookie_of(cookie),
				DAT_COMPLETION_DEFAULT_FLAG);
}

void fill(uint8_t *bytes, size_t size, unsigned seed)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = (uint8_t)((i + seed) % 251 + 1);
}

void exchange(const struct side *from, const struct side *to, size_t length)
{
	static unsigned seed;

	fill(from->bytes, length, ++seed);
	OK(post_recv(to, 0, BUFFER_SIZE, UINT64_MAX));
	OK(post_send(from, 0, length, GIB_4 + 1));
	EQUAL(DTO(expect_done(to->recv_evd, length, UINT64_MAX)).ep_handle, to->ep);
	EQUAL(DTO(expect_done(from->request_evd, length, GIB_4 + 1)).ep_handle, from->ep);
	EQUAL(memcmp(from->bytes, to->bytes, length), 0);
}

DAT_EVENT expect_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number)
{
	GUARDED(DAT_EVENT, event);
	DAT_COUNT more = -1;

	OK(dat_evd_wait(evd, event_timeout, 1, &event.value, &more));
	GUARD_HOLDS(event);
	EQUAL(event.value.event_number, number);
	EQUAL(event.value.evd_handle, evd);
	REQUIRE(more >= 0);
	return event.value;
}

DAT_EVENT poll_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number)
{
	GUARDED(DAT_EVENT, event);
	DAT_RETURN ret;

	EVENTUALLY(DAT_GET_TYPE(ret = dat_evd_dequeue(evd, &event.value)) != DAT_QUEUE_EMPTY);
	OK(ret);
	GUARD_HOLDS(event);
	EQUAL(event.value.event_number, number);
	EQUAL(event.value.evd_handle, evd);
	return event.value;
}

DAT_EVENT expect_done(DAT_EVD_HANDLE evd, DAT_VLEN length, uint64_t cookie)
{
	DAT_EVENT event = expect_event(evd, DAT_DTO_COMPLETION_EVENT);

	EQUAL(DTO(event).status, DAT_DTO_SUCCESS);
	EQUAL(DTO(event).transfered_length, length);
	EQUAL(DTO(event).user_cookie.as_64, cookie);
	return event;
}

void expect_empty(DAT_EVD_HANDLE evd)
{
	GUARDED(DAT_EVENT, event);

	FAILS(dat_evd_dequeue(evd, &event.value), QUEUE_EMPTY);
	REQUIRE(is_junk(&event, sizeof(event)));
}

/* The fork comes before either process opens its adapter. */
pid_t start_client(void (*client)(void))
{
	static struct {
		struct sockaddr address;
		DAT_CONN_QUAL qualifier;
	} server;
	int ends[2];

	EQUAL(pipe(ends), 0);

	pid_t child = fork_peer();

	close(ends[child ? 0 : 1]);
	if (child == 0) {
		EQUAL(read(ends[0], &server, sizeof(server)), sizeof(server));
		b.attr.ia_address_ptr = &server.address;
		b.qualifier = server.qualifier;
		client();
		exit(EXIT_SUCCESS);
	}
	side_open(&b);
	server.address = *b.attr.ia_address_ptr;
	server.qualifier = b.qualifier;
	EQUAL(write(ends[1], &server, sizeof(server)), sizeof(server));
	close(ends[1]);
	return child;
}
