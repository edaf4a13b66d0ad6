/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * stuck IA [QUALIFIER]: one end of a connection that has hung, for datinfo --pid to look at.
 *
 * Without a qualifier, this listens, prints its qualifier, and accepts. It posts no receive until a
 * line arrives on standard input. With one, it connects, sends, and waits for that to complete.
 */
#include "support/link.h"
#include "support/options.h"

#include <inttypes.h>

enum {
	SIZE = 1 << 20
};

static struct tool_adapter adapter;
static struct tool_scope scope;

static void receive_late(struct tool_link *link, DAT_LMR_TRIPLET buffer)
{
	DAT_EVD_HANDLE requests = tool_evd(&scope, 4, DAT_EVD_CR_FLAG);
	DAT_CONN_QUAL qualifier;
	DAT_CR_PARAM param;
	DAT_PSP_HANDLE psp;

	TOOL_CALL(dat_psp_create_any, adapter.ia, &qualifier, requests, DAT_PSP_CONSUMER_FLAG,
		  &psp);
	tool_own(&scope, DAT_HANDLE_TYPE_PSP, psp);
	printf("%" PRIu64 "\n", qualifier);
	fflush(stdout);
	tool_accept(link, tool_request(&link->waiter, requests, &param), NULL, 0);
	if (getchar() == EOF)
		tool_fail("standard input ended");
	tool_post_receive(link->ep, buffer, 0);
	tool_receive(link, SIZE, "the message");
}

int main(int argc, char **argv)
{
	if (argc < 2)
		tool_fail("usage: stuck IA [QUALIFIER]");
	tool_open(&adapter, argv[1], NULL);
	tool_scope_open(&scope, &adapter);

	struct tool_link link = tool_link(&scope, &(struct tool_shape){ .receives = 4 });
	struct tool_buffer buffer = tool_buffer(&scope, SIZE);
	DAT_LMR_TRIPLET whole = tool_local(&buffer, 0, SIZE);

	if (argc == 2) {
		receive_late(&link, whole);
	} else {
		tool_post_receive(link.ep, whole, 0);
		tool_post_receive(link.ep, whole, 0);
		tool_connect(&link,
			     &(struct tool_dest){ .address = tool_own_address(&adapter),
						  .qualifier = tool_number("QUALIFIER", argv[2], 1,
									   INT64_MAX) });
		tool_send(&link, whole, "the message");
	}
	tool_disconnect(&link, argc > 2);
	tool_shut_down(&scope);
	return 0;
}
