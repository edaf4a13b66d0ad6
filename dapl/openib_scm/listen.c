/* SPDX-License-Identifier: BSD-2-Clause */
/* A service point's listening sockets. */
#include "common/acceptor.h"
#include "openib_scm/scm.h"

#include <stdlib.h>

/* With no descriptor to spare, a peer that has been silent this long makes way. */
#define PATIENCE DAPL_SECOND

static bool make_room(struct dapl_ia *ia)
{
	struct scm *scm = ia->cm;

	if (dapl_list_empty(&scm->greeting))
		return false;

	struct scm_link *oldest = container_of(scm->greeting.next, struct scm_link, greeting_link);

	if (dapl_now() - oldest->arrived < PATIENCE)
		return false;
	scm_dismiss(oldest, DCNT_IA_CM_ERR_TIMEOUT);
	return true;
}

static DAT_RETURN open_port(struct dapl_acceptor *acceptor, struct dapl_sp *sp, uint16_t port)
{
	static const struct dapl_acceptor_ops ops = { scm_greet, make_room };
	const struct scm *scm = sp->obj.ia->cm;
	union dapl_address local = sp->obj.ia->address;

	/* A peer may know this host by any of its addresses. */
	if (!scm->one_interface)
		local.in.sin_addr.s_addr = htonl(INADDR_ANY);
	dapl_address_set_port(&local, port);
	return dapl_acceptor_open(acceptor, sp, scm_socket(), &local.sa, sizeof(local.in), &ops);
}

DAT_RETURN scm_listen(struct dapl_sp *sp)
{
	uint16_t ports[2];
	struct dapl_acceptor *acceptors = calloc(ARRAY_SIZE(ports), sizeof(*acceptors));

	scm_ports(sp->qualifier, ports);

	DAT_RETURN ret = acceptors ? open_port(&acceptors[0], sp, ports[0]) : DAPL_NO_MEMORY;

	if (ret != DAT_SUCCESS) {
		free(acceptors);
		return ret;
	}
	/* Only uDAPL 2.1 dials this one first, so it is no loss if it cannot be had. */
	if (ports[1])
		open_port(&acceptors[1], sp, ports[1]);
	sp->cm = acceptors;
	return DAT_SUCCESS;
}

void scm_unlisten(struct dapl_sp *sp)
{
	struct scm *scm = sp->obj.ia->cm;
	struct dapl_acceptor *acceptors = sp->cm;

	dapl_acceptor_close(&acceptors[0]);
	dapl_acceptor_close(&acceptors[1]);
	free(acceptors);

	dapl_list_for_each(item, &scm->greeting) {
		struct scm_link *link = container_of(item, struct scm_link, greeting_link);

		if (link->sp == sp)
			scm_dismiss(link, DCNT_IA_CM_ERR_REJ_TX);
	}
}
