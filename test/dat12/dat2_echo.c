/* SPDX-License-Identifier: BSD-2-Clause */
#include "dat2_side.h"

#include <dat2/udat.h>
#include <err.h>

#define MUST(call) ((call) == DAT_SUCCESS ? (void)0 : errx(1, "DAT 2.0: %s failed", #call))

enum {
	TIMEOUT = 30000000,
};

static DAT_EVENT expect(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number)
{
	DAT_EVENT event;
	DAT_COUNT more;

	MUST(dat_evd_wait(evd, TIMEOUT, 1, &event, &more));
	if (event.event_number != number)
		errx(1, "DAT 2.0: event %#x, not %#x", event.event_number, number);
	return event;
}

void dat2_echo(char *ia_name, struct sockaddr *server, uint64_t qualifier)
{
	static char buffer[4096];
	DAT_LMR_TRIPLET segment = { (uintptr_t)buffer, sizeof(buffer), 0 };
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL, dto_evd, connect_evd;
	const DAT_DTO_COOKIE cookie = { NULL };
	DAT_LMR_HANDLE lmr;
	DAT_IA_HANDLE ia;
	DAT_PZ_HANDLE pz;
	DAT_EP_HANDLE ep;

	MUST(dat_ia_open(ia_name, 8, &async_evd, &ia));
	MUST(dat_pz_create(ia, &pz));
	MUST(dat_evd_create(ia, 8, NULL, DAT_EVD_DTO_FLAG, &dto_evd));
	MUST(dat_evd_create(ia, 8, NULL, DAT_EVD_CONNECTION_FLAG, &connect_evd));
	MUST(dat_ep_create(ia, pz, dto_evd, dto_evd, connect_evd, NULL, &ep));
	MUST(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){ .for_va = buffer },
			    sizeof(buffer), pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr,
			    &segment.lmr_context, NULL, NULL, NULL));
	MUST(dat_ep_post_recv(ep, 1, &segment, cookie, 0));
	MUST(dat_ep_connect(ep, server, qualifier, TIMEOUT, 0, NULL, 0, 0));
	expect(connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);

	DAT_EVENT received = expect(dto_evd, DAT_DTO_COMPLETION_EVENT);

	segment.segment_length = received.event_data.dto_completion_event_data.transfered_length;
	MUST(dat_ep_post_send(ep, 1, &segment, cookie, 0));
	expect(connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
	MUST(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
}
