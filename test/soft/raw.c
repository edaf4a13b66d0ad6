/* SPDX-License-Identifier: BSD-2-Clause */
#include "raw.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>

__attribute__((constructor(101))) static void set_secret(void)
{
	setenv("DAPL_SECRET", RAW_SECRET, 1);
}

static void await(int fd, short events)
{
	struct pollfd watch = { .fd = fd, .events = events };

	EQUAL(poll(&watch, 1, (int)(event_timeout / MS)), 1);
}

int connect_on_loopback(const char *host, DAT_CONN_QUAL port)
{
	union dapl_address address = { .in = { .sin_family = AF_INET, .sin_port = htons(port) } };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	EQUAL(inet_pton(AF_INET, host, &address.in.sin_addr), 1);
	if (!connect(fd, &address.sa, sizeof(address.in)))
		return fd;
	close(fd);
	return -1;
}

int raw_listen(enum path path, DAT_CONN_QUAL *qualifier)
{
	union dapl_address address = { .in = { .sin_family = AF_INET,
					       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	EQUAL(bind(fd, &address.sa, sizeof(address.in)), 0);
	EQUAL(getsockname(fd, &address.sa, &(socklen_t){ sizeof(address) }), 0);
	*qualifier = ntohs(address.in.sin_port);
	if (path == SHM) {
		struct shm_name name = shm_address_name(&address, *qualifier);

		/* The first socket stays open, so that the port is nobody else's. */
		fd = shm_socket_new();
		EQUAL(bind(fd, (struct sockaddr *)&name.address, name.size), 0);
	}
	EQUAL(listen(fd, 8), 0);
	return fd;
}

void start_calling(struct side *side, DAT_CONN_QUAL qualifier)
{
	side_open(side);
	if (!side->ep)
		side->ep = make_ep(side, usual_attr());
	OK(dat_ep_connect(side->ep, side->limits.ia_address_ptr, qualifier, DAT_TIMEOUT_INFINITE, 7,
			  "private", DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
}

static void start(struct raw *raw, int fd, enum path path)
{
	REQUIRE(fd >= 0);
	*raw = (struct raw){ .path = path, .fd = fd, .files = { -1, -1 } };
	raw->ours = (struct soft_hello){
		.version = SOFT_VERSION, .authenticates = 1, .nonce = "a nonce", .host = "a test"
	};
	memcpy(raw->ours.magic, SOFT_MAGIC, sizeof(raw->ours.magic));
	if (path == SHM)
		REQUIRE(shm_board_create(&raw->board, true, &raw->files[0]));
	else
		EQUAL(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)), 0);
}

void raw_call(struct raw *raw, struct side *server, enum path path)
{
	side_listen(server);

	const union dapl_address *address = (const void *)server->limits.ia_address_ptr;

	start(raw,
	      path == SHM ? shm_socket_connect(shm_address_name(address, server->qualifier),
					       &(pid_t){ 0 })
			  : connect_on_loopback("127.0.0.1", server->qualifier),
	      path);
	raw->ours.qualifier = raw->transcript.qualifier = htole64(server->qualifier);
}

void raw_answer(struct raw *raw, int listener, enum path path)
{
	await(listener, POLLIN);
	start(raw, accept4(listener, NULL, NULL, SOCK_CLOEXEC), path);
	if (path == SHM) {
		raw->files[1] = shm_ring_create(&raw->ring, SHM_MIN_BULK);
		raw->ours.bulk_size = htole32(raw->ring.bulk_size);
	}
}

/* With a reset, since thousands of sockets in TIME_WAIT would use up the ports. */
void raw_close(struct raw *raw)
{
	setsockopt(raw->fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
	close(raw->fd);
	dapl_close(raw->files[0]);
	dapl_close(raw->files[1]);
	shm_board_unmap(&raw->board);
	shm_ring_unmap(&raw->ring);
}

void raw_expect_close(struct raw *raw)
{
	await(raw->fd, POLLRDHUP);
	raw_close(raw);
}

void raw_write(const struct raw *raw, const void *bytes, size_t size)
{
	EQUAL(send(raw->fd, bytes, size, MSG_NOSIGNAL), size);
}

static bool read_fully(const struct raw *raw, void *bytes, size_t size)
{
	if (size)
		await(raw->fd, POLLIN);
	return !size || recv(raw->fd, bytes, size, MSG_WAITALL) == (ssize_t)size;
}

void raw_say(struct raw *raw, enum soft_message type)
{
	raw->ours.type = type;
	REQUIRE(shm_socket_send(raw->fd, &raw->ours, soft_hello_size(&raw->ours),
				type >= SOFT_REQUEST ? raw->files : NULL));
}

static bool hear_locally(struct raw *raw)
{
	struct soft_hello *theirs = &raw->theirs;
	int files[SHM_MAX_FDS] = { -1, -1 };

	await(raw->fd, POLLIN);
	if (shm_socket_receive(raw->fd, theirs, sizeof(*theirs), files) <= 0)
		return false;
	if (files[0] >= 0)
		REQUIRE(shm_board_map(&raw->ring.peer, files[0]));
	if (files[1] >= 0)
		REQUIRE(shm_ring_map(&raw->ring, files[1], le32toh(theirs->bulk_size)));
	raw->ring.peer_connection = le32toh(theirs->connection);
	dapl_close(files[0]);
	dapl_close(files[1]);
	return true;
}

int raw_hear(struct raw *raw)
{
	struct soft_hello *theirs = &raw->theirs;
	bool heard = raw->path == SHM
			     ? hear_locally(raw)
			     : read_fully(raw, theirs, SOFT_SHORT_HELLO) &&
				       read_fully(raw, (char *)theirs + SOFT_SHORT_HELLO,
						  soft_hello_size(theirs) - SOFT_SHORT_HELLO);

	return heard ? theirs->type : -1;
}

void raw_prove(struct raw *raw, bool caller)
{
	struct soft_transcript *transcript = &raw->transcript;
	struct soft_secret secret = { 0 };

	soft_secret_init(&secret, RAW_SECRET);
	memcpy(transcript->caller_nonce, (caller ? &raw->ours : &raw->theirs)->nonce,
	       SOFT_NONCE_SIZE);
	memcpy(transcript->listener_nonce, (caller ? &raw->theirs : &raw->ours)->nonce,
	       SOFT_NONCE_SIZE);
	if (!caller)
		transcript->qualifier = raw->theirs.qualifier;
	soft_secret_prove(&secret, transcript, caller, raw->ours.proof);
}

void raw_greet(struct raw *raw)
{
	if (raw->path == SHM)
		return;
	raw_say(raw, SOFT_HELLO);
	EQUAL(raw_hear(raw), SOFT_CHALLENGE);
	raw_prove(raw, true);
}

void raw_establish(struct raw *raw, struct side *server, enum path path)
{
	raw_call(raw, server, path);
	if (!server->ep)
		server->ep = make_ep(server, usual_attr());
	raw_greet(raw);
	raw->ours.datagram = ((struct dapl_ep *)server->ep)->datagram;
	raw_say(raw, SOFT_REQUEST);
	OK(dat_cr_accept(ARRIVAL(next_event(server->cr_evd)).cr_handle, server->ep, 0, NULL));
	EQUAL(raw_hear(raw), SOFT_ACCEPT);
	raw_say(raw, SOFT_READY);

	DAT_EVENT event = expect_event(server->connect_evd,
				       raw->ours.datagram ? DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED
							  : DAT_CONNECTION_EVENT_ESTABLISHED);

	if (raw->ours.datagram)
		server->peer_ah = extension_of(&event).remote_ah;
}

void raw_notify(struct raw *raw)
{
	const struct soft_frame kick = { .type = SOFT_KICK };

	shm_doorbell_ring(raw->ring.peer.board, raw->ring.peer_connection);
	shm_socket_send(raw->fd, &kick, sizeof(kick), NULL);
}

void raw_send_frame(struct raw *raw, struct soft_frame frame)
{
	unsigned char bytes[sizeof(frame) + NET_WHOLE];
	unsigned char *data =
		raw->path == SHM ? shm_ring_reserve(&raw->ring, frame.size) : bytes + sizeof(frame);
	const struct soft_frame wire = soft_frame_swap(frame);

	REQUIRE(data && frame.size <= NET_WHOLE);
	memset(data, 1, frame.size);
	if (raw->path == SHM) {
		shm_ring_commit(&raw->ring, &frame);
		raw_notify(raw);
	} else {
		memcpy(bytes, &wire, sizeof(wire));
		raw_write(raw, bytes, sizeof(frame) + frame.size);
	}
}

struct soft_frame raw_next_frame(const struct raw *raw)
{
	unsigned char data[NET_WHOLE];
	struct soft_frame frame;

	REQUIRE(read_fully(raw, &frame, sizeof(frame)));
	frame = soft_frame_swap(frame);
	REQUIRE(frame.size <= sizeof(data) && read_fully(raw, data, frame.size));
	return frame;
}
