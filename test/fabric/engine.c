/* SPDX-License-Identifier: BSD-2-Clause */
#include "engine.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	GAP = 8, /* between segments, where nothing may be written */
	UNTOUCHED = 0xee,
	MAX_STEP_BYTES = 1 << 20,
};

const char *fabric_name;

DAT_RETURN try_open_link(const char *fabric, struct net_link **link)
{
	const union dapl_address loopback = { .in = { .sin_family = AF_INET,
						      .sin_addr.s_addr = htonl(INADDR_LOOPBACK) } };

	return net_fabric_link_open(
		&(struct net_link_config){ .fabric = fabric, .address = &loopback }, link);
}

struct net_link *open_link(void)
{
	struct net_link *link = NULL;

	ck_assert_uint_eq(try_open_link(fabric_name, &link), DAT_SUCCESS);
	return link;
}

static const struct net_link_ops *ops_of(const struct net_conn *conn)
{
	return fabric_channel_of(conn->channel)->link->base.ops;
}

static void open_end(struct net_link *link, struct net_conn *conn, int socket)
{
	*conn = (struct net_conn){ .socket = socket };
	ck_assert_int_eq(link->ops->channel_open(link, socket, &conn->channel, &conn->name), 0);
	conn->channel->conn = conn;
}

void open_pair(struct net_link *a_link, struct net_conn *a, struct net_link *b_link,
	       struct net_conn *b)
{
	int sockets[2];

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
	open_end(a_link, a, sockets[0]);
	open_end(b_link, b, sockets[1]);
}

void start(struct net_conn *conn, const struct net_conn *peer)
{
	ck_assert_int_eq(ops_of(conn)->start(conn->channel, &peer->name), 0);
}

void connect_pair(struct net_link *a_link, struct net_conn *a, struct net_link *b_link,
		  struct net_conn *b)
{
	open_pair(a_link, a, b_link, b);
	start(a, b);
	start(b, a);
}

void stop(struct net_conn *conn)
{
	ops_of(conn)->stop(conn->channel);
	conn->stopped = true;
}

void close_conn(struct net_conn *conn)
{
	stop(conn);
	ops_of(conn)->channel_close(conn->channel);
	if (conn->socket >= 0)
		close(conn->socket);
	free(conn->out.memory);
	free(conn->in.memory);
}

/* ck_assert() costs a system call even when it holds, which is too slow for every message. */
#define REQUIRE(condition)                                                                         \
	do {                                                                                       \
		if (!(condition))                                                                  \
			ck_abort_msg("%s", #condition);                                            \
	} while (0)

static unsigned char pattern(size_t step, size_t offset)
{
	return (unsigned char)(step * 37 + offset + (offset >> 8) * 3 + (offset >> 16));
}

/* Lays out segments of about equal length, with a gap after each. */
static void make_body(struct direction *direction, uint32_t length, unsigned segments)
{
	size_t size = length + (size_t)GAP * NET_MAX_SEGMENTS;
	struct net_body *body = &direction->body;

	free(direction->memory);
	direction->memory = malloc(size);
	REQUIRE(direction->memory);
	memset(direction->memory, UNTOUCHED, size);
	body->length = length;
	body->count = DAPL_MIN(segments, length);
	for (size_t i = 0; i < body->count; i++) {
		size_t from = length * i / body->count, to = length * (i + 1) / body->count;

		body->iov[i] = (struct iovec){ direction->memory + from + GAP * i, to - from };
	}
}

static void fill_body(struct direction *out)
{
	size_t offset = 0;

	for (size_t i = 0; i < out->body.count; i++) {
		unsigned char *bytes = out->body.iov[i].iov_base;

		for (size_t j = 0; j < out->body.iov[i].iov_len; j++)
			bytes[j] = pattern(out->next, offset++);
	}
}

static void check_body(const struct direction *in)
{
	size_t offset = 0;

	for (size_t i = 0; i < in->body.count; i++) {
		const unsigned char *bytes = in->body.iov[i].iov_base;

		for (size_t j = 0; j < in->body.iov[i].iov_len; j++)
			REQUIRE(bytes[j] == pattern(in->next, offset++));
		REQUIRE(bytes[in->body.iov[i].iov_len] == UNTOUCHED);
	}
}

static void next_step(struct direction *direction)
{
	direction->next++;
	direction->offset = 0;
	direction->in_body = false;
}

static void send_steps(struct net_conn *conn)
{
	static unsigned char bytes[MAX_STEP_BYTES];
	struct direction *out = &conn->out;

	while (!done(out) && !out->in_body && !conn->blocked) {
		const struct step *step = &out->steps[out->next];
		size_t size = step->bytes - out->offset;

		REQUIRE(size <= sizeof(bytes));
		for (size_t i = 0; i < size; i++)
			bytes[i] = pattern(out->next, out->offset + i);
		if (step->body) {
			make_body(out, step->body, step->send_segments);
			fill_body(out);
		}
		out->offset += ops_of(conn)->send(conn->channel, bytes, size,
						  step->body ? &out->body : NULL);
		if (out->offset < step->bytes)
			conn->blocked = true;
		else if (step->body)
			out->in_body = true;
		else
			next_step(out);
	}
}

void play(struct net_conn *from, struct net_conn *to, const struct step *steps, size_t count)
{
	from->out.steps = to->in.steps = steps;
	from->out.count = to->in.count = count;
	from->out.next = to->in.next = 0;
	send_steps(from);
}

static struct net_conn *running(const struct net_channel *channel)
{
	REQUIRE(!channel->conn->stopped);
	return channel->conn;
}

size_t net_channel_input(struct net_channel *channel, const void *data, size_t size)
{
	struct net_conn *conn = running(channel);
	struct direction *in = &conn->in;
	const unsigned char *bytes = data;

	REQUIRE(!in->in_body);
	for (size_t taken = 0; taken < size;) {
		REQUIRE(!done(in) && bytes[taken++] == pattern(in->next, in->offset++));

		const struct step *step = &in->steps[in->next];

		if (in->offset < step->bytes)
			continue;
		if (!step->body) {
			next_step(in);
			continue;
		}
		make_body(in, step->body, step->receive_segments);
		in->in_body = true;
		ops_of(conn)->receive_body(channel, &in->body);
		return taken;
	}
	return size;
}

void net_channel_body_received(struct net_channel *channel)
{
	struct direction *in = &running(channel)->in;

	REQUIRE(in->in_body);
	check_body(in);
	next_step(in);
}

void net_channel_input_done(struct net_channel *channel)
{
	running(channel);
}

void net_channel_alive(struct net_channel *channel)
{
	running(channel);
}

void net_channel_writable(struct net_channel *channel)
{
	REQUIRE(running(channel)->blocked);
	channel->conn->blocked = false;
	send_steps(channel->conn);
}

void net_channel_body_sent(struct net_channel *channel)
{
	REQUIRE(running(channel)->out.in_body);
	next_step(&channel->conn->out);
	send_steps(channel->conn);
}

void net_channel_ended(struct net_channel *channel, enum net_channel_end how, const char *reason)
{
	struct net_conn *conn = running(channel);

	(void)reason;
	conn->ended = true;
	conn->how = how;
	if (!conn->outlive_end)
		stop(conn);
}

void run_once(struct net_link *a, struct net_link *b, int64_t deadline)
{
	struct pollfd fds[] = { { a->fd, POLLIN, 0 }, { b ? b->fd : -1, POLLIN, 0 } };
	bool progressed = a->ops->poll(a, true);

	if (b && b->ops->poll(b, true))
		progressed = true;

	int64_t left = deadline - dapl_now();

	REQUIRE(left > 0);
	if (progressed)
		return;
	a->ops->arm(a);
	if (b)
		b->ops->arm(b);
	REQUIRE(poll(fds, ARRAY_SIZE(fds), (int)(left / DAPL_MS)) > 0);
}
