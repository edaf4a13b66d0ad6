/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Unreliable datagrams. Connecting only gives each end an address handle for the other. The client
 * sends a line of text and the server sends it back. A real program would repeat what gets lost.
 *
 *     cc -o ud ud.c $(pkg-config --cflags --libs dat2)
 *     ./ud ofa-v2-shm &
 *     ./ud ofa-v2-shm localhost hello
 */
#include <dat2/dat_ib_extensions.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#define QUALIFIER 7472
#define SECONDS 1000000

/* Every receive starts with room for a routing header. */
static struct {
	char header[40], in[128], out[128];
} buffer;

static DAT_IA_HANDLE ia;
static DAT_EVD_HANDLE connections, receives, sends;
static DAT_EP_HANDLE ep;
static DAT_LMR_CONTEXT key;
static DAT_DTO_COOKIE cookie;

static void check(DAT_RETURN ret, const char *what)
{
	const char *major = "", *minor = "";

	if (ret != DAT_SUCCESS) {
		dat_strerror(ret, &major, &minor);
		fprintf(stderr, "%s: %s %s\n", what, major, minor);
		exit(1);
	}
}

static DAT_EVENT await(DAT_EVD_HANDLE evd, DAT_IB_EVENT_NUMBER number, const char *what)
{
	DAT_COUNT more;
	DAT_EVENT event;

	check(dat_evd_wait(evd, 60 * SECONDS, 1, &event, &more), what);
	if ((DAT_IB_EVENT_NUMBER)event.event_number == number &&
	    (evd == connections || !event.event_data.dto_completion_event_data.status))
		return event;
	fprintf(stderr, "%s failed with event %#x\n", what, event.event_number);
	exit(1);
}

/* Connects to `host`, or waits for a client if that is NULL. Returns the peer's address handle. */
static DAT_IB_ADDR_HANDLE find_peer(const char *host)
{
	DAT_IB_EXTENSION_EVENT_DATA extension;
	DAT_PSP_HANDLE psp;
	DAT_EVENT event;

	if (host) {
		const struct addrinfo hints = { .ai_family = AF_INET };
		struct addrinfo *server;

		if (getaddrinfo(host, NULL, &hints, &server))
			check(DAT_INVALID_ADDRESS, host);
		check(dat_ep_connect(ep, server->ai_addr, QUALIFIER, 10 * SECONDS, 0, NULL,
				     DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
		      "connect");
		freeaddrinfo(server);
	} else {
		check(dat_psp_create(ia, QUALIFIER, connections, DAT_PSP_CONSUMER_FLAG, &psp),
		      "PSP");
		puts("listening");
		fflush(stdout);
		event = await(connections, DAT_IB_UD_CONNECTION_REQUEST_EVENT, "listen");
		check(dat_cr_accept(event.event_data.cr_arrival_event_data.cr_handle, ep, 0, NULL),
		      "accept");
	}
	event = await(connections, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED, "resolve");
	memcpy(&extension, event.event_extension_data, sizeof(extension));
	return extension.remote_ah;
}

static void send_text(DAT_IB_ADDR_HANDLE *peer, const char *text)
{
	DAT_LMR_TRIPLET out = { (uintptr_t)buffer.out, sizeof(buffer.out), key };

	snprintf(buffer.out, sizeof(buffer.out), "%.127s", text);
	check(dat_ib_post_send_ud(ep, 1, &out, peer, cookie, DAT_COMPLETION_DEFAULT_FLAG), "send");
	await(sends, DAT_IB_DTO_EVENT, "send");
}

int main(int argc, char **argv)
{
	const DAT_EP_ATTR attr = {
		.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD,
		.max_message_size = sizeof(buffer.out),
		.max_recv_dtos = 1,
		.max_request_dtos = 1,
		.max_recv_iov = 1,
		.max_request_iov = 1,
	};
	DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
	DAT_PZ_HANDLE pz;
	DAT_LMR_HANDLE lmr;

	if (argc != 2 && argc != 4) {
		fprintf(stderr, "usage: %s IA [HOST TEXT]\n", argv[0]);
		return 2;
	}
	check(dat_ia_open(argv[1], 8, &async, &ia), argv[1]);
	check(dat_evd_create(ia, 8, NULL, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, &connections),
	      "EVD");
	check(dat_evd_create(ia, 8, NULL, DAT_EVD_DTO_FLAG, &receives), "EVD");
	check(dat_evd_create(ia, 8, NULL, DAT_EVD_DTO_FLAG, &sends), "EVD");
	check(dat_pz_create(ia, &pz), "PZ");
	check(dat_ep_create(ia, pz, receives, sends, connections, &attr, &ep), "EP");
	check(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){ &buffer },
			     sizeof(buffer), pz,
			     DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG,
			     DAT_VA_TYPE_VA, &lmr, &key, NULL, NULL, NULL),
	      "LMR");

	/* A datagram that finds no receive is dropped, so post before the peer can send. */
	DAT_LMR_TRIPLET in = { (uintptr_t)&buffer, sizeof(buffer.header) + sizeof(buffer.in), key };
	check(dat_ep_post_recv(ep, 1, &in, cookie, DAT_COMPLETION_DEFAULT_FLAG), "receive");

	DAT_IB_ADDR_HANDLE peer = find_peer(argv[2]);
	if (argc == 4)
		send_text(&peer, argv[3]);
	await(receives, DAT_IB_DTO_EVENT, "receive");
	printf("received: %.*s\n", (int)sizeof(buffer.in), buffer.in);
	if (argc == 2)
		send_text(&peer, buffer.in);

	check(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG), "close");
	return 0;
}
