/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A reliable connection. The server offers a buffer as it accepts; the client fills it by RDMA
 * write, then says so with an empty message.
 *
 *     cc -o rc rc.c $(pkg-config --cflags --libs dat2)
 *     ./rc ofa-v2-shm &
 *     ./rc ofa-v2-shm localhost hello
 */
#include <dat2/udat.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#define QUALIFIER 7471
#define SECONDS 1000000

static DAT_IA_HANDLE ia;
static DAT_EVD_HANDLE connections, completions;
static DAT_EP_HANDLE ep;
static DAT_LMR_CONTEXT local_key;
static DAT_RMR_CONTEXT remote_key;
static DAT_DTO_COOKIE cookie;
static char buffer[256];

static void check(DAT_RETURN ret, const char *what)
{
	const char *type = "", *subtype = "";

	if (ret == DAT_SUCCESS)
		return;
	dat_strerror(ret, &type, &subtype);
	fprintf(stderr, "%s: %s %s\n", what, type, subtype);
	exit(1);
}

static DAT_EVENT_DATA await(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number, const char *what)
{
	DAT_EVENT event;
	DAT_COUNT more;

	check(dat_evd_wait(evd, 60 * SECONDS, 1, &event, &more), what);
	if (event.event_number != number ||
	    (evd == completions && event.event_data.dto_completion_event_data.status)) {
		fprintf(stderr, "%s failed with event %#x\n", what, event.event_number);
		exit(1);
	}
	return event.event_data;
}

static void run_server(void)
{
	DAT_RMR_TRIPLET offer = { (uintptr_t)buffer, sizeof(buffer), remote_key };
	DAT_PSP_HANDLE psp;

	check(dat_ep_post_recv(ep, 0, NULL, cookie, DAT_COMPLETION_DEFAULT_FLAG), "receive");
	check(dat_psp_create(ia, QUALIFIER, connections, DAT_PSP_CONSUMER_FLAG, &psp), "listen");
	puts("listening");
	fflush(stdout);

	DAT_EVENT_DATA request = await(connections, DAT_CONNECTION_REQUEST_EVENT, "listen");
	check(dat_cr_accept(request.cr_arrival_event_data.cr_handle, ep, sizeof(offer), &offer),
	      "accept");
	await(connections, DAT_CONNECTION_EVENT_ESTABLISHED, "accept");

	/* A message completes only after the writes before it have landed. */
	await(completions, DAT_DTO_COMPLETION_EVENT, "receive");
	printf("the client wrote: %.*s\n", (int)sizeof(buffer), buffer);
}

static void run_client(const char *host, const char *text)
{
	DAT_LMR_TRIPLET source = { (uintptr_t)buffer, sizeof(buffer), local_key };
	const struct addrinfo hints = { .ai_family = AF_INET };
	struct addrinfo *server;
	DAT_RMR_TRIPLET target;

	if (getaddrinfo(host, NULL, &hints, &server))
		check(DAT_INVALID_ADDRESS, host);
	check(dat_ep_connect(ep, server->ai_addr, QUALIFIER, 10 * SECONDS, 0, NULL,
			     DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
	      "connect");
	freeaddrinfo(server);

	DAT_EVENT_DATA accepted = await(connections, DAT_CONNECTION_EVENT_ESTABLISHED, "connect");
	if (accepted.connect_event_data.private_data_size < (DAT_COUNT)sizeof(target))
		check(DAT_LENGTH_ERROR, "the server's offer");
	memcpy(&target, accepted.connect_event_data.private_data, sizeof(target));

	snprintf(buffer, sizeof(buffer), "%s", text);
	check(dat_ep_post_rdma_write(ep, 1, &source, cookie, &target, DAT_COMPLETION_SUPPRESS_FLAG),
	      "write");
	check(dat_ep_post_send(ep, 0, NULL, cookie, DAT_COMPLETION_DEFAULT_FLAG), "send");
	await(completions, DAT_DTO_COMPLETION_EVENT, "send");
	check(dat_ep_disconnect(ep, DAT_CLOSE_GRACEFUL_FLAG), "disconnect");
}

int main(int argc, char **argv)
{
	DAT_REGION_DESCRIPTION region = { .for_va = buffer };
	DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
	DAT_LMR_HANDLE lmr;
	DAT_PZ_HANDLE pz;

	if (argc != 2 && argc != 4) {
		fprintf(stderr, "usage: %s IA [HOST TEXT]\n", argv[0]);
		return 2;
	}
	check(dat_ia_open(argv[1], 8, &async, &ia), argv[1]);
	check(dat_pz_create(ia, &pz), "PZ");
	check(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, region, sizeof(buffer), pz,
			     DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &local_key, &remote_key,
			     NULL, NULL),
	      "LMR");
	check(dat_evd_create(ia, 8, NULL, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, &connections),
	      "EVD");
	check(dat_evd_create(ia, 8, NULL, DAT_EVD_DTO_FLAG, &completions), "EVD");
	check(dat_ep_create(ia, pz, completions, completions, connections, NULL, &ep), "EP");

	if (argc == 2)
		run_server();
	else
		run_client(argv[2], argv[3]);
	await(connections, DAT_CONNECTION_EVENT_DISCONNECTED, "disconnect");

	/* An abrupt close frees all that was made. */
	check(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG), "close");
	return 0;
}
