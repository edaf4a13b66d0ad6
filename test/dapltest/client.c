/* SPDX-License-Identifier: BSD-2-Clause */
/* A client: it describes a test to the server, then runs its own half. */
#include "dapltest/dapltest.h"

/* The places of the control messages in their buffer. */
enum {
	HELLO_AT = 0,
	COMMAND_AT = MESSAGE_SIZE,
	REPLY_AT = 2 * MESSAGE_SIZE,
};

struct client {
	struct session session;
	struct tool_adapter adapter;
	struct tool_link control;
	struct tool_buffer messages;
};

static void post_reply(void *argument)
{
	const struct client *client = argument;

	tool_post_receive(client->control.ep, tool_local(&client->messages, REPLY_AT, MESSAGE_SIZE),
			  0);
}

static void negotiate(struct client *client)
{
	struct session *session = &client->session;
	struct tool_link *control = &client->control;
	uint8_t *messages = client->messages.data;

	post_reply(client);
	tool_connect(control, &(struct tool_dest){ session->server, session->command.qualifier,
						   session->command.qos, .repost = post_reply,
						   .argument = client });
	note_step(&session->command, "connected to the server");

	encode_request(messages + HELLO_AT, messages + COMMAND_AT, &session->command);
	tool_send(control, tool_local(&client->messages, HELLO_AT, MESSAGE_SIZE), "sending Hello");
	tool_post_send(control->ep, tool_local(&client->messages, COMMAND_AT, MESSAGE_SIZE));
	tool_complete_last(control, "sending the command");
	tool_receive(control, MESSAGE_SIZE, "the server's consent (its output may tell more)");

	const char *fault = decode_reply(messages + REPLY_AT, &session->first_qualifier,
					 &session->peer_is_little_endian);
	if (fault)
		tool_fail("the server answered with %s", fault);
}

static void describe(const struct session *session)
{
	const struct command *command = &session->command;

	printf("Server Name: %s\n", command->host);
	printf("Server Net Address: %s\n", tool_address_text(&session->server.any));
	printf("DT_cs_Client: Starting Test ... on %s\n", command->ia_name);
	if (command->type == 'Q')
		printf("Quit_Cmd.server_name: %s\nQuit_Cmd.device_name: %s\n", command->host,
		       command->ia_name);
}

static void run(void *argument)
{
	struct client *client = argument;
	struct session *session = &client->session;

	session->server = tool_resolve(session->command.host);
	tool_open(&client->adapter, session->command.ia_name, NULL);
	session->command.ia_name = client->adapter.name;
	describe(session);

	tool_scope_open(&session->scope, &client->adapter);
	client->control = tool_link(&session->scope, &(struct tool_shape){ .requests = 2 });
	client->messages = tool_buffer(&session->scope, REPLY_AT + MESSAGE_SIZE);
	prepare_test(session);
	negotiate(client);
	run_test(session);

	/* The server ends the control connection. uDAPL 2.1's gives up if we do so first. */
	tool_disconnect(&client->control, false);
	tool_shut_down(&session->scope);
}

bool run_client(const struct command *command)
{
	static struct client client;

	client.session.command = *command;
	bool passed = attempt(run, &client);
	printf("DT_cs_Client: ========== End of Work -- Client Exiting\n");
	return passed;
}
