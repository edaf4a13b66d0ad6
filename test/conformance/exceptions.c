/* SPDX-License-Identifier: BSD-2-Clause */
/* Every assertion that the suite relaxes, and why. All are due to Soft-RoCE. */
#include "suite.h"

#include <limits.h>

static const struct {
	const char *name, *reason;
} exceptions[EXCEPTION_COUNT] = {
	[MESSAGE_SIZE] = { "message size", "a message holds at most 8 MiB" },
	[WINDOW_BOUNDS] = { "window bounds",
			    "an access outside a memory window but inside its region succeeds" },
	[RECEIVE_STATUS] = { "receive status",
			     "a receive that is too short, or into bad memory, ends with DAT_DTO_ERR_LOCAL_EP" },
	[SOURCE_STATUS] = { "source status",
			    "a send or write from bad memory may end with DAT_DTO_ERR_LOCAL_EP" },
	[MISALIGNED_ATOMIC] = { "misaligned atomic",
				"the driver refuses the post, so the responder never sees it" },
	[SRQ_ZONE] = { "SRQ zone",
		       "a shared buffer is checked against the endpoint's zone, not the queue's" },
};

static bool soft_roce;

/* The device may have any name, but the driver describes it as "rxe". */
static bool is_soft_roce(const char *device)
{
	char path[PATH_MAX];
	char description[8] = "";

	snprintf(path, sizeof(path), "/sys/class/infiniband/%s/node_desc", device);

	FILE *file = fopen(path, "re");
	if (!file)
		return false;

	bool found = fgets(description, sizeof(description), file) && !strcmp(description, "rxe\n");
	fclose(file);
	return found;
}

void find_exceptions(const DAT_IA_ATTR *adapter)
{
	soft_roce = is_soft_roce(adapter->adapter_name);
	for (int i = 0; soft_roce && i < EXCEPTION_COUNT; i++)
		printf("Soft-RoCE exception, %s: %s\n", exceptions[i].name, exceptions[i].reason);
}

bool excused(enum exception exception)
{
	return soft_roce && exceptions[exception].reason;
}
