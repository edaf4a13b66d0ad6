/* SPDX-License-Identifier: BSD-2-Clause */
#include "datinfo.h"

#include <limits.h>
#include <string.h>

struct trial {
	const struct datr_catalog *catalog;
	const struct datr_entry *entry;
	unsigned flags;
	struct tool_adapter adapter;
	const char *stage;
	struct finding finding;
};

/* The names of the mapped files hold the versions, which these libraries do not all report. */
static void record_libraries(struct finding *finding)
{
	static const char *const wanted[] = { "/libibverbs.so", "/librdmacm.so", "/libfabric.so" };
	FILE *maps = fopen("/proc/self/maps", "re");
	char *list = finding->libraries;
	char line[PATH_MAX];

	while (maps && fgets(line, sizeof(line), maps)) {
		line[strcspn(line, "\n")] = '\0';
		for (size_t i = 0; i < TOOL_COUNT(wanted); i++) {
			const char *name = strstr(line, wanted[i]);

			if (name && !strstr(list, name + 1))
				tool_append(list, sizeof(finding->libraries), "%s%s",
					    *list ? " " : "", name + 1);
		}
	}
	if (maps)
		fclose(maps);
}

static void record(struct finding *finding, const struct tool_adapter *adapter)
{
	const DAT_NAMED_ATTR *named = adapter->provider.provider_specific_attr;

	finding->attr = adapter->attr;
	finding->max_private_data = adapter->provider.max_private_data_size;
	finding->attribute_count =
		MIN(adapter->provider.num_provider_specific_attr, MAX_ATTRIBUTES);
	for (int i = 0; i < finding->attribute_count; i++) {
		snprintf(finding->attributes[i].name, sizeof(finding->attributes[i].name), "%s",
			 named[i].name);
		snprintf(finding->attributes[i].value, sizeof(finding->attributes[i].value), "%s",
			 named[i].value);
	}

	/* The text of a ucm address ends with a QP number, which changes with every open. */
	const char *address = tool_address_text(adapter->attr.ia_address_ptr);

	snprintf(finding->address, sizeof(finding->address), "%.*s", (int)strcspn(address, " "),
		 address);
	finding->opened = true;
}

static void inspect(void *argument)
{
	struct trial *trial = argument;
	struct tool_adapter *adapter = &trial->adapter;
	struct finding *finding = &trial->finding;

	tool_query(adapter);
	record(finding, adapter);
	if (!check_adapter(finding, trial->entry, adapter) || !(trial->flags & PROBE_TEST))
		return;

	trial->stage = "RC";
	loopback(adapter, false);
	finding->rc_passed = true;
	if (!tool_supports(adapter, DAT_IB_ATTR_UD))
		return;
	trial->stage = "UD";
	loopback(adapter, true);
	finding->ud_passed = true;
}

DAT_RETURN open_entry(struct tool_adapter *adapter, const struct datr_entry *entry)
{
	snprintf(adapter->name, sizeof(adapter->name), "%s", entry->name);
	return dat_ia_openv(adapter->name, TOOL_ASYNC_EVENTS, &adapter->async_evd, &adapter->ia,
			    entry->major, entry->minor, entry->thread_safe ? DAT_TRUE : DAT_FALSE);
}

static void open_and_inspect(void *argument)
{
	struct trial *trial = argument;
	DAT_RETURN ret = trial->flags & PROBE_DAT_1_2
				 ? open_entry_1_2(&trial->adapter, trial->entry)
				 : open_entry(&trial->adapter, trial->entry);

	record_libraries(&trial->finding);
	if (ret != DAT_SUCCESS) {
		explain_open(&trial->finding, trial->entry, ret);
		return;
	}
	inspect(trial);
	dat_ia_close(trial->adapter.ia, DAT_CLOSE_ABRUPT_FLAG);
}

static void try_entry(void *argument)
{
	struct trial *trial = argument;
	struct tool_failure failure;

	if (!check_library(&trial->finding, trial->catalog, trial->entry) ||
	    tool_try(open_and_inspect, trial, &failure))
		return;
	if (trial->stage)
		conclude(&trial->finding, STATUS_TEST_FAILED, "%s: %s", trial->stage, failure.text);
	else
		conclude(&trial->finding, STATUS_OPEN_FAILED, "%s", failure.text);
}

void probe(struct finding *finding, const struct datr_catalog *catalog,
	   const struct datr_entry *entry, unsigned flags)
{
	struct trial trial = { .catalog = catalog, .entry = entry, .flags = flags };
	struct tool_failure failure;

	if (check_line(&trial.finding, entry, flags & PROBE_DAT_1_2)) {
		/* A test's own timeout must come first, since it can say what it was waiting for.
		 */
		long seconds = flags & PROBE_TEST ? 2 * tool_timeout : tool_timeout;
		enum status status =
			run_in_child(try_entry, &trial, sizeof(trial), seconds, &failure);

		if (status != STATUS_OK)
			conclude(&trial.finding, status, "%s", failure.text);
	}
	*finding = trial.finding;
}
