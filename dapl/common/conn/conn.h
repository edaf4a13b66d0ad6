/* SPDX-License-Identifier: BSD-2-Clause */
/* The core's side of connections. Everything here needs the IA locked. */
#ifndef DAPL_CONN_H
#define DAPL_CONN_H

#include "common/ep.h"

struct dapl_conn *dapl_conn_new(struct dapl_ia *ia);
/* Releases the connection to its manager, if that is owed, and frees it. */
void dapl_conn_free(struct dapl_conn *conn);

/* Checks that an endpoint can begin a handshake with this data. `bad_size` names the size argument.
 */
DAT_RETURN dapl_conn_check(const struct dapl_ep *ep, DAT_COUNT size, const void *data,
			   DAT_RETURN bad_size);
DAT_RETURN dapl_conn_check_data(const struct dapl_ia *ia, DAT_COUNT size, const void *data,
				DAT_RETURN bad_size);

/* On success the connection is the endpoint's, and may be gone already. */
DAT_RETURN dapl_conn_accept(struct dapl_conn *conn, struct dapl_ep *ep, const void *data,
			    size_t size);

/* Ends whatever a dying endpoint is part of, with no event. */
void dapl_conn_forget_all(struct dapl_ep *ep);
/* Posts the endpoint's disconnect event now, if it is being held back. */
void dapl_conn_post_held(struct dapl_ep *ep);

void dapl_private_data_set(struct dapl_private_data *to, const void *data, size_t size);
DAT_EVENT dapl_connection_event(struct dapl_ep *ep, DAT_EVENT_NUMBER number,
				struct dapl_private_data *data);

/* sp.c */
struct dapl_sp *dapl_sp_find(struct dapl_ia *ia, DAT_CONN_QUAL qualifier);
void dapl_sp_destroy(struct dapl_sp *sp);

/* cr.c */
struct dapl_cr;
void dapl_cr_destroy(struct dapl_cr *cr);

#endif
