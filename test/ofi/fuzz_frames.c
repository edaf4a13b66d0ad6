/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Plays a peer to the whole provider, whose fabric endpoints are replaced by one that the input
 * feeds. Whatever comes, the peer must reach only memory that it was given, and every post must
 * complete exactly once.
 *
 * The first byte picks a reliable or a datagram endpoint. Then each step is a byte, which is odd
 * for a post of ours and even for a frame, whose header follows.
 */
#include "common/conn/conn.h"
#include "common/provider.h"
#include "ofi/ofi.h"

#include <dat2/dat_registry.h>
#include <rdma/fi_cm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(condition)                                                                            \
	((condition) ? (void)0 : (fprintf(stderr, "not true: %s\n", #condition), abort()))
#define OK(call) MUST((call) == DAT_SUCCESS)

enum {
	SIZE = 2 * OFI_EAGER,
	SECRET = 0xa5,
	SEGMENTS = OFI_IOV_LIMIT + 2,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *params);

struct region {
	unsigned char *bytes;
	DAT_LMR_CONTEXT key;
};

static struct dapl_ia *core;
static DAT_IA_HANDLE ia;
static DAT_PZ_HANDLE pz;
static DAT_EVD_HANDLE evd;
static struct region regions[3]; /* open to the peer; local only; of another zone */

/* What the provider has asked of the fabric. */
static struct {
	struct ofi_link *link;
	struct iovec iov[OFI_IOV_LIMIT];
	size_t count;
	bool sending;
} wire;

static ssize_t fake_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			  fi_addr_t from, void *context)
{
	(void)ep, (void)desc, (void)from, (void)context;
	MUST(!wire.count && count && count <= OFI_IOV_LIMIT);
	memcpy(wire.iov, iov, count * sizeof(*iov));
	wire.count = count;
	return 0;
}

static ssize_t fake_inject(struct fid_ep *ep, const void *bytes, size_t size, fi_addr_t to)
{
	static const uint8_t secret[] = { SECRET, SECRET, SECRET, SECRET };

	(void)ep, (void)to;
	MUST(!wire.sending);
	if (size > OFI_HEADER_SIZE)
		MUST(!memmem((const char *)bytes + OFI_HEADER_SIZE, size - OFI_HEADER_SIZE, secret,
			     sizeof(secret)) ||
		     memchr(regions[0].bytes, SECRET, SIZE));
	return 0;
}

static ssize_t fake_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			  fi_addr_t to, void *context)
{
	(void)desc, (void)context;
	for (size_t i = 0; i < count; i++)
		fake_inject(ep, iov[i].iov_base, iov[i].iov_len, to);
	wire.sending = true;
	return 0;
}

static int fake_close(struct fid *fid)
{
	(void)fid;
	memset(&wire, 0, sizeof(wire));
	return 0;
}

static int fake_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	(void)fid, (void)other, (void)flags;
	return 0;
}

static int fake_control(struct fid *fid, int command, void *argument)
{
	(void)fid, (void)command, (void)argument;
	return 0;
}

static int fake_connect(struct fid_ep *ep, const void *address, const void *data, size_t size)
{
	(void)ep, (void)address, (void)data, (void)size;
	return 0;
}

static int fake_getname(struct fid *fid, void *address,
			size_t *size) // NOLINT(readability-non-const-parameter)
{
	(void)fid, (void)address, (void)size;
	return -FI_ENOSYS;
}

static int fake_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out,
			 void *context)
{
	static struct fi_ops ops = { .close = fake_close,
				     .bind = fake_bind,
				     .control = fake_control };
	static struct fi_ops_cm cm = { .connect = fake_connect, .getname = fake_getname };
	static struct fi_ops_msg msg = { .recvv = fake_recvv,
					 .sendv = fake_sendv,
					 .inject = fake_inject };
	static struct fid_ep ep = { .fid.ops = &ops, .cm = &cm, .msg = &msg };

	(void)domain, (void)info;
	wire.link = context;
	*out = &ep;
	return 0;
}

static void make_region(struct region *region, DAT_PZ_HANDLE zone, unsigned rights)
{
	DAT_LMR_HANDLE lmr;

	region->bytes = malloc(SIZE);
	memset(region->bytes, SECRET, SIZE);
	OK(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL,
			  (DAT_REGION_DESCRIPTION){ .for_va = region->bytes }, SIZE, zone, rights,
			  DAT_VA_TYPE_VA, &lmr, &region->key, NULL, NULL, NULL));
}

static void set_up(void)
{
	static struct fi_ops_domain ops = { .endpoint = fake_endpoint };
	static struct fid_domain domain = { .ops = &ops };
	static DAT_PROVIDER_INFO info = { "fuzz", DAT_VERSION_MAJOR, DAT_VERSION_MINOR, DAT_TRUE };
	DAT_EVD_HANDLE async_evd = NULL;
	DAT_PZ_HANDLE other;

	dat_provider_init(&info, "lo 0");
	OK(dat_ia_open(info.ia_name, 8, &async_evd, &ia));
	OK(dat_pz_create(ia, &pz));
	OK(dat_pz_create(ia, &other));
	OK(dat_evd_create(ia, 8, NULL, DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG, &evd));
	make_region(&regions[0], pz, DAPL_ALL_RIGHTS);
	make_region(&regions[1], pz, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
	make_region(&regions[2], other, DAPL_ALL_RIGHTS);

	/* This thread does the service thread's work, so that a run can be repeated. */
	core = ((struct dapl_object *)pz)->ia;
	dapl_ia_lock(core);
	dapl_service_stop(core);
	ofi_ia(core)->domain = &domain;
	dapl_ia_unlock(core);
}

static void run_tasks(void)
{
	dapl_ia_lock(core);
	while (!dapl_list_empty(&core->service.tasks))
		dapl_service_step(core, DAPL_NEVER);
	dapl_ia_unlock(core);
}

static void finish_sends(void)
{
	while (wire.sending) {
		wire.sending = false;
		ofi_sent(wire.link);
	}
}

/* Keys 0 to 2 stand for the regions, whose addresses are then offsets, and 3 for the endpoint. */
static size_t write_frame(const uint8_t *bytes, struct dapl_ep *ep)
{
	unsigned char *frame = wire.iov[0].iov_base;
	struct ofi_header header = { .type = OFI_ACK };

	memcpy(frame, bytes, OFI_HEADER_SIZE);
	ofi_header_read(&header, frame, OFI_HEADER_SIZE);
	memset(frame + OFI_HEADER_SIZE, 1, ofi_carried(&header));
	if (header.key < ARRAY_SIZE(regions)) {
		header.address += (uintptr_t)regions[header.key].bytes;
		header.key = regions[header.key].key;
		ofi_header_write(frame, &header);
	} else if (header.key == ARRAY_SIZE(regions)) {
		header.key = ep->obj.id;
		ofi_header_write(frame, &header);
	}
	return OFI_HEADER_SIZE + ofi_carried(&header);
}

/* Bit 1 of a step makes the message too short, and bit 2 leaves our sends unfinished. */
static void deliver(uint8_t step, const uint8_t *header, struct dapl_ep *ep)
{
	size_t size = 0;

	if (!wire.count)
		return;
	ofi_enter(ofi_ia(core));
	if (!wire.link->rx.piece)
		size = write_frame(header, ep);
	for (size_t i = 0; wire.link->rx.piece && i < wire.count; i++) {
		memset(wire.iov[i].iov_base, 1, wire.iov[i].iov_len);
		size += wire.iov[i].iov_len;
	}
	wire.count = 0;
	ofi_received(wire.link, size - !!(step & 2));
	if (!(step & 4))
		finish_sends();
	ofi_leave(ofi_ia(core));
}

static DAT_RETURN post(uint8_t step, DAT_EP_HANDLE ep)
{
	static const uint32_t lengths[] = { 0, 8, 600, SIZE / SEGMENTS };
	const DAT_RMR_TRIPLET remote = { 0 };
	const DAT_DTO_COOKIE cookie = { 0 };
	DAT_COMPLETION_FLAGS flags = step & 0x80 ? DAT_COMPLETION_BARRIER_FENCE_FLAG : 0;
	DAT_COUNT count = step & 0x40 ? SEGMENTS : 1;
	uint32_t length = lengths[step >> 4 & 3];
	DAT_LMR_TRIPLET iov[SEGMENTS];

	for (size_t i = 0; i < SEGMENTS; i++)
		iov[i] = (DAT_LMR_TRIPLET){ (uintptr_t)regions[0].bytes + i * length, length,
					    regions[0].key };
	switch (step >> 1 & 7) {
	case 0:
		return dat_ep_post_send(ep, count, iov, cookie, flags);
	case 1:
		return dat_ep_post_rdma_write(ep, count, iov, cookie, &remote, flags);
	case 2:
		return dat_ep_post_rdma_read(ep, count, iov, cookie, &remote, flags);
	case 3:
		return dat_ib_post_fetch_and_add(ep, UINT64_C(1), iov, cookie, &remote, flags);
	default:
		return dat_ep_post_recv(ep, count, iov, cookie, 0);
	}
}

static DAT_EP_HANDLE dial(bool datagram)
{
	DAT_EP_ATTR attr = dapl_ep_default_attr(core);
	DAT_EP_HANDLE ep;

	attr.max_recv_iov = attr.max_request_iov = SEGMENTS;
	if (datagram)
		attr.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
	OK(dat_ep_create(ia, pz, evd, evd, evd, &attr, &ep));
	OK(dat_ep_connect(ep, &core->address.sa, 1, DAT_TIMEOUT_INFINITE, 0, NULL,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	ofi_enter(ofi_ia(core));
	wire.link->state = OFI_ASKING;
	ofi_pump(wire.link);
	ofi_leave(ofi_ia(core));
	return ep;
}

static int take_completions(void)
{
	DAT_EVENT event;
	int count = 0;

	while (dat_evd_dequeue(evd, &event) == DAT_SUCCESS)
		count += event.event_number == DAT_DTO_COMPLETION_EVENT ||
			 event.event_number == (DAT_EVENT_NUMBER)DAT_IB_DTO_EVENT;
	return count;
}

static void hang_up(DAT_EP_HANDLE ep)
{
	dapl_ia_lock(core);
	dapl_ep_abandon(ep);
	dapl_ia_unlock(core);
	ofi_enter(ofi_ia(core));
	if (wire.link)
		ofi_link_end(wire.link, DAPL_CM_DISCONNECTED);
	ofi_leave(ofi_ia(core));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;
	if (!core) {
		setenv("DAPL_CONNECT_GRACE_MS", "0", 1);
		set_up();
	}
	memset(regions[0].bytes, 0, SIZE);

	DAT_EP_HANDLE ep = dial(data[0] & 1);
	int outstanding = 0;

	for (size_t at = 1; at < size;) {
		uint8_t step = data[at++];

		if (step & 1) {
			outstanding += post(step, ep) == DAT_SUCCESS;
		} else if (size - at >= OFI_HEADER_SIZE) {
			deliver(step, data + at, ep);
			at += OFI_HEADER_SIZE;
		}
		run_tasks();
		outstanding -= take_completions();
	}
	hang_up(ep);
	MUST(outstanding == take_completions());
	OK(dat_ep_free(ep));
	run_tasks();

	MUST(!ofi_ia(core)->link_count);
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++) {
		MUST(!ofi_ia(core)->pins[regions[i].key % SOFT_KEY_COUNT]);
		MUST(!i || (regions[i].bytes[0] == SECRET &&
			    !memcmp(regions[i].bytes, regions[i].bytes + 1, SIZE - 1)));
	}
	return 0;
}
