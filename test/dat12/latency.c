/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * usage: latency-1.2 IA_NAME [ITERATIONS]    (or latency-2.0)
 *
 * One program, built for each version of the API. It sends 8 bytes back and forth between two
 * processes, and prints the one-way latency in microseconds: the median over batches of round
 * trips.
 */
#include "harness/fixture.h"

#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
	BATCHES = 101,
	RECEIVES = 4,
	TIMEOUT_SECONDS = 60,
};

static struct side side;
static DAT_LMR_TRIPLET outgoing, incoming;
static const DAT_DTO_COOKIE no_cookie;

/* Takes the first or the second of the CPUs that this process may use. */
static void pin(int which)
{
	cpu_set_t allowed, one;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		err(1, "sched_getaffinity");
	CPU_ZERO(&one);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && which-- == 0)
			CPU_SET(cpu, &one);
	if (CPU_COUNT(&allowed) < 2 || sched_setaffinity(0, sizeof(one), &one))
		errx(1, "two CPUs are needed");
}

static void open_adapter(void)
{
	static _Alignas(64) uint8_t bytes[128];
	struct buffer buffer = { .bytes = bytes, .size = sizeof(bytes) };

	side_open_bare(&side);
	side.cr_evd = side.connect_evd =
		make_evd(&side, 8, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG);
	side.recv_evd = make_evd(&side, 16, DAT_EVD_DTO_FLAG);
	side.request_evd = make_evd(&side, 16, DAT_EVD_DTO_FLAG);
	side.ep = make_ep_with(&side, NULL);
	register_buffer(&side, &buffer, side.pz, DAT_MEM_PRIV_ALL_FLAG);
	outgoing = local_at(&buffer, 0, 8);
	incoming = local_at(&buffer, 64, 8);
	for (int i = 0; i < RECEIVES; i++)
		OK(dat_ep_post_recv(side.ep, 1, &incoming, no_cookie, 0));
}

/* What is timed keeps clear of the fixture and its assertions, which would add to the time. */
static void reap(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;
	DAT_RETURN ret;

	while (DAT_GET_TYPE(ret = dat_evd_dequeue(evd, &event)) == DAT_QUEUE_EMPTY)
		continue;
	if (ret != DAT_SUCCESS ||
	    event.event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS)
		errx(1, "a transfer failed");
}

static void send_one(void)
{
	if (dat_ep_post_send(side.ep, 1, &outgoing, no_cookie, 0) != DAT_SUCCESS)
		errx(1, "a post failed");
	reap(side.request_evd);
}

static void receive_one(void)
{
	reap(side.recv_evd);
	if (dat_ep_post_recv(side.ep, 1, &incoming, no_cookie, 0) != DAT_SUCCESS)
		errx(1, "a post failed");
}

static void serve(int to_client, long round_trips)
{
	side_listen(&side);

	struct target target = target_of(&side);

	tell(to_client, &target, sizeof(target));
	accept_next(&side);
	for (long i = 0; i < round_trips; i++) {
		receive_one();
		send_one();
	}
}

static double microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int by_value(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double measure(int from_server, long batch)
{
	struct target target;
	double times[BATCHES];

	hear(from_server, &target, sizeof(target));
	OK(connect_to_target(side.ep, &target, DAT_TIMEOUT_INFINITE));
	expect_connection(&side, side.ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	for (int i = 0; i < BATCHES; i++) {
		double start = microseconds();

		for (long trip = 0; trip < batch; trip++) {
			send_one();
			receive_one();
		}
		times[i] = (microseconds() - start) / (double)batch / 2;
	}
	qsort(times, BATCHES, sizeof(times[0]), by_value);
	return times[BATCHES / 2];
}

int main(int argc, char **argv)
{
	long batch = (argc > 2 ? strtol(argv[2], NULL, 10) : 500000) / BATCHES;
	int line;

	if (argc < 2 || argc > 3 || batch < 1)
		errx(2, "usage: latency IA_NAME [ITERATIONS, at least %d]", BATCHES);
	ia_name = argv[1];
	event_timeout = TIMEOUT_SECONDS * 1000 * MS;

	pid_t server = fork_peer_with(&line);

	alarm(TIMEOUT_SECONDS);
	open_adapter();
	pin(server ? 0 : 1);
	if (!server) {
		serve(line, batch * BATCHES);
	} else {
		printf("%.4f\n", measure(line, batch));
		require_clean_exit(server);
	}
	side_close(&side);
	return 0;
}
