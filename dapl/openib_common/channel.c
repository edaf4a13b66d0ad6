/* SPDX-License-Identifier: BSD-2-Clause */
#include "openib_common/channel.h"

#include "base/log.h"
#include "openib_common/verbs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

/* Events taken in one turn, so that a storm cannot keep the IA locked. */
#define BATCH 16

_Static_assert(offsetof(struct rdma_conn_param, private_data_len) ==
		       offsetof(struct rdma_ud_param, private_data_len),
	       "both kinds of event keep their private data in one place");

static bool dispatch_one(struct verbs_channel *channel)
{
	struct rdma_cm_event *original = NULL;
	uint8_t data[UINT8_MAX] = { 0 };

	dapl_ia_assert_locked(channel->ia);
	if (rdma_get_cm_event(channel->events, &original))
		return false;

	struct rdma_cm_event event = *original;
	struct verbs_id *id = (event.listen_id ? event.listen_id : event.id)->context;

	if (event.param.conn.private_data)
		memcpy(data, event.param.conn.private_data, event.param.conn.private_data_len);
	else
		event.param.conn.private_data_len = 0;
	event.param.conn.private_data = data;
	rdma_ack_cm_event(original);

	dapl_log(DAPL_LOG_CM, "id %p: %s, status %d", (void *)event.id, rdma_event_str(event.event),
		 event.status);
	if (event.event == RDMA_CM_EVENT_DEVICE_REMOVAL) {
		verbs_lose_device(channel->ia);
		verbs_id_close(id);
	}
	id->handler(id, &event);
	return true;
}

static void on_readable(struct dapl_watch *watch, uint32_t events)
{
	struct verbs_channel *channel = container_of(watch, struct verbs_channel, watch);

	(void)events;
	for (int i = 0; i < BATCH; i++)
		if (!dispatch_one(channel))
			return;
}

DAT_RETURN verbs_channel_open(struct verbs_channel *channel, struct dapl_ia *ia)
{
	channel->ia = ia;
	channel->events = rdma_create_event_channel();
	if (!channel->events)
		return verbs_open_failure(errno, "rdma_create_event_channel");

	fcntl(channel->events->fd, F_SETFL, O_NONBLOCK);

	DAT_RETURN ret =
		dapl_watch_add(ia, &channel->watch, channel->events->fd, EPOLLIN, on_readable);

	if (ret != DAT_SUCCESS)
		verbs_channel_close(channel);
	return ret;
}

static void ignore_event(struct verbs_id *id, const struct rdma_cm_event *event)
{
	(void)id;
	(void)event;
}

/* The port spaces of listeners are left alone, so that no qualifier appears to be taken. */
DAT_RETURN verbs_channel_anchor(struct verbs_channel *channel, const union dapl_address *address)
{
	union dapl_address local = *address;
	int error = verbs_id_open(&channel->anchor, channel, RDMA_PS_IB, ignore_event);

	if (error)
		return verbs_open_failure(error, "rdma_create_id");
	return rdma_bind_addr(channel->anchor.id, &local.sa)
		       ? verbs_open_failure(errno, "rdma_bind_addr")
		       : DAT_SUCCESS;
}

void verbs_channel_close(struct verbs_channel *channel)
{
	if (!channel->events)
		return;
	verbs_id_close(&channel->anchor);
	dapl_watch_cancel(channel->ia, &channel->watch);
	rdma_destroy_event_channel(channel->events);
	channel->events = NULL;
}

int verbs_id_open(struct verbs_id *id, struct verbs_channel *channel, enum rdma_port_space space,
		  verbs_id_fn *handler)
{
	*id = (struct verbs_id){ .handler = handler };
	return rdma_create_id(channel->events, &id->id, id, space) ? errno : 0;
}

int verbs_id_listen(struct verbs_id *id, struct verbs_channel *channel, enum rdma_port_space space,
		    const union dapl_address *address, uint16_t port, verbs_id_fn *handler)
{
	union dapl_address local = *address;
	int error = verbs_id_open(id, channel, space, handler);

	if (error)
		return error;
	dapl_address_set_port(&local, port);
	/* A backlog of 0 is the most that the kernel allows. */
	if (rdma_bind_addr(id->id, &local.sa) || rdma_listen(id->id, 0)) {
		error = errno;
		verbs_id_close(id);
	}
	return error;
}

int verbs_id_resolve(struct verbs_id *id, const struct verbs_channel *channel,
		     union dapl_address local, union dapl_address remote, int timeout_ms)
{
	int on = 1;

	/* On iWARP the port is TCP's, and is what tells connections apart. */
	if (!verbs_ia(channel->ia)->iwarp &&
	    rdma_set_option(id->id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &on, sizeof(on)) ==
		    0) {
		dapl_address_set_port(&local, VERBS_SHARED_PORT);
		if (rdma_resolve_addr(id->id, &local.sa, &remote.sa, timeout_ms) == 0)
			return 0;
		if (errno != EADDRINUSE && errno != EADDRNOTAVAIL)
			return errno;
	}
	dapl_address_set_port(&local, 0);
	return rdma_resolve_addr(id->id, &local.sa, &remote.sa, timeout_ms) ? errno : 0;
}

void verbs_id_adopt(struct verbs_id *id, struct rdma_cm_id *request, verbs_id_fn *handler)
{
	*id = (struct verbs_id){ request, handler };
	request->context = id;
}

void verbs_id_close(struct verbs_id *id)
{
	if (id->id)
		rdma_destroy_id(id->id);
	id->id = NULL;
}
