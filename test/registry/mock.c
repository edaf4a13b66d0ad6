/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A provider that only opens and closes, and misbehaves as its IA parameters say:
 *
 *   refuse          does not register
 *   fail CODE       fails every open with that code
 *   crash, hang     does so in the open
 *   stall FD        in init, writes a byte to that socket and waits for one
 *   plain           has no extensions
 *   down            reports a port that is down
 *   show            prints its parameters when it is loaded
 *   related 0|1     gives that answer about any other IA
 *
 * Like uDAPL 2.1's providers, it does not link to the registry, and it prints on standard output.
 */
#include "base/util.h"

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE *translated);
void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *params);
void dat_provider_fini(const DAT_PROVIDER_INFO *info);

struct entry {
	DAT_PROVIDER table;
	DAT_PROVIDER_INFO info;
	char params[DAT_NAME_MAX_LENGTH];
	struct entry *next;
};

struct ia {
	struct entry *entry; /* which starts with the table */
};

static struct entry *entries;

static const char *after(const char *params, const char *word)
{
	return strncmp(params, word, strlen(word)) == 0 ? params + strlen(word) : NULL;
}

static DAT_RETURN open_ia(char *name, DAT_COUNT length, DAT_EVD_HANDLE *evd, DAT_IA_HANDLE *out)
{
	/* The registry passes the table's own string. */
	struct entry *entry = container_of(name, struct entry, info.ia_name);
	const char *code = after(entry->params, "fail");

	(void)length;
	(void)evd;
	if (code) {
		dprintf(STDOUT_FILENO, "mock: failing\n");
		return strtoul(code, NULL, 0);
	}
	if (after(entry->params, "crash"))
		raise(SIGKILL);
	if (after(entry->params, "hang"))
		sleep(600);

	struct ia *ia = malloc(sizeof(*ia));

	if (!ia)
		return DAPL_NO_MEMORY;
	ia->entry = entry;
	*out = ia;
	return DAT_SUCCESS;
}

static void *translate(void *ia)
{
	DAT_IA_HANDLE number = NULL;

	dats_get_ia_handle(ia, &number);
	return number;
}

/* A graceful close is refused. An abrupt one first joins a thread that calls the registry. */
static DAT_RETURN close_ia(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags)
{
	void *number = NULL;
	pthread_t thread;

	if (flags == DAT_CLOSE_GRACEFUL_FLAG)
		return DAPL_BAD_STATE(IA_IN_USE);
	if (pthread_create(&thread, NULL, translate, ia) || pthread_join(thread, &number))
		return DAPL_NO_MEMORY;
	free(ia);
	return number ? DAT_SUCCESS : DAT_ERROR(DAT_INTERNAL_ERROR, 0);
}

static DAT_RETURN query_ia(DAT_IA_HANDLE handle, DAT_EVD_HANDLE *evd, DAT_IA_ATTR_MASK ia_mask,
			   DAT_IA_ATTR *attr, DAT_PROVIDER_ATTR_MASK provider_mask,
			   DAT_PROVIDER_ATTR *provider)
{
	static DAT_NAMED_ATTR down = { "DAT_IB_PORT_STATUS", "DOWN" };
	static struct sockaddr address = { AF_INET, { 0, 0, 127, 0, 0, 1 } };
	const struct entry *entry = ((struct ia *)handle)->entry;

	(void)evd;
	if (ia_mask) {
		*attr = (DAT_IA_ATTR){ .ia_address_ptr = &address, .max_eps = 77 };
		memcpy(attr->adapter_name, entry->params, sizeof(entry->params));
		if (!after(entry->params, "plain"))
			attr->extension_supported = DAT_EXTENSION_IB;
	}
	if (provider_mask) {
		memset(provider, 0, sizeof(*provider));
		provider->num_provider_specific_attr = after(entry->params, "down") != NULL;
		provider->provider_specific_attr = &down;
	}
	return DAT_SUCCESS;
}

static DAT_RETURN create_pz(DAT_IA_HANDLE ia, DAT_PZ_HANDLE *pz)
{
	(void)ia;
	(void)pz;
	return DAPL_UNSUPPORTED;
}

static DAT_RETURN related(DAT_IA_HANDLE ia, char *other, DAT_BOOLEAN *out)
{
	const struct entry *entry = ((struct ia *)ia)->entry;
	const char *answer = after(entry->params, "related");

	if (!answer || strcmp(other, entry->info.ia_name) == 0)
		return DAPL_UNSUPPORTED;
	*out = strtol(answer, NULL, 10);
	return DAT_SUCCESS;
}

/* Any operation but the open and the close stores its handle through its first argument. */
static DAT_RETURN extension(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list args)
{
	if (op == DAT_IB_OPEN_QUERY_OP)
		return open_ia(handle, 0, NULL, va_arg(args, DAT_IA_HANDLE *));
	if (op == DAT_IB_CLOSE_QUERY_OP)
		free(handle);
	else
		*va_arg(args, DAT_HANDLE *) = handle;
	return DAT_SUCCESS;
}

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *params)
{
	const char *stall = after(params, "stall");
	char byte = 0;

	if (after(params, "refuse"))
		return;
	if (after(params, "show"))
		dprintf(STDOUT_FILENO, "[%s]\n", params);
	if (stall) {
		int fd = (int)strtol(stall, NULL, 10);

		if (write(fd, &byte, 1) != 1 || read(fd, &byte, 1) != 1)
			return;
	}

	struct entry *entry = calloc(1, sizeof(*entry));

	if (!entry)
		return;
	entry->info = *info;
	snprintf(entry->params, sizeof(entry->params), "%s", params);
	entry->table = (DAT_PROVIDER){ .device_name = entry->info.ia_name,
				       .ia_open_func = open_ia,
				       .ia_close_func = close_ia,
				       .ia_query_func = query_ia,
				       .pz_create_func = create_pz,
				       .ia_ha_related_func = related,
				       .handle_extendedop_func = extension };
	entry->next = entries;
	entries = entry;
	dat_registry_add_provider(&entry->table, info);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	for (struct entry **link = &entries; *link; link = &(*link)->next) {
		struct entry *entry = *link;

		if (memcmp(&entry->info, info, sizeof(*info)) != 0)
			continue;
		if (dat_registry_remove_provider(&entry->table, info) != DAT_SUCCESS)
			abort();
		*link = entry->next;
		free(entry);
		return;
	}
	abort();
}
