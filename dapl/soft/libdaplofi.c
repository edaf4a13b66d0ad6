/* SPDX-License-Identifier: BSD-2-Clause */
/* The software provider, with TCP. Its parameters can add shared memory, or a fabric. */
#include "soft/soft.h"

static DAT_CONN_QUAL qualifier_of_port(uint16_t port)
{
	return port;
}

const enum soft_reach soft_default_reach = SOFT_REMOTE;
const struct dapl_cm dapl_cm = {
	.name = "ofi",
	.qualifier_of_port = qualifier_of_port,
	SOFT_CM_ENTRIES,
};
