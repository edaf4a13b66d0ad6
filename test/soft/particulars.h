/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Tests of what is particular to the software provider. They use the conformance suite's runner,
 * which is given the shm-tcp adapter; a test that needs another sets ia_name.
 */
#ifndef TEST_SOFT_PARTICULARS_H
#define TEST_SOFT_PARTICULARS_H

#include "common/object/object.h"
#include "conformance/suite.h"
#include "harness/entries.h"
#include "raw.h"

#include <signal.h>
#include <sys/wait.h>

/* For a timeout or a period of grace that must play no part in a test. */
#define AN_HOUR "3600000"

/* Makes the adapters that are opened from now on reach each other by this path. */
static inline void use_path(int path)
{
	ia_name = path == TCP ? "tcp" : "shm-tcp";
}

/* For a side in this process that has an endpoint. */
static inline struct dapl_ia *core_of(const struct side *side)
{
	return ((struct dapl_ep *)side->ep)->obj.ia;
}

static inline int count_descriptors(void)
{
	return count_entries("/proc/self/fd");
}

/* How many ends of connections in shared memory this process has. */
static inline int count_rings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512];
	int count = 0;

	REQUIRE(maps);
	while (fgets(line, sizeof(line), maps))
		count += !!strstr(line, "dapl-shm-connection");
	fclose(maps);
	return count;
}

/* Whether a line of the captured standard error has one phrase, and then the other. */
static inline bool was_said(const char *first, const char *second)
{
	for (const char *at = captured_stderr(); (at = strstr(at, first)); at++)
		if (memmem(at, strcspn(at, "\n"), second, strlen(second)))
			return true;
	return false;
}

static inline void expect_refusal(const struct side *side)
{
	expect_connection(side, side->ep, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

#endif
