/* SPDX-License-Identifier: BSD-2-Clause */
/* A service point's listening sockets. */
#include "common/provider.h"
#include "openib_scm/scm.h"

#include <stdlib.h>

static DAT_RETURN open_port(struct dapl_listener *acceptor, struct dapl_sp *sp, uint16_t port)
{
	const struct scm *scm = sp->obj.ia->cm;
	union dapl_address local = sp->obj.ia->address;

	/* A peer may know this host by any of its addresses. */
	if (!scm->one_interface)
		local.in.sin_addr.s_addr = htonl(INADDR_ANY);
	dapl_address_set_port(&local, port);
	return dapl_listener_open(acceptor, sp, scm_socket(), &local.sa, sizeof(local.in),
				  scm_greet);
}

DAT_RETURN scm_listen(struct dapl_sp *sp)
{
	uint16_t ports[2];
	struct dapl_listener *acceptors = calloc(ARRAY_SIZE(ports), sizeof(*acceptors));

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
	struct dapl_listener *acceptors = sp->cm;

	dapl_listener_close(&acceptors[0]);
	dapl_listener_close(&acceptors[1]);
	free(acceptors);
}
