/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preloaded, this tells libfabric's real psm2 provider that there is an Omni-Path card. With
 * PSM2_DEVICES=self,shm the real libpsm2 then runs on its own shared memory, and never opens one.
 * With PSM2_ADDR_FMT=1 an endpoint's address is that of the lowest free context, as on a card.
 */
#include <dlfcn.h>
#include <glob.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* From psm2.h. */
enum {
	QUERY_UNITS = 0,
	QUERY_UNIT_STATUS = 2,
	NO_RESOURCES = 28,
	CONTEXTS = 64,
};

int psm2_init(int *major, int *minor);
int psm2_ep_open(const void *key, const void *options, void **endpoint, uint64_t *id);
int psm2_ep_close(void *endpoint, int mode, int64_t timeout);
int psm2_ep_num_devunits(uint32_t *units);
int psm2_info_query(int question, void *answer, size_t argument_count, void *arguments);

#define REAL(name) ((__typeof__(name) *)dlsym(dlopen("libpsm2.so.2", RTLD_NOW), #name))

/* The open endpoints, oldest first. A context belongs to whichever socket has its abstract name. */
static struct {
	void *endpoint;
	int socket;
	bool closed;
} contexts[CONTEXTS];
static int count;

int glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found)
{
	__typeof__(glob) *real = dlsym(RTLD_NEXT, "glob");

	return real(strstr(pattern, "/dev/hfi[") == pattern ? "/dev/null" : pattern, flags,
		    on_error, found);
}

/* Without a card, libpsm2 sets itself up, counts that as done, and then reports a failure. */
int psm2_init(int *major, int *minor)
{
	REAL(psm2_init)(major, minor);
	return REAL(psm2_init)(major, minor);
}

int psm2_ep_open(const void *key, const void *options, void **endpoint, uint64_t *id)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), error = NO_RESOURCES;

	for (int i = 0; i < CONTEXTS && count < CONTEXTS; i++) {
		struct sockaddr_un address = { .sun_family = AF_UNIX };
		char number[8];

		snprintf(number, sizeof(number), "%d", i);
		snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "mock-psm2/%d", i);
		if (bind(fd, (struct sockaddr *)&address, sizeof(address)))
			continue;
		setenv("MPI_LOCALRANKID", number, 1); /* libpsm2 makes the address of this */
		error = REAL(psm2_ep_open)(key, options, endpoint, id);
		if (error)
			break;
		contexts[count].endpoint = *endpoint;
		contexts[count].socket = fd;
		contexts[count++].closed = false;
		return 0;
	}
	close(fd);
	return error;
}

/* Without a card, libpsm2 crashes if it closes any endpoint but the newest. */
int psm2_ep_close(void *endpoint, int mode, int64_t timeout)
{
	for (int i = 0; i < count; i++)
		contexts[i].closed |= contexts[i].endpoint == endpoint;
	for (; count && contexts[count - 1].closed; count--) {
		REAL(psm2_ep_close)(contexts[count - 1].endpoint, mode, timeout);
		close(contexts[count - 1].socket);
	}
	return 0;
}

int psm2_ep_num_devunits(uint32_t *units)
{
	*units = 1;
	return 0;
}

/* The provider's other questions are about contexts. */
int psm2_info_query(int question, void *answer, size_t argument_count, void *arguments)
{
	(void)argument_count;
	(void)arguments;
	*(uint32_t *)answer =
		question == QUERY_UNITS || question == QUERY_UNIT_STATUS ? 1 : CONTEXTS;
	return 0;
}
