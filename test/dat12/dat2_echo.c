/* SPDX-License-Identifier: BSD-2-Clause */
#include "dat2_side.h"
#include "harness/fixture.h"

void dat2_echo(char *name, struct sockaddr *server, uint64_t qualifier)
{
	const struct side listener = { .limits.ia_address_ptr = server };
	struct side side = { 0 };

	ia_name = name;
	event_timeout = 30000 * MS;
	side_open(&side);
	side.ep = make_ep_with(&side, NULL);
	OK(post(&side, DAT_DTO_RECEIVE, 0, 4096, 0));
	OK(connect_to(side.ep, &listener, qualifier));
	expect_connection(&side, side.ep, DAT_CONNECTION_EVENT_ESTABLISHED);

	DAT_EVENT received = expect_status(side.recv_evd, DAT_DTO_SUCCESS, 0);

	OK(post(&side, DAT_DTO_SEND, 0, DTO(received).transfered_length, 0));
	expect_connection(&side, side.ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	side_close(&side);
}
