/* SPDX-License-Identifier: BSD-2-Clause */
#include "history.h"

#include "base/address.h"
#include "base/interface.h"
#include "base/log.h"
#include "library.h"
#include "report.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
	MAX_FAILURES = 64, /* more names than uDAPL 2.1's dat.conf has */
	NAMES_SHOWN = 4,
	NAME_SIZE = 48,
	LIST_SIZE = NAMES_SHOWN * (NAME_SIZE + 64),
};

struct failure {
	char name[NAME_SIZE];
	DAT_RETURN ret;
};

static struct failure failures[MAX_FAILURES]; /* the program's, each name once */
static size_t failure_count;
static struct failure unusable_device; /* the first that is present; `ret` is 0 if there is none */
static pid_t owes_explanation;         /* a forked child owes none for its parent */
static bool opened, device_works;

#define say(...)                                                                                   \
	do {                                                                                       \
		if (dapl_log_enabled(DATR_LOG_FAULTS))                                             \
			dapl_log_fault(__VA_ARGS__);                                               \
	} while (0)

static const char *cause_of(DAT_RETURN ret)
{
	const char *type = "", *subtype = "";

	switch (ret) {
	case DAPL_OPEN_NO_DEVICE:
		return "no such device";
	case DAPL_OPEN_NO_INTERFACE:
		return "no such interface";
	case DAPL_OPEN_LINK_DOWN:
		return "link down";
	case DAPL_OPEN_NO_ADDRESS:
		return "no IP address";
	case DAPL_OPEN_NO_PERMISSION:
		return "no permission";
	default:
		dat_strerror(ret, &type, &subtype);
		return *subtype ? subtype : type;
	}
}

static void make_printable(char *text)
{
	for (; *text; text++)
		if (iscntrl((unsigned char)*text))
			*text = '?';
}

static struct failure failure_of(const char *name, DAT_RETURN ret)
{
	struct failure failure = { .ret = ret };

	snprintf(failure.name, sizeof(failure.name), "%.*s", NAME_SIZE - 1, name);
	make_printable(failure.name);
	return failure;
}

static bool has_failed(const char *name)
{
	struct failure wanted = failure_of(name, DAT_SUCCESS);

	for (size_t i = 0; i < failure_count; i++)
		if (strcmp(failures[i].name, wanted.name) == 0)
			return true;
	return false;
}

static bool is_software(const struct datr_entry *entry)
{
	return datr_library_same(entry->library, DATR_LIBRARY_SHM) ||
	       (datr_library_same(entry->library, DATR_LIBRARY_OFI) && !entry->fabric);
}

/* The user named the interface, so this is no routine probe of an absent device. */
static void blame_interface(const struct datr_entry *entry)
{
	static bool said;
	char wanted[DAT_NAME_MAX_LENGTH], present[LIST_SIZE / 2];

	if (said)
		return;
	said = true;
	snprintf(wanted, sizeof(wanted), "%.*s", (int)strcspn(entry->params, " "), entry->params);
	make_printable(wanted);
	dapl_describe_interfaces(present, sizeof(present));
	say("%s cannot open: DAPL_TCP_INTERFACE=%s names no interface that is up and has an "
	    "address; this host has %s",
	    entry->name, wanted, present);
}

static void add_success(const struct datr_attempt *attempt)
{
	const struct datr_entry *entry = attempt->entry;

	device_works |= entry && !is_software(entry);
	if (attempt->probing)
		return;
	if (!opened && entry && !device_works && unusable_device.ret)
		say("using %s, which is slower, because the RDMA adapter %s is present but "
		    "unusable (%s); datinfo gives the remedy",
		    entry->name, unusable_device.name, cause_of(unusable_device.ret));
	opened = true;
}

void datr_history_add(const struct datr_attempt *attempt, const struct datr_catalog *devices)
{
	const struct datr_entry *entry = attempt->entry;
	DAT_RETURN type = DAT_GET_TYPE(attempt->ret);

	if (attempt->ret == DAT_SUCCESS) {
		add_success(attempt);
		return;
	}

	bool explained = type == DAT_PROVIDER_NOT_FOUND && datr_report_has_explained();

	if (entry && entry->by_setting && type == DAT_INVALID_ADDRESS) {
		blame_interface(entry);
		explained = true;
	}
	if (entry && !is_software(entry) && !unusable_device.ret &&
	    (!entry->line || (devices && datr_catalog_find(devices, entry->name))))
		unusable_device = failure_of(entry->name, attempt->ret);
	if (attempt->probing)
		return;
	if (failure_count < MAX_FAILURES && !has_failed(attempt->name))
		failures[failure_count++] = failure_of(attempt->name, attempt->ret);
	if (!explained)
		owes_explanation = getpid();
}

static void list_failures(char text[LIST_SIZE])
{
	size_t used = 0;

	for (size_t i = 0; i < DAPL_MIN(failure_count, NAMES_SHOWN); i++)
		used += (size_t)sprintf(text + used, "%s%.*s (%.48s)", i ? ", " : "", NAME_SIZE,
					failures[i].name, cause_of(failures[i].ret));
	if (failure_count > NAMES_SHOWN)
		sprintf(text + used, " and %zu more", failure_count - NAMES_SHOWN);
}

static void list_untried(char text[LIST_SIZE], const struct datr_catalog *devices)
{
	size_t used = 0, shown = 0;

	for (size_t i = 0; devices && i < devices->count; i++) {
		const struct datr_entry *entry = &devices->entries[i];

		/* The software adapters come last, and need no card, so room is kept for them. */
		if (entry->port_down || has_failed(entry->name) ||
		    (!is_software(entry) && ++shown > NAMES_SHOWN))
			continue;
		used += (size_t)sprintf(text + used, "%s%.*s", used ? ", " : "", NAME_SIZE,
					entry->name);
	}
}

void datr_history_end(const struct datr_catalog *devices)
{
	char tried[LIST_SIZE] = "", untried[LIST_SIZE] = "";

	if (opened || owes_explanation != getpid())
		return;
	list_failures(tried);
	list_untried(untried, devices);
	say("no adapter could be opened; tried %s; %s%s%sdatinfo gives causes and remedies", tried,
	    *untried ? "set DAT_ADAPTER to one that is present: " : "", untried,
	    *untried ? "; " : "");
}
