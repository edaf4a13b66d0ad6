/* SPDX-License-Identifier: BSD-2-Clause */
/* The three calls that connect an endpoint. */
#include "common/conn/conn.h"

struct connect {
	const struct sockaddr *address;
	DAT_CONN_QUAL qualifier;
	DAT_EP_HANDLE like; /* gives the two above, for dat_ep_dup_connect() */
	DAT_TIMEOUT timeout;
	DAT_COUNT size;
	const void *data;
	bool unsupported;
	DAT_RETURN bad_timeout; /* the size and the data are the next two arguments */
};

static DAT_RETURN find_target(struct dapl_conn *conn, const struct connect *args)
{
	conn->qualifier = args->qualifier;
	if (args->address)
		return dapl_address_copy(&conn->remote, args->address)
			       ? DAT_SUCCESS
			       : DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
	if (!args->like)
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED);

	const struct dapl_ep *like = dapl_object_of(conn->ia, args->like, DAT_HANDLE_TYPE_EP);

	if (!like)
		return DAPL_BAD_HANDLE(EP);
	if (like->state != DAPL_EP_CONNECTED)
		return dapl_ep_bad_state(like);
	conn->remote = like->remote;
	conn->qualifier = like->remote_port;
	return DAT_SUCCESS;
}

static DAT_RETURN connect_ep(struct dapl_ep *ep, const void *argument)
{
	const struct connect *args = argument;

	if (ep->state != DAPL_EP_UNCONNECTED)
		return dapl_ep_bad_state(ep);
	if (!args->timeout && !ep->datagram)
		return args->bad_timeout;
	if (args->unsupported)
		return DAPL_UNSUPPORTED;

	DAT_RETURN ret = dapl_handshake_check(ep, args->size, args->data, args->bad_timeout + 1);

	if (ret != DAT_SUCCESS)
		return ret;

	struct dapl_conn *conn = dapl_conn_new(ep->obj.ia);

	if (!conn)
		return DAPL_NO_MEMORY;
	conn->active = true;
	conn->datagram = ep->datagram;
	conn->started = dapl_now();
	conn->deadline = args->timeout ? dapl_deadline(args->timeout) : DAPL_NEVER;

	ret = find_target(conn, args);
	if (ret == DAT_SUCCESS)
		ret = dapl_ep_start(ep, dapl_handshake_connect, conn, args->data, args->size);
	if (ret != DAT_SUCCESS)
		dapl_conn_free(conn);
	return ret;
}

#define CONNECT(timeout_arg, ...)                                                                  \
	(&(struct connect){ .timeout = timeout,                                                    \
			    .size = size,                                                          \
			    .data = data,                                                          \
			    .bad_timeout = DAPL_BAD_ARG(timeout_arg),                              \
			    __VA_ARGS__ })

DAT_RETURN dapl_ep_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR address,
			   DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout, DAT_COUNT size, void *data,
			   DAT_QOS qos, DAT_CONNECT_FLAGS flags)
{
	return dapl_ep_control(handle, connect_ep,
			       CONNECT(4, .address = address, .qualifier = qualifier,
				       .unsupported = qos || flags));
}

DAT_RETURN dapl_ep_dup_connect(DAT_EP_HANDLE handle, DAT_EP_HANDLE like, DAT_TIMEOUT timeout,
			       DAT_COUNT size, void *data, DAT_QOS qos)
{
	if (!like)
		return DAPL_BAD_HANDLE(EP);
	return dapl_ep_control(handle, connect_ep, CONNECT(3, .like = like, .unsupported = qos));
}

DAT_RETURN dapl_ep_common_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR address,
				  DAT_TIMEOUT timeout, DAT_COUNT size, void *data)
{
	union dapl_address copy;
	uint16_t port = address && dapl_address_copy(&copy, address) ? dapl_address_port(&copy) : 0;

	return dapl_ep_control(handle, connect_ep,
			       CONNECT(3, .address = address, .qualifier = port));
}
