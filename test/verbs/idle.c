/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One end of connections between two hosts that carry nothing. It runs on uDAPL 2.1 too.
 *
 * It makes FILE.listening if it is the server, and FILE.connected once it has all its connections.
 * Then it waits SECONDS for any event, and prints what came, after how many seconds, and the share
 * of a core that it used meanwhile. Lastly it makes FILE.reported, and keeps its connections until
 * FILE.over appears.
 */
#include "harness/fixture.h"

#include <arpa/inet.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/times.h>
#include <unistd.h>

enum {
	QUALIFIER = 23458,
	TIMEOUT_S = 120,
	MICROSECONDS = 1000000,
};

static const char *stem;

static const char *path_of(const char *stage)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s.%s", stem, stage);
	return path;
}

static void reach(const char *stage)
{
	FILE *file = fopen(path_of(stage), "we");

	REQUIRE(file && !fclose(file));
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
	const struct side listener = { .limits.ia_address_ptr = (DAT_IA_ADDRESS_PTR)&server };
	struct side side = { 0 };

	ia_name = argv[1];
	event_timeout = TIMEOUT_S * MICROSECONDS;
	side_open_bare(&side);
	side.cr_evd = make_evd(&side, 64, DAT_EVD_CR_FLAG);
	side.connect_evd = make_evd(&side, 64, DAT_EVD_CONNECTION_FLAG);
	side.recv_evd = side.request_evd = make_evd(&side, 64, DAT_EVD_DTO_FLAG);
	if (serves) {
		side_listen_on(&side, QUALIFIER);
		reach("listening");
	}
	for (long left = strtol(argv[3], NULL, 10); left > 0; left--) {
		side.ep = make_ep(&side, attr);
		OK(dat_ep_post_recv(side.ep, 0, NULL, cookie_of(0), 0));
		if (serves) {
			accept_next(&side);
		} else {
			OK(connect_to(side.ep, &listener, QUALIFIER));
			expect_connection(&side, side.ep, DAT_CONNECTION_EVENT_ESTABLISHED);
		}
	}
	reach("connected");
	report(side.connect_evd, side.recv_evd, strtol(argv[4], NULL, 10));
	reach("reported");
	for (int i = 0; access(path_of("over"), F_OK); i++) {
		REQUIRE(i < TIMEOUT_S);
		sleep(1);
	}
	return 0;
}
