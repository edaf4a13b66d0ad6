/* SPDX-License-Identifier: BSD-2-Clause */
/* The server. Each client has a thread and a scope, so whatever it does ends only its own test. */
#include "dapltest/dapltest.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
	MAX_CLIENTS = 64,
	/* Tests use the qualifiers above the server's, and start over after about this many. */
	QUALIFIER_RANGE = 1000,
};

struct visit {
	struct session session;
	struct server *server;
	/* Null once the request has been accepted or rejected. */
	DAT_CR_HANDLE request;
	pthread_t thread;
	atomic_bool finished;
};

struct server {
	const struct command *command;
	struct tool_adapter adapter;
	struct visit *visits[MAX_CLIENTS];
	atomic_uint qualifiers_used;
	atomic_bool quitting;
};

static uint32_t take_qualifiers(struct server *server, unsigned count)
{
	unsigned used = server->qualifiers_used;

	while (!atomic_compare_exchange_weak(&server->qualifiers_used, &used,
					     used + count + 1 < QUALIFIER_RANGE ? used + count : 0))
		continue;
	return server->command->qualifier + 1 + used;
}

static void hear_request(struct visit *visit, struct tool_link *control)
{
	struct session *session = &visit->session;
	struct tool_buffer receive_segment = tool_buffer(&session->scope, 2 * MESSAGE_SIZE);

	tool_post_receive(control->ep, tool_local(&receive_segment, 0, MESSAGE_SIZE), 0);
	tool_post_receive(control->ep, tool_local(&receive_segment, MESSAGE_SIZE, MESSAGE_SIZE), 0);
	TOOL_CALL(dat_cr_accept, visit->request, control->ep, 0, NULL);
	visit->request = DAT_HANDLE_NULL;
	tool_established(control);
	note_step(visit->server->command, "a client has connected");

	tool_receive(control, MESSAGE_SIZE, "a client's Hello");
	tool_receive(control, MESSAGE_SIZE, "a client's command");
	const char *fault =
		decode_request(receive_segment.data, receive_segment.data + MESSAGE_SIZE,
			       &session->command, &session->peer_is_little_endian);
	if (fault)
		tool_fail("a client asked for %s", fault);
	session->command.debug |= visit->server->command->debug;
}

static void reply(struct session *session, struct tool_link *control)
{
	struct tool_buffer reply = tool_buffer(&session->scope, MESSAGE_SIZE);

	encode_reply(reply.data, session->first_qualifier);
	tool_post_send(control->ep, tool_local(&reply, 0, MESSAGE_SIZE));
	tool_complete_last(control, "replying to a client");
	TOOL_CALL(dat_ep_disconnect, control->ep, DAT_CLOSE_GRACEFUL_FLAG);
	tool_wait(&control->waiter, control->evds.connect, "disconnecting from a client");
}

static void serve(void *argument)
{
	struct visit *visit = argument;
	struct session *session = &visit->session;

	tool_scope_open(&session->scope, &visit->server->adapter);
	struct tool_link control =
		tool_link(&session->scope, &(struct tool_shape){ .receives = 2 });

	hear_request(visit, &control);
	if (session->command.type == 'Q')
		visit->server->quitting = true;
	session->first_qualifier =
		take_qualifiers(visit->server, connections_of(&session->command));
	prepare_test(session);
	reply(session, &control);
	run_test(session);

	if (session->command.type == 'T')
		printf("Server: Transaction Test Finished for this client\n");
	else if (session->command.type == 'P')
		printf("Server: Finished performance test.  Exiting.\n");
}

static void clean_up(void *argument)
{
	struct visit *visit = argument;

	if (visit->request)
		dat_cr_reject(visit->request, 0, NULL);
	tool_check(tool_scope_close(&visit->session.scope), "freeing a test's objects");
}

static void *visit_thread(void *argument)
{
	struct visit *visit = argument;

	attempt(serve, visit);
	attempt(clean_up, visit);
	visit->finished = true;
	return NULL;
}

static void reap(struct server *server, bool all)
{
	for (int i = 0; i < MAX_CLIENTS; i++) {
		struct visit *visit = server->visits[i];

		if (visit && (all || visit->finished)) {
			pthread_join(visit->thread, NULL);
			free(visit);
			server->visits[i] = NULL;
		}
	}
}

static bool admit(struct server *server, const DAT_EVENT *event)
{
	int place = 0;

	while (place < MAX_CLIENTS && server->visits[place])
		place++;
	if (place == MAX_CLIENTS || event->event_number != DAT_CONNECTION_REQUEST_EVENT)
		return false;

	struct visit *visit = tool_alloc(1, sizeof(*visit));
	visit->session.is_server = true;
	visit->server = server;
	visit->request = event->event_data.cr_arrival_event_data.cr_handle;
	if (pthread_create(&visit->thread, NULL, visit_thread, visit)) {
		free(visit);
		return false;
	}
	server->visits[place] = visit;
	return true;
}

static void take_clients(struct server *server, DAT_EVD_HANDLE requests)
{
	struct tool_waiter waiter = { 0 };
	bool announce = true;
	DAT_EVENT event;

	while (!server->quitting) {
		if (announce)
			printf("Dapltest: Service Point Ready - %s\n", server->adapter.name);
		announce = tool_wait_for(&waiter, requests, 0.2, &event);
		reap(server, false);
		/* A rejected client tries again. */
		if (announce && !admit(server, &event))
			dat_cr_reject(event.event_data.cr_arrival_event_data.cr_handle, 0, NULL);
	}
}

bool run_server(const struct command *command)
{
	static struct server server;
	struct tool_scope scope;

	server.command = command;
	tool_open(&server.adapter, command->ia_name, NULL);
	tool_scope_open(&scope, &server.adapter);

	DAT_EVD_HANDLE requests = tool_evd(&scope, MAX_CLIENTS, DAT_EVD_CR_FLAG);
	tool_listen(&scope, command->qualifier, requests, NULL);
	take_clients(&server, requests);
	tool_check(tool_scope_close(&scope), "closing the service point");

	note_step(command, "waiting for the running tests");
	reap(&server, true);
	tool_close(&server.adapter);
	printf("DT_cs_Server (%s):  Exiting.\n", server.adapter.name);
	return true;
}
