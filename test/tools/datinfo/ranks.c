/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * ranks IA COUNT REACH ROLE: a job for datinfo --jobs to look at. It starts COUNT ranks, each of
 * which connects to the REACH ranks before it and prints "ready". All then wait for a message, the
 * odd ones by polling, but rank 1 plays its ROLE:
 *
 *   wait      as the others
 *   compute   makes no more calls, and uses the CPU
 *   glance    computes, and polls now and then
 *   sleep     makes no more calls
 *   deaf      waits with no receive posted, while rank 0 sends to it
 *   cno       waits on a CNO
 *   datagram  waits as the others, but all have address handles in place of connections
 *   chat      exchanges messages with rank 0
 *
 * Like an MPI library, every rank has a thread that waits for connection requests.
 */
#include "support/link.h"
#include "support/options.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	FIRST_QUALIFIER = 20000,
	SIZE = 64,
	LIFETIME = 300, /* seconds */
	FEW_RANKS = 8,  /* more than these would take the machine if they polled */
};

static struct tool_adapter adapter;
static struct tool_scope scope;
static struct tool_evds evds;
static DAT_EVD_HANDLE requests;
static DAT_LMR_TRIPLET buffer;
static long rank, count, reach;
static const char *role;

static bool plays(const char *name)
{
	return strcmp(role, name) == 0;
}

static void post_receives(void *link)
{
	if (rank != 1 || !plays("deaf"))
		tool_post_receive(((struct tool_link *)link)->ep, buffer, 0);
}

static struct tool_link new_link(void)
{
	const struct tool_shape shape = { .receives = 2,
					  .requests = 2,
					  .datagram_size = plays("datagram") ? SIZE : 0 };
	struct tool_link link = { .evds = evds, .datagrams = shape.datagram_size };

	link.ep = tool_endpoint(&scope, &evds, &shape);
	post_receives(&link);
	return link;
}

/* Returns the link between ranks 0 and 1, if this is one of those. */
static struct tool_link connect_all(void)
{
	struct tool_link link, pair = { .ep = DAT_HANDLE_NULL };
	DAT_CR_PARAM param;

	tool_listen(&scope, FIRST_QUALIFIER + rank, requests, DAT_HANDLE_NULL);
	for (long peer = MAX(rank - reach, 0); peer < rank; peer++) {
		pair = link = new_link();
		tool_connect(&link, &(struct tool_dest){ .address = tool_own_address(&adapter),
							 .qualifier = FIRST_QUALIFIER + peer,
							 .data = &rank,
							 .size = sizeof(rank),
							 .repost = post_receives,
							 .argument = &link });
	}
	for (long i = 0; i < MIN(reach, count - 1 - rank); i++) {
		link = new_link();

		DAT_CR_HANDLE request = tool_request(&link.waiter, requests, &param);

		if (memcmp(param.private_data, &(long){ 1 }, sizeof(long)) == 0)
			pair = link;
		tool_accept(&link, request, NULL, 0);
	}
	return pair;
}

static void *await_requests(void *unused)
{
	DAT_EVENT event;

	tool_wait_for(&(struct tool_waiter){ 0 }, requests, LIFETIME, &event);
	return unused;
}

static void compute(double seconds)
{
	for (double end = tool_now() + seconds * 1e6; tool_now() < end;)
		continue;
}

/* The ranks end when they are killed, or by their alarm. */
static void play(struct tool_link *pair)
{
	DAT_EVENT event;

	while (rank < 2 && plays("chat")) {
		tool_send(pair, buffer, "a message");
		tool_receive(pair, SIZE, "a message");
		tool_post_receive(pair->ep, buffer, 0);
		tool_sleep(0.01);
	}
	if (rank == 1 && plays("compute"))
		compute(LIFETIME);
	while (rank == 1 && plays("glance") && dat_evd_dequeue(evds.receive, &event))
		compute(0.02);
	if (rank == 1 && plays("sleep"))
		tool_sleep(LIFETIME);
	if (rank == 1 && plays("cno")) {
		DAT_CNO_HANDLE cno = tool_cno(&scope);

		TOOL_CALL(dat_evd_modify_cno, evds.receive, cno);
		TOOL_CALL(dat_cno_wait, cno, DAT_TIMEOUT_INFINITE, &event.evd_handle);
	}
	while (rank % 2 && count <= FEW_RANKS && dat_evd_dequeue(evds.receive, &event))
		tool_sleep(0.0005);
	tool_wait_for(&(struct tool_waiter){ 0 }, evds.receive, LIFETIME, &event);
}

static void run_rank(const char *name)
{
	pthread_t thread;

	alarm(LIFETIME);
	tool_timeout = LIFETIME;
	tool_raise_descriptor_limit();
	tool_open(&adapter, name, NULL);
	tool_scope_open(&scope, &adapter);
	evds = tool_evds(&scope, 4 * reach + 1, 4 * reach + 1, 8);
	requests = tool_evd(&scope, reach + 1, DAT_EVD_CR_FLAG);

	struct tool_buffer memory = tool_buffer(&scope, SIZE);

	buffer = tool_local(&memory, 0, SIZE);

	struct tool_link pair = connect_all();

	if (pthread_create(&thread, NULL, await_requests, NULL))
		tool_fail("no thread");
	if (rank == 0 && plays("deaf"))
		tool_post_send(pair.ep, buffer);
	dprintf(STDOUT_FILENO, "ready %ld %d\n", rank, getpid());
	play(&pair);
}

int main(int argc, char **argv)
{
	const char *own_rank = getenv("PMI_RANK");
	char number[24];

	if (argc != 5)
		tool_fail("usage: ranks IA COUNT REACH ROLE");
	count = tool_number("COUNT", argv[2], 1, 4096);
	reach = tool_number("REACH", argv[3], 0, 4096);
	role = argv[4];
	if (own_rank) {
		rank = tool_number("PMI_RANK", own_rank, 0, count - 1);
		run_rank(argv[1]);
		_exit(EXIT_SUCCESS);
	}
	for (long i = 0; i < count; i++) {
		snprintf(number, sizeof(number), "%ld", i);
		setenv("PMI_RANK", number, true);
		if (fork() == 0) {
			execv(argv[0], argv);
			tool_fail("%s: %m", argv[0]);
		}
	}
	while (wait(NULL) > 0)
		continue;
	return 0;
}
