/* SPDX-License-Identifier: BSD-2-Clause */
/* A service point's listening sockets. */
#include "common/provider.h"
#include "openib_scm/scm.h"

#include <stdlib.h>

static DAT_RETURN open_port(struct dapl_listener *listener, struct dapl_sp *sp, uint16_t port)
{
	const struct scm *scm = sp->obj.ia->cm;
	union dapl_address local = sp->obj.ia->address;

	/* A peer may know this host by any of its addresses. */
	if (!scm->one_interface)
		local.in.sin_addr.s_addr = htonl(INADDR_ANY);
	dapl_address_set_port(&local, port);
	return dapl_listener_open(listener, sp, scm_socket(), &local.sa, sizeof(local.in),
				  scm_on_accepted);
}

DAT_RETURN scm_listen(struct dapl_sp *sp)
{
	uint16_t ports[2];
	struct dapl_listener *listeners = calloc(ARRAY_SIZE(ports), sizeof(*listeners));

	scm_ports(sp->qualifier, ports);

	DAT_RETURN ret = listeners ? open_port(&listeners[0], sp, ports[0]) : DAPL_NO_MEMORY;

	if (ret != DAT_SUCCESS) {
		free(listeners);
		return ret;
	}
	/* Only uDAPL 2.1 needs the privileged port, so a failure to get it is ignored. */
	if (ports[1])
		open_port(&listeners[1], sp, ports[1]);
	sp->cm = listeners;
	return DAT_SUCCESS;
}

void scm_unlisten(struct dapl_sp *sp)
{
	struct dapl_listener *listeners = sp->cm;

	dapl_listener_close(&listeners[0]);
	dapl_listener_close(&listeners[1]);
	free(listeners);
}
