/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The verbs data path, as its connection managers see it. Linking libdaplverbs.la gives a provider
 * dapl_transport and the xport_ calls; the provider adds dapl_cm. All of this needs the IA locked.
 */
#ifndef OPENIB_COMMON_VERBS_H
#define OPENIB_COMMON_VERBS_H

#include "common/provider.h"
#include "openib_common/settings.h"
#include "openib_common/traits.h"

#include <infiniband/verbs.h>

/* The Q_Key of every datagram endpoint, as in uDAPL 2.1. */
#define VERBS_QKEY 0x78654321

/* Room for the kernel's counters, as they stood when sampling began. */
#define VERBS_SAMPLES 48

/* Each may be NULL. They run on the service thread. */
struct verbs_hooks {
	/* Data has reached a reliable endpoint that is ready to receive but not yet to send. */
	void (*data_arrived)(struct dapl_ep *ep);
	/* The port's GID table, P_Key table, LID or state has changed; verbs_ia.port is up to date.
	 */
	void (*port_changed)(struct dapl_ia *ia);
};

struct verbs_ia {
	struct verbs_settings settings;

	/* No other IA shares the context, so all of its asynchronous events are ours. */
	struct ibv_context *context;
	uint8_t port_number;
	uint16_t pkey_index; /* 0, unless the connection manager sets it */
	bool iwarp;
	bool lost; /* the device has failed or was removed */
	struct ibv_device_attr device;
	struct ibv_port_attr port;

	/* The data path's own. */
	const struct verbs_hooks *hooks;
	struct dapl_watch async;
	struct dapl_task device_task;
	bool failing; /* the device is lost, and the task has yet to report that */
	struct verbs_traits traits;
	struct ibv_cq *idle_cq; /* for a queue with no EVD, which never has work */
	unsigned next_vector;   /* of the next CQ, modulo the number of completion vectors */
	int64_t shared_depth;   /* of all the SRQs together */
	uint64_t samples[VERBS_SAMPLES];
	unsigned sampling; /* a bit for each type of counter */
};

static inline struct verbs_ia *verbs_ia(struct dapl_ia *ia)
{
	return (struct verbs_ia *)ia->xport;
}

/*
 * Opens a port of the named device, or fails in silence with a DAPL_OPEN_ code; a port that is not
 * active opens only for a query, and a device with no reliable connections never does.
 * Fills in ia->attr and ia->port, with the GID at index 0. The
 * caller sets ia->address and ia->port.max_private_data. Given a context, as from librdmacm, pass
 * ibv_get_device_name(context->device).
 */
DAT_RETURN verbs_open(struct dapl_ia *ia, const char *device, unsigned port,
		      const struct verbs_hooks *hooks);
void verbs_close(struct dapl_ia *ia);

/* Keeps a fork from losing transfers. It must come before the first call that opens a device. */
void verbs_protect_from_fork(struct dapl_ia *ia);
/* Call this before registering the consumer's memory, with or without the IA locked. */
void verbs_prepare_to_register(uint64_t address, uint64_t length);
/* Zeroed memory for our own regions, or NULL. A child may lack it, so it shares no page. */
void *verbs_pages_alloc(size_t size);
void verbs_pages_free(void *pages, size_t size);

/* As dapl_errno_status(), knowing how a removed device answers. */
DAT_RETURN verbs_failure(int error, const char *call, DAT_RETURN_SUBTYPE resource);
/* The same for a call that pins `bytes` of memory (0 if unknown). */
DAT_RETURN verbs_pin_failure(int error, const char *call, uint64_t bytes,
			     DAT_RETURN_SUBTYPE resource);
/* The DAPL_OPEN_ code for an errno met while opening. */
DAT_RETURN verbs_open_failure(int error, const char *call);

/* The completion vector for a new CQ. They are used in turn, to spread interrupts over the CPUs. */
int verbs_next_vector(struct dapl_ia *ia);

/* The device is gone. Reports that to the consumer, once. */
void verbs_lose_device(struct dapl_ia *ia);

/*
 * An attached endpoint's QP; its `pd` is the zone's. A reliable one starts in INIT, and a
 * datagram one in RTS. The data path moves it to ERR and destroys it, after dapl_cm.release().
 * A QP that a connection manager makes for itself must have a NULL qp_context.
 */
struct ibv_qp *verbs_ep_qp(struct dapl_ep *ep);

/*
 * A failed datagram stops the send queue alone, or on some devices the whole QP. This
 * restarts the send queue if that is enough, and returns the state that results.
 */
enum ibv_qp_state verbs_qp_resume(struct ibv_qp *qp);

/* What a handshake settles. The retry counts and the RNR timer come from the settings. */
struct verbs_link {
	struct ibv_ah_attr address;
	enum ibv_mtu mtu;
	bool mtu_is_assumed; /* it suits both ports, but nobody has asked about the path */
	uint32_t qpn;
	uint32_t send_psn, receive_psn;
	uint8_t reads_in, reads_out; /* capped here to the device's limits */
	uint8_t ack_timeout;         /* raised here to the device's own delay */
	uint32_t peer_pid;           /* for messages; 0 if it is not known */
};

/* Moves a reliable endpoint through RTR to RTS, and allows requests. Returns 0 or an errno. */
int verbs_ep_connect(struct dapl_ep *ep, const struct verbs_link *link);

/* Has the connection break if the peer dies. The peer's QP must be known to be ready. */
void verbs_ep_start_probes(struct dapl_ep *ep);

/*
 * iWARP's passive side may not send until it has received something. The active side calls this
 * once it is connected, to send an empty "ready to receive" message.
 */
void verbs_ep_send_rtr(struct dapl_ep *ep);

/*
 * A counted reference to the zone's handle for this address, to pass to dapl_cm_resolved() or to
 * verbs_ah_put(). NULL with errno set. On Ethernet a new handle can wait a second for a neighbour.
 */
void *verbs_ah_get(struct dapl_pz *pz, const struct ibv_ah_attr *address);
void verbs_ah_put(struct dapl_ia *ia, void *ah);

#endif
