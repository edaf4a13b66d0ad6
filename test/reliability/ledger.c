/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A seeded stream of requests, during which the peer is killed, stopped or disconnected. Each
 * request has a range of its own in both buffers. The peer's buffer can be read after its death, so
 * every success that was reported is compared with it.
 */
#include "conformance/remote/remote.h"
#include "suites.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum fate {
	KILLED,
	STOPPED_AND_KILLED,
	STOPPED_AND_RESUMED,
	PEER_DISCONNECTS,
	WE_DISCONNECT,
	FATES
};

enum {
	REQUESTS = DEPTH,
};

static struct side sides[2];
static struct side *const a = &sides[0], *const b = &sides[1];

static struct request {
	size_t offset, length;
	int operation;
	bool suppressed, after_death;
} requests[REQUESTS];

static int settled;   /* this many requests have ended */
static int succeeded; /* and this many of them, which are the first, with success */
static int proved;    /* this many were found in place */
static bool has_atomics, has_remote_errors, through_ring;

static enum fate fate;
static uint64_t seed;
static uint32_t strike_delay, pause_length;
static sem_t strike_now;
static atomic_bool dead;

static uint32_t draw(uint32_t limit)
{
	return random_below(&seed, limit);
}

/* Each order of magnitude is as likely as the next. */
static uint32_t draw_size(uint32_t limit, int magnitudes)
{
	return draw(limit >> draw(magnitudes));
}

/* Returns the size of buffer that the requests need. */
static size_t plan(void)
{
	static const int operations[] = { DAT_DTO_SEND, DAT_DTO_RDMA_WRITE, DAT_DTO_RDMA_READ,
					  DAT_IB_DTO_FETCH_ADD };
	/* A later request of another kind could hide a false success, so some runs have one kind.
	 */
	uint32_t only = draw(5);
	uint32_t longest = draw(2) ? 4096 : options.light ? 32768 : LARGE;
	size_t offset = 0;

	for (int i = 0; i < REQUESTS; i++) {
		int operation = operations[only < 3 ? only : draw(COUNT_OF(operations))];

		if (operation == DAT_IB_DTO_FETCH_ADD && !has_atomics)
			operation = DAT_DTO_RDMA_READ;

		size_t length = operation == DAT_IB_DTO_FETCH_ADD ? 8 : 8 + draw_size(longest, 12);

		requests[i] = (struct request){ offset, length, operation,
						.suppressed = i < REQUESTS - 1 && !draw(4) };
		offset += roundup(length, 8);
	}
	return offset;
}

static bool fetches(const struct request *request)
{
	return request->operation == DAT_DTO_RDMA_READ ||
	       request->operation == DAT_IB_DTO_FETCH_ADD;
}

static void prepare_buffers(void)
{
	for (int i = 0; i < REQUESTS; i++) {
		const struct request *request = &requests[i];

		fill((fetches(request) ? b : a)->buffer->bytes + request->offset, request->length,
		     i);
		if (request->operation == DAT_DTO_SEND)
			OK(post(b, DAT_DTO_RECEIVE, request->offset, request->length, i));
	}
}

static bool took_effect(int index)
{
	const struct request *request = &requests[index];
	const uint8_t *near = a->buffer->bytes + request->offset;
	const uint8_t *far = b->buffer->bytes + request->offset;

	if (request->operation == DAT_IB_DTO_FETCH_ADD &&
	    *(const uint64_t *)far != *(const uint64_t *)near + 1)
		return false;
	return holds(fetches(request) ? near : far, request->length, index);
}

static void prove_up_to(int count)
{
	for (; proved < count; proved++)
		if (!took_effect(proved))
			FAIL("request %d, operation %d of %zu bytes, succeeded but is not in place",
			     proved, requests[proved].operation, requests[proved].length);
}

/*
 * Whether a success says that the request, and so each one before it, is in place by now. On iWARP
 * only a response says so. A send may also rest in the ring of a peer that is alive.
 */
static bool is_evidence(const struct request *request)
{
	return fetches(request) ||
	       (has_remote_errors && !(through_ring && request->operation == DAT_DTO_SEND));
}

/* A suppressed request that is passed over has succeeded, since a failure is always reported. */
static void settle_next(void)
{
	DAT_EVENT event = (draw(2) ? next_event : poll_event)(a->request_evd);
	uint64_t cookie = DTO(event).user_cookie.as_64;
	bool success = DTO(event).status == DAT_DTO_SUCCESS;

	REQUIRE(cookie >= (uint64_t)settled && cookie < REQUESTS);
	for (; settled < (int)cookie + success; settled++, succeeded++) {
		const struct request *request = &requests[settled];

		EQUAL(request->suppressed, settled < (int)cookie);
		if (succeeded < settled)
			FAIL("request %d succeeded after request %d had failed", settled,
			     succeeded);
		if (request->after_death && (fetches(request) || has_remote_errors))
			FAIL("request %d was posted to a dead peer, and succeeded", settled);
		if (is_evidence(request))
			prove_up_to(settled + 1);
	}
	settled += !success;
}

static void *strike(void *unused)
{
	sem_wait(&strike_now);
	usleep(strike_delay);
	if (fate == PEER_DISCONNECTS || fate == WE_DISCONNECT) {
		OK(dat_ep_disconnect((fate == WE_DISCONNECT ? a : b)->ep, DAT_CLOSE_ABRUPT_FLAG));
		return unused;
	}
	if (fate != KILLED) {
		remote_stop();
		usleep(pause_length);
	}
	if (fate == STOPPED_AND_RESUMED) {
		remote_resume();
	} else {
		remote_kill();
		dead = true;
	}
	return unused;
}

static bool awaits_completion(int posted)
{
	for (int i = settled; i < posted; i++)
		if (!requests[i].suppressed)
			return true;
	return false;
}

static void run_requests(void)
{
	int strike_at = (int)draw(REQUESTS - 1);
	int window = draw(2) ? 1 : 2 << draw(4);
	/* The requests that follow go to a peer that is about to be struck, is dying, or has been.
	 */
	enum {
		ABOUT_TO,
		DYING,
		STRUCK
	} when = draw(3);
	pthread_t striker;

	strike_delay = draw_size(1024, 10);
	pause_length = draw_size(32 * MS, 4);
	sem_init(&strike_now, false, 0);
	EQUAL(pthread_create(&striker, NULL, strike, NULL), 0);
	for (int i = 0; i < REQUESTS; i++) {
		struct request *request = &requests[i];

		while (i - settled >= window && awaits_completion(i))
			settle_next();
		if (i == strike_at && when == DYING && fate == KILLED)
			EQUAL(kill(remote_pid(), SIGKILL), 0);
		if (i == strike_at)
			sem_post(&strike_now);
		if (i == (when == STRUCK ? strike_at : REQUESTS - 1))
			EQUAL(pthread_join(striker, NULL), 0);
		request->after_death = dead;
		OK(post_flagged(a, request->operation, request->offset, request->length, i,
				request->suppressed ? DAT_COMPLETION_SUPPRESS_FLAG : 0));
	}
	while (settled < REQUESTS)
		settle_next();
}

struct server {
	DAT_EVD_HANDLE evd;
	DAT_EP_HANDLE reply_ep;
};

static _Noreturn DAT_RETURN serve(void *argument)
{
	const struct server *server = argument;

	for (DAT_EVENT event;;) {
		if (dat_evd_dequeue(server->evd, &event) != DAT_SUCCESS)
			sched_yield();
		else if (server->reply_ep)
			dat_ep_post_send(server->reply_ep, 0, NULL, cookie_of(0), 0);
	}
}

/* The peer makes no call, or polls, or also replies, which lets it send acknowledgements late. */
static void start_peer(void)
{
	uint32_t manner = draw(4);
	struct server server = { unwrap_handle(b->recv_evd),
				 manner > 1 ? unwrap_handle(b->ep) : NULL };

	for (int i = 0; server.reply_ep && i < REQUESTS; i++)
		OK(post(a, DAT_DTO_RECEIVE, 0, 0, i));
	if (manner)
		remote_spawn(serve, &server, sizeof(server));
}

static void connect_sides(void)
{
	b->host = remote_start();
	side_open(a);
	side_open(b);

	DAT_PROVIDER_ATTR provider = provider_attr(a);
	int mappings = count_resources().mappings;

	has_atomics = !is_denied(&provider, DAT_IB_ATTR_FETCH_AND_ADD);
	has_remote_errors = !is_denied(&provider, DAT_NG_ATTR_REMOTE_ERRORS);

	size_t size = plan();

	a->buffer = make_buffer(a, size, EVERY_RIGHT);
	b->buffer = make_buffer(b, size, EVERY_RIGHT);
	connect_pair(a, b);
	through_ring = !is_verbs_provider(&provider) && count_resources().mappings > mappings;
}

START_TEST(every_success_reached_the_peers_memory)
{
	fate = _i % FATES;
	seed = (options.seed << 16) + _i;
	event_timeout = HANG_TIMEOUT;
	connect_sides();
	prepare_buffers();
	start_peer();
	run_requests();
	if (fate == STOPPED_AND_RESUMED) {
		EQUAL(succeeded, REQUESTS);
		OK(dat_ep_disconnect(a->ep, DAT_CLOSE_GRACEFUL_FLAG));
	}
	/* A peer that lives on must place what rested in its ring. */
	if (!dead) {
		expect_end(b);
		if (has_remote_errors)
			prove_up_to(succeeded);
		remote_kill();
	}
	b->ia = NULL;
	side_close(a);
	side_close(b);
}
END_TEST

void add_ledger(TCase *tests)
{
	add_test(tests, every_success_reached_the_peers_memory, (options.light ? 2 : 30) * FATES);
}
