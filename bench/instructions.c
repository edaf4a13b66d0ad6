/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a small transfer costs in user-space instructions, in each style of call: its posts and the
 * taking of its completions, between two endpoints of this process. instructions.sh runs it under
 * callgrind, which counts inside the measured_ functions, from start_of_try() to end_of_try().
 * Each try prints a line: the transfers that it made, or 0 if it is spoilt, and the style's name.
 * The same binary runs on uDAPL 2.1.
 */
#include <dat2/udat.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define OK(call) check((call), #call)
/* callgrind must find the function under its own name. */
#define NAMED __attribute__((noinline, used))

enum {
	QUALIFIER = 23457,
	DEPTH = 64,
	TRANSFERS = 64,
	SIGNAL_PERIOD = 16, /* where requests are suppressed, one in this many is not */
	TRIES = 20,
	TIMEOUT_US = 30000000,
	ACK_TIME_US = 1000,
	/* After 100 ms with no poll the library's thread collects completions, outside the count.
	 */
	LONGEST_PAUSE_US = 90000,
};

static const struct style {
	const char *name;
	DAT_COUNT segments;
	bool write, suppress, wait, srq;
} styles[] = {
	{ "send", .segments = 1 },
	{ "write", .segments = 1, .write = true },
	{ "suppressed send", .segments = 1, .suppress = true },
	{ "suppressed write", .segments = 1, .write = true, .suppress = true },
	{ "two segments", .segments = 2 },
	{ "wait", .segments = 1, .wait = true },
	{ "SRQ", .segments = 1, .srq = true },
};

static const DAT_DTO_COOKIE cookie = { .as_64 = 1 };
static DAT_IA_HANDLE ia;
static DAT_PZ_HANDLE pz;
static DAT_SRQ_HANDLE srq;
static DAT_EP_HANDLE sender, receiver;
static DAT_EVD_HANDLE send_evd, recv_evd, requests, connections;
static DAT_LMR_TRIPLET from[2], to[2];
static DAT_RMR_TRIPLET target;
static volatile uint64_t source[2], sink[2];

static void check(DAT_RETURN ret, const char *call)
{
	if (ret == DAT_SUCCESS)
		return;
	fprintf(stderr, "%s: status %#x\n", call, ret);
	exit(1);
}

static int64_t now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static DAT_EVD_HANDLE make_evd(DAT_EVD_FLAGS flags)
{
	DAT_EVD_HANDLE evd = NULL;

	OK(dat_evd_create(ia, DEPTH, NULL, flags, &evd));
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

/* Returns the remote key. */
static DAT_RMR_CONTEXT register_words(volatile uint64_t words[2], DAT_LMR_TRIPLET iov[2])
{
	DAT_LMR_HANDLE lmr = NULL;
	DAT_LMR_CONTEXT key = 0;
	DAT_RMR_CONTEXT remote_key = 0;
	DAT_VLEN length = 0;
	DAT_VADDR address = 0;

	OK(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL,
			  (DAT_REGION_DESCRIPTION){ .for_va = (void *)words }, 2 * sizeof(*words),
			  pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &key, &remote_key,
			  &length, &address));
	for (int i = 0; i < 2; i++)
		iov[i] = (DAT_LMR_TRIPLET){ (uintptr_t)&words[i], sizeof(*words), key };
	return remote_key;
}

static void open_adapter(char *name)
{
	DAT_EVD_HANDLE async = NULL;
	DAT_PSP_HANDLE psp = NULL;

	OK(dat_ia_open(name, 8, &async, &ia));
	OK(dat_pz_create(ia, &pz));
	OK(dat_srq_create(ia, pz, &(DAT_SRQ_ATTR){ DEPTH, 1, 0 }, &srq));
	register_words(source, from);
	target = (DAT_RMR_TRIPLET){ (uintptr_t)sink, sizeof(*sink), register_words(sink, to) };
	requests = make_evd(DAT_EVD_CR_FLAG);
	connections = make_evd(DAT_EVD_CONNECTION_FLAG);
	OK(dat_psp_create(ia, QUALIFIER, requests, DAT_PSP_CONSUMER_FLAG, &psp));
}

static void connect_endpoints(const struct style *style)
{
	DAT_EP_ATTR attr = { .service_type = DAT_SERVICE_TYPE_RC,
			     .max_message_size = sizeof(source),
			     .max_rdma_size = sizeof(source),
			     .max_recv_dtos = DEPTH,
			     .max_request_dtos = DEPTH,
			     .max_recv_iov = style->segments,
			     .max_request_iov = style->segments,
			     .max_rdma_write_iov = style->segments };
	DAT_IA_ATTR adapter;

	send_evd = make_evd(DAT_EVD_DTO_FLAG);
	recv_evd = make_evd(DAT_EVD_DTO_FLAG);
	OK(dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &adapter, 0, NULL));
	OK(dat_ep_create(ia, pz, recv_evd, send_evd, connections, &attr, &sender));
	OK(style->srq ? dat_ep_create_with_srq(ia, pz, recv_evd, send_evd, connections, srq, &attr,
					       &receiver)
		      : dat_ep_create(ia, pz, recv_evd, send_evd, connections, &attr, &receiver));
	OK(dat_ep_connect(sender, adapter.ia_address_ptr, QUALIFIER, TIMEOUT_US, 0, NULL,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));

	DAT_EVENT request = expect(requests, DAT_CONNECTION_REQUEST_EVENT);

	OK(dat_cr_accept(request.event_data.cr_arrival_event_data.cr_handle, receiver, 0, NULL));
	expect(connections, DAT_CONNECTION_EVENT_ESTABLISHED);
	expect(connections, DAT_CONNECTION_EVENT_ESTABLISHED);
}

static NAMED DAT_RETURN measured_receive(DAT_COUNT segments)
{
	return dat_ep_post_recv(receiver, segments, to, cookie, DAT_COMPLETION_DEFAULT_FLAG);
}

static NAMED DAT_RETURN measured_shared_receive(DAT_COUNT segments)
{
	return dat_srq_post_recv(srq, segments, to, cookie);
}

static NAMED DAT_RETURN measured_send(DAT_COUNT segments, DAT_COMPLETION_FLAGS flags)
{
	return dat_ep_post_send(sender, segments, from, cookie, flags);
}

static NAMED DAT_RETURN measured_write(DAT_COUNT segments, DAT_COMPLETION_FLAGS flags)
{
	return dat_ep_post_rdma_write(sender, segments, from, cookie, &target, flags);
}

static NAMED DAT_RETURN measured_dequeue(DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	return dat_evd_dequeue(evd, event);
}

static NAMED DAT_RETURN measured_wait(DAT_EVD_HANDLE evd, DAT_EVENT *event, DAT_COUNT *more)
{
	return dat_evd_wait(evd, TIMEOUT_US, 1, event, more);
}

static NAMED void end_of_try(const struct style *style, bool clean)
{
	printf("%d %s\n", clean ? TRANSFERS : 0, style->name);
}

/* Returns false if the completion had yet to arrive. */
static bool take(const struct style *style, DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;
	DAT_COUNT more = 0;
	DAT_RETURN ret =
		style->wait ? measured_wait(evd, &event, &more) : measured_dequeue(evd, &event);

	if (ret != DAT_SUCCESS)
		event = expect(evd, DAT_DTO_COMPLETION_EVENT);
	OK(event.event_data.dto_completion_event_data.status);
	return ret == DAT_SUCCESS;
}

/* The completions are left to arrive before they are taken. Returns false if one had not. */
static bool transfer(const struct style *style, bool suppress)
{
	DAT_COMPLETION_FLAGS flags = suppress ? DAT_COMPLETION_SUPPRESS_FLAG : 0;
	DAT_COUNT segments = style->segments;
	int64_t deadline = now_us() + TIMEOUT_US;

	source[segments - 1]++;
	if (!style->write)
		OK(style->srq ? measured_shared_receive(segments) : measured_receive(segments));
	OK(style->write ? measured_write(segments, flags) : measured_send(segments, flags));
	do {
		OK(now_us() > deadline);
		usleep(ACK_TIME_US);
	} while (sink[segments - 1] != source[segments - 1]);

	bool received = style->write || take(style, recv_evd);

	return (suppress || take(style, send_evd)) && received;
}

static long wake_ups_of_other_threads(void)
{
	struct rusage thread;
	struct rusage process;

	getrusage(RUSAGE_THREAD, &thread);
	getrusage(RUSAGE_SELF, &process);
	return process.ru_nvcsw - thread.ru_nvcsw;
}

/* Returns false if another thread may have done some of the work. */
static bool try_style(const struct style *style)
{
	long wake_ups = wake_ups_of_other_threads();
	int64_t last_poll = now_us();
	bool clean = true;

	for (int i = 1; i <= TRANSFERS; i++) {
		bool suppress = style->suppress && i % SIGNAL_PERIOD;

		clean &= transfer(style, suppress);
		clean &= now_us() - last_poll < LONGEST_PAUSE_US;
		if (!suppress)
			last_poll = now_us();
	}
	return clean && wake_ups_of_other_threads() - wake_ups < TRANSFERS / 4;
}

/* One lap of the queues. Its empty polls tell the library's thread to leave the CQs to this one. */
static void warm_up(const struct style *style)
{
	DAT_EVENT event;

	for (int i = 0; i < DEPTH; i++) {
		OK(dat_evd_dequeue(recv_evd, &event) == DAT_SUCCESS);
		OK(dat_evd_dequeue(send_evd, &event) == DAT_SUCCESS);
		transfer(style, style->suppress && i % 2 == 0);
	}
}

static NAMED void start_of_try(void)
{
	__asm__ volatile("");
}

int main(int argc, char **argv)
{
	if (argc != 2) {
		fprintf(stderr, "usage: instructions IA\n");
		return 2;
	}
	open_adapter(argv[1]);
	for (const struct style *style = styles; style < styles + sizeof(styles) / sizeof(*styles);
	     style++) {
		bool clean = false;

		connect_endpoints(style);
		for (int tries = 0; !clean; tries++) {
			OK(tries == TRIES);
			warm_up(style);
			start_of_try();
			clean = try_style(style);
			end_of_try(style, clean);
		}
	}
	return 0;
}
