/* SPDX-License-Identifier: BSD-2-Clause */
#include "scene.h"

#include <signal.h>
#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
	DATAGRAMS = 1,
	WITH_RECEIVES = 2,
	WITH_REQUESTS = 4,
	WITH_LONG_REQUESTS = 8,
};

struct side target;
struct raw peer;

static struct buffer *read_only;
static const uint8_t *input;
static size_t input_left;
static int outstanding;

/* Early, since libFuzzer follows only the libraries that are loaded when it starts. */
static __attribute__((constructor)) void open_target(void)
{
	int conf = memfd_create("dat.conf", MFD_CLOEXEC);
	char path[32];

	dprintf(conf,
		"shm-tcp u2.0 threadsafe default libdaplofi.so.2 dapl.2.0 \"lo 0\" \"local=shm\"\n");
	snprintf(path, sizeof(path), "/proc/self/fd/%d", conf);
	setenv("DAPL_CONNECT_GRACE_MS", "0", 1);
	setenv("DAPL_SHM_BULK_KIB", "64", 1);
	setenv("DAT_OVERRIDE", path, 1);
	ia_name = "shm-tcp";
	side_listen(&target);
	read_only = make_buffer(&target, BUFFER_SIZE, DAT_MEM_PRIV_READ_FLAG);
}

bool has_input(void)
{
	return input_left;
}

void take(void *to, size_t size)
{
	size_t part = DAPL_MIN(size, input_left);

	memset(to, 0, size);
	if (!part)
		return;
	memcpy(to, input, part);
	input += part;
	input_left -= part;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t choices;
	sigset_t alarm;

	input = data;
	input_left = size;
	take(&choices, sizeof(choices));
	/* libFuzzer's clock would interrupt the waits, each of which has a limit of its own. */
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	pthread_sigmask(SIG_BLOCK, &alarm, NULL);
	play(choices);
	pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
	return 0;
}

int free_endpoint(void)
{
	OK(dat_ep_free(target.ep));
	target.ep = NULL;
	drain(target.connect_evd);
	drain(target.async_evd);
	return drain(target.recv_evd) + drain(target.request_evd);
}

static void start(int operation, size_t length)
{
	OK(post(&target, operation, 0, length, 0));
	outstanding++;
}

void begin_scene(uint8_t choices, enum path path)
{
	DAT_LMR_TRIPLET pieces[] = { local_at(target.buffer, 0, 20), local_at(target.buffer, 20, 0),
				     local_at(target.buffer, BUFFER_SIZE - 100, 100) };

	target.ep = make_ep(&target, choices & DATAGRAMS ? datagram_attr() : usual_attr());
	raw_establish(&peer, &target, path);
	outstanding = 0;
	if (choices & WITH_RECEIVES) {
		start(DAT_DTO_RECEIVE, BUFFER_SIZE);
		OK(dat_ep_post_recv(target.ep, COUNT_OF(pieces), pieces, cookie_of(0), 0));
		outstanding++;
		start(DAT_DTO_RECEIVE, 0);
	}
	if (choices & DATAGRAMS) {
		if (choices & WITH_REQUESTS)
			start(DAT_IB_DTO_SEND_UD, 100);
		return;
	}
	if (choices & WITH_REQUESTS) {
		start(DAT_DTO_SEND, 100);
		start(DAT_DTO_RDMA_READ, 100);
		start(DAT_IB_DTO_FETCH_ADD, 8);
	}
	if (choices & WITH_LONG_REQUESTS) {
		start(DAT_DTO_RDMA_READ, BUFFER_SIZE);
		start(DAT_DTO_RDMA_WRITE, BUFFER_SIZE);
		start(DAT_DTO_SEND, BUFFER_SIZE);
	}
}

void translate(struct soft_frame *frame)
{
	const struct buffer *buffer = frame->key == 1 ? target.buffer : read_only;

	if (frame->key != 1 && frame->key != 2)
		return;
	frame->key = frame->type == SOFT_DATAGRAM ? le32toh(peer.theirs.qpn) : buffer->remote_key;
	frame->address += address_in(buffer, 0);
}

/* A query catches up with what has arrived. */
void poll_target(void)
{
	state_of(target.ep);
	outstanding -= drain(target.recv_evd) + drain(target.request_evd);
}

void end_scene(void)
{
	raw_close(&peer);
	if (peer.ours.datagram) {
		OK(dat_ib_ud_ah_free(target.ep, &target.peer_ah));
	} else {
		expect_end(&target);
		poll_target();
		EQUAL(outstanding, 0);
	}
	REQUIRE(free_endpoint() <= outstanding);
	REQUIRE(is_zero(read_only->bytes, read_only->size));
}
