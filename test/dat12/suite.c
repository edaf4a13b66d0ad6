/* SPDX-License-Identifier: BSD-2-Clause */
#include "suite.h"

struct side a, b;

void open_side(struct side *side)
{
	side_listen(side);
	side_prepare(side, side == &a ? &b : &a, usual_attr());
}

void open_both(void)
{
	open_side(&a);
	open_side(&b);
}

void connect_both(void)
{
	open_both();
	connect_pair(&a, &b);
}

void replace_ep(struct side *side, const DAT_EP_ATTR *attr)
{
	OK(dat_ep_free(side->ep));
	side->ep = make_ep_with(side, attr);
}

DAT_EVENT poll_for(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number)
{
	DAT_EVENT event = poll_event(evd);

	EQUAL(event.event_number, number);
	return event;
}

/* The fork comes before either process opens its adapter. */
pid_t start_client(void (*client)(void))
{
	static struct target server;
	int line;
	pid_t child = fork_peer_with(&line);

	if (child == 0) {
		hear(line, &server, sizeof(server));
		b.limits.ia_address_ptr = (DAT_IA_ADDRESS_PTR)&server.address;
		b.qualifier = server.qualifier;
		client();
		exit(EXIT_SUCCESS);
	}
	open_side(&b);
	server = target_of(&b);
	tell(line, &server, sizeof(server));
	return child;
}
