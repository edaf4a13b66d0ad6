/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * usage: latency-1.2 IA_NAME [ITERATIONS]    (or latency-2.0)
 *
 * One program, built for each version of the API. It sends 8 bytes back and forth between two
 * processes, and prints the one-way latency in microseconds: the median over batches of round
 * trips.
 */
#ifdef WITH_DAT_1_2
#include <dat/udat.h>
#else
#include <dat2/udat.h>
#endif

#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MUST(call) ((call) == DAT_SUCCESS ? (void)0 : errx(1, "%s failed", #call))

enum {
	BATCHES = 101,
	RECEIVES = 4,
	TIMEOUT_SECONDS = 60,
};

struct listener {
	struct sockaddr address;
	DAT_CONN_QUAL qualifier;
};

static DAT_IA_HANDLE ia;
static DAT_EVD_HANDLE connect_evd, recv_evd, request_evd;
static DAT_EP_HANDLE ep;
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

static void open_adapter(char *name)
{
	static _Alignas(64) char buffer[128];
	const DAT_REGION_DESCRIPTION where = { .for_va = buffer };
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_LMR_HANDLE lmr;
	DAT_PZ_HANDLE pz;

	MUST(dat_ia_open(name, 8, &async_evd, &ia));
	MUST(dat_pz_create(ia, &pz));
	MUST(dat_evd_create(ia, 8, NULL, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, &connect_evd));
	MUST(dat_evd_create(ia, 16, NULL, DAT_EVD_DTO_FLAG, &recv_evd));
	MUST(dat_evd_create(ia, 16, NULL, DAT_EVD_DTO_FLAG, &request_evd));
	MUST(dat_ep_create(ia, pz, recv_evd, request_evd, connect_evd, NULL, &ep));
#ifdef WITH_DAT_1_2
	MUST(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, where, sizeof(buffer), pz,
			    DAT_MEM_PRIV_ALL_FLAG, &lmr, &outgoing.lmr_context, NULL, NULL, NULL));
#else
	MUST(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, where, sizeof(buffer), pz,
			    DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &outgoing.lmr_context,
			    NULL, NULL, NULL));
#endif
	outgoing.virtual_address = (uintptr_t)buffer;
	outgoing.segment_length = 8;
	incoming = outgoing;
	incoming.virtual_address += 64;
	for (int i = 0; i < RECEIVES; i++)
		MUST(dat_ep_post_recv(ep, 1, &incoming, no_cookie, 0));
}

static DAT_EVENT await(DAT_EVENT_NUMBER number)
{
	DAT_EVENT event;
	DAT_COUNT more;

	MUST(dat_evd_wait(connect_evd, TIMEOUT_SECONDS * 1000000, 1, &event, &more));
	if (event.event_number != number)
		errx(1, "connection event %#x, not %#x", event.event_number, number);
	return event;
}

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
	MUST(dat_ep_post_send(ep, 1, &outgoing, no_cookie, 0));
	reap(request_evd);
}

static void receive_one(void)
{
	reap(recv_evd);
	MUST(dat_ep_post_recv(ep, 1, &incoming, no_cookie, 0));
}

static void serve(int to_client, long round_trips)
{
	struct listener listener;
	DAT_PSP_HANDLE psp;
	DAT_IA_ATTR attr;

	MUST(dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL));
	MUST(dat_psp_create_any(ia, &listener.qualifier, connect_evd, DAT_PSP_CONSUMER_FLAG, &psp));
	listener.address = *attr.ia_address_ptr;
	if (write(to_client, &listener, sizeof(listener)) != sizeof(listener))
		err(1, "write");
	MUST(dat_cr_accept(
		await(DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data.cr_handle, ep,
		0, NULL));
	await(DAT_CONNECTION_EVENT_ESTABLISHED);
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
	struct listener listener;
	double times[BATCHES];

	if (read(from_server, &listener, sizeof(listener)) != sizeof(listener))
		errx(1, "the server did not start");
	MUST(dat_ep_connect(ep, &listener.address, listener.qualifier, DAT_TIMEOUT_INFINITE, 0,
			    NULL, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	await(DAT_CONNECTION_EVENT_ESTABLISHED);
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
	int ends[2], status = 0;

	if (argc < 2 || argc > 3 || batch < 1)
		errx(2, "usage: latency IA_NAME [ITERATIONS, at least %d]", BATCHES);
	if (pipe(ends))
		err(1, "pipe");

	pid_t server = fork();

	if (server < 0)
		err(1, "fork");
	close(ends[server ? 1 : 0]);
	alarm(TIMEOUT_SECONDS);
	open_adapter(argv[1]);
	pin(server ? 0 : 1);
	if (!server) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		serve(ends[1], batch * BATCHES);
	} else {
		printf("%.4f\n", measure(ends[0], batch));
		waitpid(server, &status, 0);
	}
	MUST(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
	return status != 0;
}
