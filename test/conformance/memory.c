/* SPDX-License-Identifier: BSD-2-Clause */
/* Local memory regions and their rights. */
#include "harness/payload.h"
#include "suite.h"

#include <sys/mman.h>

enum {
	LENGTH = 4 * UNCHECKED_SIZE
};

static DAT_LMR_PARAM param_of(DAT_LMR_HANDLE lmr)
{
	DAT_LMR_PARAM param;

	OK(dat_lmr_query(lmr, DAT_LMR_FIELD_ALL, &param));
	return param;
}

/* The n-th of the 32 sets of rights, or -1 if a device may refuse it. */
static int legal_rights(int n)
{
	int rights = (n & 3) | (n >> 2) << 4;
	bool writable = rights & (DAT_MEM_PRIV_REMOTE_WRITE_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC);

	return writable && !(rights & DAT_MEM_PRIV_LOCAL_WRITE_FLAG) ? -1 : rights;
}

static DAT_RETURN create(DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION where, DAT_VLEN length,
			 unsigned rights, DAT_VA_TYPE va_type, struct buffer *out)
{
	return dat_lmr_create(b->ia, type, where, length, b->pz, rights, va_type, &out->lmr,
			      &out->local_key, &out->remote_key, NULL, NULL);
}

static void register_and_check(uint8_t *bytes, size_t size, int rights)
{
	DAT_REGION_DESCRIPTION where = { .for_va = bytes };
	struct buffer region;
	DAT_VADDR start = 0;
	DAT_VLEN length = 0;

	OK(dat_lmr_create(b->ia, DAT_MEM_TYPE_VIRTUAL, where, size, b->pz, rights, DAT_VA_TYPE_VA,
			  &region.lmr, &region.local_key, &region.remote_key, &length, &start));
	REQUIRE(start <= (uintptr_t)bytes && start + length >= (uintptr_t)bytes + size);

	DAT_LMR_PARAM param = param_of(region.lmr);
	REQUIRE(param.mem_type == DAT_MEM_TYPE_VIRTUAL && param.region_desc.for_va == bytes &&
		param.length == size);
	REQUIRE(param.pz_handle == b->pz && (int)param.mem_priv == rights &&
		param.va_type == DAT_VA_TYPE_VA);
	REQUIRE(param.lmr_context == region.local_key && param.rmr_context == region.remote_key);
	REQUIRE(param.registered_address == start && param.registered_size == length);
	OK(dat_lmr_free(region.lmr));
}

LOCAL_TEST(every_size_with_every_set_of_rights)
{
	size_t largest = scaled(4096, 256) * KIB;
	uint8_t *bytes = malloc(largest + 32);

	side_open(b);
	for (size_t size = 1; size <= largest; size *= scaled(2, 8))
		for (int n = 0; n < 32; n++)
			if (legal_rights(n) >= 0)
				register_and_check(bytes + n, size, legal_rights(n));
	free(bytes);
}

LOCAL_TEST(registration_checks_its_arguments)
{
	struct buffer region;

	side_open(b);

	DAT_REGION_DESCRIPTION where = { .for_va = b->buffer->bytes };
	DAT_REGION_DESCRIPTION nowhere = { 0 };
	FAILS(create(DAT_MEM_TYPE_VIRTUAL, where, 0, 0, DAT_VA_TYPE_VA, &region), LENGTH_ERROR);
	BAD_ARG(create(DAT_MEM_TYPE_VIRTUAL, nowhere, 8, 0, DAT_VA_TYPE_VA, &region), 3);
	BAD_ARG(create(DAT_MEM_TYPE_VIRTUAL, where, UINT64_MAX, 0, DAT_VA_TYPE_VA, &region), 4);
	BAD_ARG(create(DAT_MEM_TYPE_VIRTUAL, where, 8, 0x1000, DAT_VA_TYPE_VA, &region), 6);
	BAD_ARG(create(DAT_MEM_TYPE_VIRTUAL, where, 8, 0, 2, &region), 7);
	BAD_HANDLE(create(DAT_MEM_TYPE_LMR, nowhere, 8, 0, DAT_VA_TYPE_VA, &region), LMR);
	FAILS(create(7, where, 8, 0, DAT_VA_TYPE_VA, &region), MODEL_NOT_SUPPORTED);
	OK(dat_lmr_create(b->ia, DAT_MEM_TYPE_VIRTUAL, where, 8, b->pz, 0, DAT_VA_TYPE_VA,
			  &region.lmr, NULL, NULL, NULL, NULL));
}

static const struct {
	int operation;
	unsigned right;
	bool remote;
} accesses[] = {
	{ DAT_DTO_RDMA_WRITE, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, true },
	{ DAT_DTO_RDMA_READ, DAT_MEM_PRIV_REMOTE_READ_FLAG, true },
	{ DAT_IB_DTO_FETCH_ADD, DAT_IB_MEM_PRIV_REMOTE_ATOMIC, true },
	{ DAT_DTO_RDMA_READ, DAT_MEM_PRIV_LOCAL_WRITE_FLAG, false },
	/* As on any RDMA device, local read is granted whether or not it was asked for. */
	{ DAT_DTO_RDMA_WRITE, 0, false },
};

static void try_access(int index, unsigned rights)
{
	int operation = accesses[index].operation;
	struct side *owner = accesses[index].remote ? b : a;
	struct buffer *usual = owner->buffer;
	size_t length = operation == DAT_IB_DTO_FETCH_ADD ? 8 : LENGTH;

	owner->buffer = make_buffer(owner, LENGTH, rights);
	fill(a->buffer->bytes, LENGTH, 1);
	fill(b->buffer->bytes, LENGTH, 2);
	OK(post(a, operation, 0, length, rights));
	if ((rights & accesses[index].right) == accesses[index].right) {
		expect_done(a, operation, length, rights);
	} else {
		expect_status(a->request_evd,
			      owner == b ? DAT_DTO_ERR_REMOTE_ACCESS : DAT_DTO_ERR_LOCAL_PROTECTION,
			      rights);
		REQUIRE(holds(a->buffer->bytes, LENGTH, 1) && holds(b->buffer->bytes, LENGTH, 2));
		reconnect_pair(a, b);
	}
	owner->buffer = usual;
}

TEST_EACH(each_right_is_enforced, COUNT_OF(accesses))
{
	unsigned right = accesses[_i].right;

	need_operation(accesses[_i].operation);
	if (accesses[_i].remote)
		need(REMOTE_ERRORS);
	connect_pair(a, b);
	if (!accesses[_i].remote && provider_attr(a).rdma_write_for_rdma_read_req)
		skip("on this adapter local memory needs a remote right");
	for (int n = 0; n < 32; n++) {
		int rights = legal_rights(n);
		/* Every denial costs a connection, so a light run makes only the nearest miss. */
		bool nearest = (rights | right) == EVERY_RIGHT || rights == DAT_MEM_PRIV_READ_FLAG;

		if (rights >= 0 && ((rights & right) == right || nearest || scaled(true, false)))
			try_access(_i, rights);
	}
}

/* Makes `region` b's buffer, and moves data through it by both of its keys. */
static void use_region(struct buffer *region)
{
	b->buffer = region;
	exchange(a, b, LENGTH);
	fill(a->buffer->bytes, LENGTH, 5);
	OK(post(a, DAT_DTO_RDMA_WRITE, 0, LENGTH, 1));
	expect_done(a, DAT_DTO_RDMA_WRITE, LENGTH, 1);
	EVENTUALLY(holds(region->bytes, LENGTH, 5));
}

TEST(a_region_over_a_region_has_its_own_zone_and_rights)
{
	DAT_PZ_HANDLE other = NULL;

	connect_pair(a, b);
	OK(dat_pz_create(b->ia, &other));

	struct buffer under = *b->buffer;
	struct buffer over = under;
	register_buffer(b, &under, other, DAT_MEM_PRIV_LOCAL_READ_FLAG);
	OK(create(DAT_MEM_TYPE_LMR, (DAT_REGION_DESCRIPTION){ .for_lmr_handle = under.lmr }, 0,
		  EVERY_RIGHT, DAT_VA_TYPE_VA, &over));
	EQUAL(param_of(over.lmr).mem_type, DAT_MEM_TYPE_LMR);
	EQUAL(param_of(over.lmr).region_desc.for_lmr_handle, under.lmr);
	EQUAL(param_of(over.lmr).registered_size, under.size);
	OK(dat_lmr_free(under.lmr));
	use_region(&over);
}

LOCAL_TEST(shared_virtual_memory_is_a_region)
{
	char name[DAT_LMR_COOKIE_SIZE];
	struct buffer shared = { .size = BUFFER_SIZE };

	connect_pair(a, b);
	shared.bytes =
		mmap(NULL, shared.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	REQUIRE(shared.bytes != MAP_FAILED);
	mark_as_payload(shared.bytes, shared.size);
	fill(name, sizeof(name), 1);

	DAT_REGION_DESCRIPTION where = { .for_shared_memory = { shared.bytes, &name } };
	OK(create(DAT_MEM_TYPE_SHARED_VIRTUAL, where, shared.size, EVERY_RIGHT, DAT_VA_TYPE_VA,
		  &shared));
	memset(name, 0, sizeof(name));
	REQUIRE(holds(param_of(shared.lmr).region_desc.for_shared_memory.shared_memory_id,
		      sizeof(name), 1));
	use_region(&shared);
}

TEST(zero_based_regions_work_if_advertised)
{
	struct buffer region;

	connect_pair(a, b);

	DAT_REGION_DESCRIPTION where = { .for_va = (void *)(uintptr_t)address_in(b->buffer, 64) };
	DAT_RETURN ret =
		create(DAT_MEM_TYPE_VIRTUAL, where, 4096, EVERY_RIGHT, DAT_VA_TYPE_ZB, &region);
	if (!b->limits.zb_supported) {
		FAILS(ret, MODEL_NOT_SUPPORTED);
		return;
	}
	OK(ret);

	DAT_LMR_TRIPLET segment = local_at(a->buffer, 0, LENGTH);
	fill(a->buffer->bytes, LENGTH, 1);
	OK(post_on(a, (struct post){ DAT_DTO_RDMA_WRITE,
				     1,
				     &segment,
				     { 8, LENGTH, region.remote_key },
				     .cookie = 1 }));
	expect_done(a, DAT_DTO_RDMA_WRITE, LENGTH, 1);
	EVENTUALLY(holds(b->buffer->bytes + 72, LENGTH, 1));

	memset(a->buffer->bytes, 0, LENGTH);
	OK(post(a, DAT_DTO_RECEIVE, 0, LENGTH, 2));
	OK(dat_ep_post_send(b->ep, 1, &(DAT_LMR_TRIPLET){ 8, LENGTH, region.local_key },
			    cookie_of(3), 0));
	expect_done(a, DAT_DTO_RECEIVE, LENGTH, 2);
	REQUIRE(holds(a->buffer->bytes, LENGTH, 1));
}

TEST(overlapping_regions_are_independent)
{
	connect_pair(a, b);

	struct buffer part = { .bytes = b->buffer->bytes + 101, .size = LENGTH };
	register_buffer(b, &part, b->pz, EVERY_RIGHT);
	OK(dat_lmr_free(b->buffer->lmr));
	use_region(&part);
}

LOCAL_TEST(syncing_changes_nothing)
{
	side_open(b);

	DAT_LMR_TRIPLET segments[] = { local_at(b->buffer, 0, 100), local_at(b->buffer, 100, 100) };
	fill(b->buffer->bytes, 200, 1);
	OK(dat_lmr_sync_rdma_read(b->ia, segments, 2));
	OK(dat_lmr_sync_rdma_write(b->ia, segments, 2));
	OK(dat_lmr_sync_rdma_read(b->ia, NULL, 0));
	BAD_ARG(dat_lmr_sync_rdma_write(b->ia, NULL, 1), 2);
	REQUIRE(holds(b->buffer->bytes, 200, 1));
}

static const struct {
	int operation;
	size_t length;
} stores[] = {
	{ DAT_DTO_RDMA_WRITE, 8 },
	{ DAT_DTO_RDMA_WRITE, BUFFER_SIZE },
	{ DAT_DTO_SEND, 8 },
	{ DAT_DTO_SEND, BUFFER_SIZE },
	{ DAT_IB_DTO_FETCH_ADD, 8 },
	{ DAT_DTO_RDMA_READ, 8 },
	{ DAT_DTO_RDMA_READ, BUFFER_SIZE },
};

/* Either the registration is refused, as on verbs, or the transfer fails. Nothing may crash. */
REMOTE_TEST_EACH(read_only_memory_with_write_rights_is_never_written, COUNT_OF(stores))
{
	int operation = stores[_i].operation;
	size_t length = stores[_i].length;
	struct buffer region = { .size = BUFFER_SIZE };

	need_operation(operation);
	connect_pair(a, b);
	region.bytes =
		mmap(NULL, region.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(region.bytes != MAP_FAILED);
	mark_as_payload(region.bytes, region.size);

	/* A large region begins well, so that a look at its first page is not enough. */
	size_t writable = length > 8 && (size_t)getpagesize() < length ? getpagesize() : 0;
	DAT_REGION_DESCRIPTION where = { .for_va = region.bytes };

	EQUAL(mprotect(region.bytes + writable, region.size - writable, PROT_READ), 0);
	if (dat_lmr_create(a->ia, DAT_MEM_TYPE_VIRTUAL, where, region.size, a->pz, EVERY_RIGHT,
			   DAT_VA_TYPE_VA, &region.lmr, &region.local_key, &region.remote_key, NULL,
			   NULL) != DAT_SUCCESS) {
		register_buffer(a, &region, a->pz, DAT_MEM_PRIV_READ_FLAG);
		return;
	}
	a->buffer = &region;
	if (operation == DAT_DTO_SEND)
		OK(post(a, DAT_DTO_RECEIVE, 0, length, 1));

	struct side *poster = operation == DAT_DTO_RDMA_READ ? a : b;

	OK(post(poster, operation, 0, length, 2));
	REQUIRE(DTO(next_event(operation == DAT_DTO_SEND ? a->recv_evd : poster->request_evd))
			.status != DAT_DTO_SUCCESS);
	expect_end(a);
}
