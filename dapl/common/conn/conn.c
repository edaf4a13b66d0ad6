/* SPDX-License-Identifier: BSD-2-Clause */
/* A connection's memory, its private data, and the events that carry that. */
#include "common/conn/conn.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct dapl_conn *dapl_conn_new(struct dapl_ia *ia)
{
	struct dapl_conn *conn = calloc(1, sizeof(*conn));

	if (conn) {
		conn->ia = ia;
		conn->deadline = DAPL_NEVER;
	}
	return conn;
}

void dapl_conn_release(struct dapl_conn *conn)
{
	dapl_ia_assert_locked(conn->ia);
	if (!conn->live)
		return;
	conn->live = false;
	dapl_cm.release(conn);
	conn->cm = NULL;
}

void dapl_conn_free(struct dapl_conn *conn)
{
	dapl_conn_release(conn);
	dapl_timer_cancel(conn->ia, &conn->timer);
	dapl_list_remove(&conn->link);
	free(conn->cause);
	free(conn);
}

void dapl_conn_forget_cause(struct dapl_conn *conn)
{
	free(conn->cause);
	conn->cause = NULL;
}

void dapl_conn_explain(struct dapl_conn *conn, const char *format, ...)
{
	va_list args;

	dapl_ia_assert_locked(conn->ia);
	dapl_conn_forget_cause(conn);
	va_start(args, format);
	int length = vasprintf(&conn->cause, format, args);
	va_end(args);

	if (length < 0)
		conn->cause = NULL;
	else if (!length)
		dapl_conn_forget_cause(conn);
}

DAT_RETURN dapl_check_private_data(const struct dapl_ia *ia, DAT_COUNT size, const void *data,
				   DAT_RETURN bad_size)
{
	if (size < 0 || size > ia->port.max_private_data)
		return bad_size;
	return size && !data ? bad_size + 1 : DAT_SUCCESS;
}

void dapl_private_data_set(struct dapl_private_data *to, const void *data, size_t size)
{
	/* The zeros are for programs that read as much as they expect, not as much as came. */
	*to = (struct dapl_private_data){ .size = DAPL_MIN(size, sizeof(to->bytes)) };
	if (size)
		memcpy(to->bytes, data, to->size);
}

DAT_EVENT dapl_connection_event(struct dapl_ep *ep, DAT_EVENT_NUMBER number,
				struct dapl_private_data *data)
{
	return (DAT_EVENT){
		.event_number = number,
		.event_data.connect_event_data = { ep, data ? (DAT_COUNT)data->size : 0,
						   data ? data->bytes : NULL },
	};
}

void dapl_post_connection_event(struct dapl_ep *ep, DAT_EVENT_NUMBER number,
				struct dapl_private_data *data)
{
	DAT_EVENT event = dapl_connection_event(ep, number, data);

	dapl_evd_post(ep->obj.ia, ep->connect_evd, &event);
}
