/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a small transfer costs in user-space instructions: one 8-byte receive post, one send post
 * and two dequeues, between two endpoints of this process. Run it under callgrind with
 * --toggle-collect='measured_*' and divide by the rounds. The same binary runs on uDAPL 2.1.
 */
#include <dat2/dat_ib_extensions.h>
#include <dat2/udat.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OK(call) check((call), #call)
#define MEASURED __attribute__((noinline, used))

enum {
	QUALIFIER = 23457,
	WARM_UP = 4,
	TIMEOUT_US = 30000000,
	ACK_TIME_US = 2000,
};

static DAT_IA_HANDLE ia;
static DAT_EP_HANDLE sender, receiver;
static DAT_EVD_HANDLE send_evd, recv_evd;
static DAT_LMR_TRIPLET from, to;
static volatile uint64_t words[2];

static void check(DAT_RETURN ret, const char *call)
{
	if (ret == DAT_SUCCESS)
		return;
	fprintf(stderr, "%s: status %#x\n", call, ret);
	exit(1);
}

static DAT_EVD_HANDLE make_evd(DAT_EVD_FLAGS flags)
{
	DAT_EVD_HANDLE evd = NULL;

	OK(dat_evd_create(ia, 64, NULL, flags, &evd));
	return evd;
}

static DAT_EVENT expect(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number)
{
	DAT_EVENT event;
	DAT_COUNT more = 0;

	OK(dat_evd_wait(evd, TIMEOUT_US, 1, &event, &more));
	OK(event.event_number != number);
	return event;
}

static void connect_endpoints(DAT_PZ_HANDLE pz)
{
	DAT_EVD_HANDLE requests = make_evd(DAT_EVD_CR_FLAG);
	DAT_EVD_HANDLE connections = make_evd(DAT_EVD_CONNECTION_FLAG);
	DAT_PSP_HANDLE psp = NULL;
	DAT_IA_ATTR attr;

	OK(dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL));
	OK(dat_ep_create(ia, pz, recv_evd, send_evd, connections, NULL, &sender));
	OK(dat_ep_create(ia, pz, recv_evd, send_evd, connections, NULL, &receiver));
	OK(dat_psp_create(ia, QUALIFIER, requests, DAT_PSP_CONSUMER_FLAG, &psp));
	OK(dat_ep_connect(sender, attr.ia_address_ptr, QUALIFIER, TIMEOUT_US, 0, NULL,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));

	DAT_EVENT request = expect(requests, DAT_CONNECTION_REQUEST_EVENT);

	OK(dat_cr_accept(request.event_data.cr_arrival_event_data.cr_handle, receiver, 0, NULL));
	expect(connections, DAT_CONNECTION_EVENT_ESTABLISHED);
	expect(connections, DAT_CONNECTION_EVENT_ESTABLISHED);
}

static void set_up(char *name, bool one_evd)
{
	DAT_EVD_HANDLE async = NULL;
	DAT_PZ_HANDLE pz = NULL;
	DAT_LMR_HANDLE lmr = NULL;
	DAT_LMR_CONTEXT key = 0;
	DAT_RMR_CONTEXT remote_key = 0;
	DAT_VLEN length = 0;
	DAT_VADDR address = 0;

	OK(dat_ia_open(name, 8, &async, &ia));
	OK(dat_pz_create(ia, &pz));
	OK(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL,
			  (DAT_REGION_DESCRIPTION){ .for_va = (void *)words }, sizeof(words), pz,
			  DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &key, &remote_key, &length,
			  &address));
	from = (DAT_LMR_TRIPLET){ (uintptr_t)&words[0], sizeof(words[0]), key };
	to = (DAT_LMR_TRIPLET){ (uintptr_t)&words[1], sizeof(words[1]), key };
	send_evd = make_evd(DAT_EVD_DTO_FLAG);
	recv_evd = one_evd ? send_evd : make_evd(DAT_EVD_DTO_FLAG);
	connect_endpoints(pz);
}

static inline __attribute__((always_inline)) DAT_RETURN post(void)
{
	DAT_DTO_COOKIE cookie = { .as_64 = 1 };

	return dat_ep_post_recv(receiver, 1, &to, cookie, DAT_COMPLETION_DEFAULT_FLAG) |
	       dat_ep_post_send(sender, 1, &from, cookie, DAT_COMPLETION_DEFAULT_FLAG);
}

static MEASURED DAT_RETURN measured_post(void)
{
	return post();
}

static MEASURED DAT_RETURN measured_dequeue(DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	return dat_evd_dequeue(evd, event);
}

/* Returns whether the poll was empty; the event is then taken outside the count. */
static bool take(DAT_EVD_HANDLE evd, bool measure)
{
	DAT_EVENT event;
	bool empty = measure && measured_dequeue(evd, &event) != DAT_SUCCESS;

	for (int tries = 0; (empty || !measure) && dat_evd_dequeue(evd, &event); tries++) {
		OK(tries > TIMEOUT_US / ACK_TIME_US);
		usleep(ACK_TIME_US);
	}
	OK(event.event_data.dto_completion_event_data.status);
	return empty;
}

/* Both completions are left to arrive before the first dequeue. Returns the empty polls. */
static int round_trip(bool measure)
{
	DAT_EVENT event;
	int sleeps = 0;

	/* These are not counted. Without them the library's thread would collect the completions.
	 */
	OK(dat_evd_dequeue(recv_evd, &event) == DAT_SUCCESS);
	OK(dat_evd_dequeue(send_evd, &event) == DAT_SUCCESS);
	words[0]++;
	OK(measure ? measured_post() : post());
	while (words[1] != words[0]) {
		OK(++sleeps > TIMEOUT_US / ACK_TIME_US);
		usleep(ACK_TIME_US);
	}
	usleep(ACK_TIME_US);

	int empty = take(recv_evd, measure);

	return empty + take(send_evd, measure);
}

/* The dequeues since the last call that polled the device and found work; -1 without counters. */
static long polls(DAT_EVD_HANDLE evd)
{
	DAT_UINT64 counters[DCNT_EVD_ALL_COUNTERS];

	if (dat_ib_query_counters(evd, DCNT_EVD_DEQUEUE_POLL_FOUND, counters, 1))
		return -1;
	return (long)counters[DCNT_EVD_DEQUEUE_POLL_FOUND];
}

int main(int argc, char **argv)
{
	long evds = argc == 4 ? strtol(argv[2], NULL, 10) : 0;
	long rounds = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
	int empty = 0;

	if ((evds != 1 && evds != 2) || rounds < 1) {
		fprintf(stderr, "usage: instructions IA EVDS ROUNDS    (EVDS is 1 or 2)\n");
		return 2;
	}
	set_up(argv[1], evds == 1);
	for (int i = 0; i < WARM_UP; i++)
		round_trip(false);
	polls(recv_evd);
	polls(send_evd);
	for (long i = 0; i < rounds; i++)
		empty += round_trip(true);
	printf("%d empty polls\n", empty);

	/* Completions that the library's own thread collected would be missing from the count. */
	long polled = polls(recv_evd);

	if (polled >= 0) {
		polled += polls(send_evd);
		fprintf(stderr, "%ld of %ld polls were counted\n", polled, evds * rounds);
		if (polled < evds * rounds * 98 / 100)
			puts("too many completions were collected outside the count");
	}
	OK(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
	return 0;
}
