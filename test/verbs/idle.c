/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One end of connections between two hosts that carry nothing. It runs on uDAPL 2.1 too.
 *
 * It makes FILE.listening if it is the server, and FILE.connected once it has all its connections.
 * Then it waits SECONDS for any event, and prints what came, after how many seconds, and the share
 * of a core that it used meanwhile. Lastly it makes FILE.reported, and keeps its connections until
 * FILE.over appears.
 */
#include <arpa/inet.h>
#include <dat2/udat.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/times.h>
#include <unistd.h>

#define OK(call) check((call), #call)

enum {
	QUALIFIER = 23458,
	TIMEOUT_S = 120,
	MICROSECONDS = 1000000,
};

static const char *stem;

static void check(DAT_RETURN ret, const char *call)
{
	if (ret == DAT_SUCCESS)
		return;
	fprintf(stderr, "%s: status %#x\n", call, ret);
	exit(1);
}

static const char *path_of(const char *stage)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s.%s", stem, stage);
	return path;
}

static void reach(const char *stage)
{
	FILE *file = fopen(path_of(stage), "we");

	OK(!file || fclose(file));
}

static DAT_EVENT expect(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number)
{
	DAT_EVENT event;
	DAT_COUNT more = 0;

	OK(dat_evd_wait(evd, TIMEOUT_S * MICROSECONDS, 1, &event, &more));
	OK(event.event_number != number);
	return event;
}

static void report(DAT_EVD_HANDLE connections, DAT_EVD_HANDLE transfers, long limit)
{
	struct tms before;
	struct tms after;
	clock_t start = times(&before);
	const char *what = "nothing";
	DAT_EVENT event;
	DAT_COUNT more = 0;

	if (dat_evd_wait(connections, limit * MICROSECONDS, 1, &event, &more) == DAT_SUCCESS)
		what = event.event_number == DAT_CONNECTION_EVENT_BROKEN ? "broken" : "ended";
	else if (dat_evd_dequeue(transfers, &event) == DAT_SUCCESS)
		what = "completion";

	double ticks = (double)(times(&after) - start);

	printf("%s after %.1f s, using %.2f%% of a core and %.2f%% more in the kernel\n", what,
	       ticks / (double)sysconf(_SC_CLK_TCK),
	       100 * (double)(after.tms_utime - before.tms_utime) / ticks,
	       100 * (double)(after.tms_stime - before.tms_stime) / ticks);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	struct sockaddr_in server = { .sin_family = AF_INET };
	bool serves = argc == 6 && strcmp(argv[2], "server") == 0;

	if (argc != 6 || !(serves || inet_pton(AF_INET, argv[2], &server.sin_addr) == 1)) {
		fputs("usage: idle IA server|ADDRESS CONNECTIONS SECONDS FILE\n", stderr);
		return 2;
	}
	stem = argv[5];

	DAT_EP_ATTR attr = { .service_type = DAT_SERVICE_TYPE_RC,
			     .max_recv_dtos = 1,
			     .max_request_dtos = 1,
			     .max_recv_iov = 1,
			     .max_request_iov = 1 };
	DAT_EVD_HANDLE async = NULL;
	DAT_EVD_HANDLE requests = NULL;
	DAT_EVD_HANDLE connections = NULL;
	DAT_EVD_HANDLE transfers = NULL;
	DAT_IA_HANDLE ia = NULL;
	DAT_PZ_HANDLE pz = NULL;
	DAT_PSP_HANDLE psp = NULL;

	OK(dat_ia_open(argv[1], 8, &async, &ia));
	OK(dat_pz_create(ia, &pz));
	OK(dat_evd_create(ia, 64, NULL, DAT_EVD_CR_FLAG, &requests));
	OK(dat_evd_create(ia, 64, NULL, DAT_EVD_CONNECTION_FLAG, &connections));
	OK(dat_evd_create(ia, 64, NULL, DAT_EVD_DTO_FLAG, &transfers));
	if (serves) {
		OK(dat_psp_create(ia, QUALIFIER, requests, DAT_PSP_CONSUMER_FLAG, &psp));
		reach("listening");
	}
	for (long left = strtol(argv[3], NULL, 10); left > 0; left--) {
		DAT_EP_HANDLE ep = NULL;

		OK(dat_ep_create(ia, pz, transfers, transfers, connections, &attr, &ep));
		OK(dat_ep_post_recv(ep, 0, NULL, (DAT_DTO_COOKIE){ 0 }, 0));
		if (serves) {
			DAT_EVENT request = expect(requests, DAT_CONNECTION_REQUEST_EVENT);

			OK(dat_cr_accept(request.event_data.cr_arrival_event_data.cr_handle, ep, 0,
					 NULL));
		} else {
			OK(dat_ep_connect(ep, (DAT_IA_ADDRESS_PTR)&server, QUALIFIER,
					  TIMEOUT_S * MICROSECONDS, 0, NULL, DAT_QOS_BEST_EFFORT,
					  DAT_CONNECT_DEFAULT_FLAG));
		}
		expect(connections, DAT_CONNECTION_EVENT_ESTABLISHED);
	}
	reach("connected");
	report(connections, transfers, strtol(argv[4], NULL, 10));
	reach("reported");
	for (int i = 0; access(path_of("over"), F_OK); i++) {
		OK(i == TIMEOUT_S);
		sleep(1);
	}
	return 0;
}
