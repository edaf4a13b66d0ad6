/* SPDX-License-Identifier: BSD-2-Clause */
/* Works out why an entry does not open, from its line, the open's result and the system. */
#include "datinfo.h"

#include "base/address.h"
#include "dat/discover.h"
#include "dat/library.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	ENOUGH_LOCKED_MEMORY = 64 << 20,
};

const struct status_info status_info[] = {
	[STATUS_OK] = { "ok", "ok", NULL },
	[STATUS_UNKNOWN_NAME] = { "unknown-name", "unknown name",
				  "pick a name that datinfo lists, or add this one to dat.conf" },
	[STATUS_BAD_FILE] = { "bad-file", "bad file",
			      "repair the file, or point DAT_OVERRIDE at another" },
	[STATUS_BAD_LINE] = { "bad-line", "bad line", "correct or remove it; see dat.conf(5)" },
	[STATUS_DISABLED] = { "disabled", "disabled", "write u2.0 and default to use it" },
	[STATUS_SHADOWED] = { "shadowed", "shadowed", "rename or remove one of the two" },
	[STATUS_OTHER_API] = { "other-api", "not DAT 2",
			       "datinfo --dat-1.2 shows what DAT 1.2 programs can open" },
	[STATUS_RETIRED] = { "retired", "retired",
			     "programs skip this line, and it can be removed" },
	[STATUS_NO_LIBRARY] = { "library-missing", "library missing",
				"install it, give its full path, or remove the line" },
	[STATUS_BAD_LIBRARY] = { "bad-library", "bad library",
				 "reinstall the provider and the libraries it needs" },
	[STATUS_REFUSED] = { "refused", "refused",
			     "give the IA parameters as \"DEVICE PORT\", such as \"ib0 0\"" },
	[STATUS_BAD_SETTING] = { "bad-setting", "bad setting",
				 "correct or unset it; see datinfo --env" },
	[STATUS_NO_DEVICE] = { "no-device", "no such device",
			       "load its driver, or use a line from datinfo --conf" },
	[STATUS_NO_DEVICE_FILE] = { "no-device-file", "no device file",
				    "load ib_uverbs and rdma_ucm, or pass /dev/infiniband to the container" },
	[STATUS_NO_PERMISSION] = { "no-permission", "no permission",
				   "give this user read and write access to /dev/infiniband/*" },
	[STATUS_LINK_DOWN] = { "link-down", "link down",
			       "bring it up (ip link set), and check the cable and subnet manager" },
	[STATUS_NO_ADDRESS] = { "no-address", "no IP address", "give it one (ip address add)" },
	[STATUS_LOW_MEMLOCK] = { "low-memlock", "low locked-memory limit",
				 "raise it with ulimit -l, limits.conf or LimitMEMLOCK=" },
	[STATUS_OPEN_FAILED] = { "open-failed", "open failed",
				 "run again with DAPL_DBG_TYPE=0xff to see the failing call" },
	[STATUS_TEST_FAILED] = { "test-failed", "test failed",
				 "run again with DAPL_DBG_TYPE=0xff, and check the firewall" },
	[STATUS_CRASHED] = { "crashed", "crashed", "report this to the provider's maintainers" },
	[STATUS_TIMED_OUT] = { "timed-out", "timed out",
			       "look in dmesg for a stuck driver, or raise --timeout" },
};

bool is_harmless(enum status status)
{
	return status == STATUS_DISABLED || status == STATUS_SHADOWED ||
	       status == STATUS_OTHER_API || status == STATUS_RETIRED || status == STATUS_NO_DEVICE;
}

const char *finding_attribute(const struct finding *finding, const char *name)
{
	for (int i = 0; i < finding->attribute_count; i++)
		if (strcmp(finding->attributes[i].name, name) == 0)
			return finding->attributes[i].value;
	return NULL;
}

void conclude(struct finding *finding, enum status status, const char *format, ...)
{
	va_list args;

	finding->status = status;
	va_start(args, format);
	vsnprintf(finding->cause, sizeof(finding->cause), format, args);
	va_end(args);
}

static const struct provider {
	const char *library;
	const char *name;
	bool verbs;
} providers[] = {
	{ DATR_LIBRARY_CMA, "cma", true },  { DATR_LIBRARY_SCM, "scm", true },
	{ DATR_LIBRARY_UCM, "ucm", true },  { DATR_LIBRARY_OFI, "ofi", false },
	{ DATR_LIBRARY_SHM, "shm", false },
};

static struct provider identify(const struct datr_entry *entry)
{
	const char *ours = datr_library_ours(entry->library);

	for (size_t i = 0; ours && i < ARRAY_SIZE(providers); i++)
		if (strcmp(ours, providers[i].library) == 0)
			return providers[i];
	return (struct provider){ .name = basename(entry->library) };
}

const char *provider_of(const struct datr_entry *entry)
{
	return identify(entry).name;
}

const char *transport_of(const struct datr_entry *entry)
{
	if (!datr_library_same(entry->library, DATR_LIBRARY_OFI))
		return provider_of(entry);
	if (entry->fabric)
		return "fabric";
	return entry->local_shm ? "shm-tcp" : "tcp";
}

bool uses_verbs(const struct datr_entry *entry)
{
	return identify(entry).verbs;
}

void device_of(const struct datr_entry *entry, char device[WORD_SIZE])
{
	char name[200] = "";
	char port[16] = "0";

	sscanf(entry->params, "%199s %15s", name, port);
	if (strcmp(port, "0") == 0)
		snprintf(device, WORD_SIZE, "%s", name);
	else
		snprintf(device, WORD_SIZE, "%s:%s", name, port);
}

bool check_line(struct finding *finding, const struct datr_entry *entry, bool dat_1_2)
{
	if (entry->fault)
		conclude(finding, STATUS_BAD_LINE, "%s", entry->fault);
	else if (entry->disabled)
		conclude(finding, STATUS_DISABLED, "a nondefault or kernel entry cannot be opened");
	else if (dat_1_2 && entry->major == 1 && !datr_library_for_1_2(entry->library))
		conclude(finding, STATUS_RETIRED, "no provider here takes the place of %s",
			 entry->library);
	else if (entry->major != DAT_VERSION_MAJOR && !(dat_1_2 && entry->major == 1))
		conclude(finding, STATUS_OTHER_API,
			 "a DAT %u.%u entry, which DAT 2 programs cannot open", entry->major,
			 entry->minor);
	return finding->status == STATUS_OK;
}

bool check_library(struct finding *finding, const struct datr_catalog *catalog,
		   const struct datr_entry *entry)
{
	struct datr_library library;

	for (const struct datr_entry *other = catalog->entries; entry->alternate && other < entry;
	     other++) {
		if (datr_same_key(other, entry) && !datr_library_load(&library, other->library)) {
			conclude(finding, STATUS_SHADOWED,
				 "line %u has the same name and comes first", other->line);
			return false;
		}
	}

	const char *error = datr_library_load(&library, entry->library);

	if (error && library.absent && datr_library_retired(entry->library))
		conclude(finding, STATUS_RETIRED, "%s is no longer supplied",
			 datr_library_retired(entry->library));
	else if (error && library.absent)
		conclude(finding, STATUS_NO_LIBRARY, "%s is not installed", entry->library);
	else if (error)
		conclude(finding, STATUS_BAD_LIBRARY, "%s", error);
	return !error;
}

static bool memlock_is_low(rlim_t *bytes)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	*bytes = limit.rlim_cur;
	return *bytes < ENOUGH_LOCKED_MEMORY;
}

static void blame_memlock(struct finding *finding, rlim_t bytes)
{
	conclude(finding, STATUS_LOW_MEMLOCK, "only %llu KiB can be registered",
		 (unsigned long long)bytes / 1024);
}

static bool can_register(const struct tool_adapter *adapter, size_t size)
{
	DAT_REGION_DESCRIPTION region = { .for_va = tool_alloc(1, size) };
	DAT_LMR_CONTEXT context;
	DAT_LMR_HANDLE lmr;
	DAT_PZ_HANDLE pz;

	TOOL_CALL(dat_pz_create, adapter->ia, &pz);

	DAT_RETURN ret = dat_lmr_create(adapter->ia, DAT_MEM_TYPE_VIRTUAL, region, size, pz,
					DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &context, NULL,
					NULL, NULL);

	if (ret == DAT_SUCCESS)
		TOOL_CALL(dat_lmr_free, lmr);
	TOOL_CALL(dat_pz_free, pz);
	free(region.for_va);
	return ret == DAT_SUCCESS;
}

/* The locked-memory limit does not bind a privileged process, so this tries to exceed it. */
bool check_adapter(struct finding *finding, const struct datr_entry *entry,
		   const struct tool_adapter *adapter)
{
	const char *state = tool_attribute(adapter, "DAT_IB_PORT_STATUS");
	rlim_t limit;

	if (state && !strstr(state, "ACTIVE"))
		conclude(finding, STATUS_LINK_DOWN, "the port is %s", state);
	else if (uses_verbs(entry) && memlock_is_low(&limit) &&
		 !can_register(adapter, limit + getpagesize()))
		blame_memlock(finding, limit);
	return finding->status == STATUS_OK;
}

static bool any_match(const char *pattern)
{
	glob_t found;
	bool any = glob(pattern, 0, NULL, &found) == 0;

	globfree(&found);
	return any;
}

/* Concludes unless some file that matches the pattern is open to this user. */
static bool check_device_files(struct finding *finding, const char *pattern)
{
	glob_t found;
	bool exist = glob(pattern, GLOB_ERR, NULL, &found) != GLOB_NOMATCH;
	bool usable = false;

	for (size_t i = 0; i < found.gl_pathc; i++) {
		int fd = open(found.gl_pathv[i], O_RDWR | O_CLOEXEC);

		usable |= fd >= 0 || (errno != EACCES && errno != EPERM);
		if (fd >= 0)
			close(fd);
	}
	globfree(&found);

	if (!exist)
		conclude(finding, STATUS_NO_DEVICE_FILE, "there is an RDMA device but no %s",
			 pattern);
	else if (!usable)
		conclude(finding, STATUS_NO_PERMISSION, "user %u may not open %s", geteuid(),
			 pattern);
	return usable;
}

/* To verbs, a device that cannot be opened looks like none at all. */
static bool check_verbs_access(struct finding *finding, const struct datr_entry *entry)
{
	if (!uses_verbs(entry) || !any_match("/sys/class/infiniband/*"))
		return true;
	return check_device_files(finding, "/dev/infiniband/uverbs*") &&
	       (strcmp(provider_of(entry), "cma") != 0 ||
		check_device_files(finding, "/dev/infiniband/rdma_cm"));
}

static void explain_no_device(struct finding *finding, const struct datr_entry *entry,
			      const char *device)
{
	bool by_interface = strcmp(provider_of(entry), "cma") == 0;
	char path[2 * WORD_SIZE];

	snprintf(path, sizeof(path), "/sys/class/infiniband/%.*s", (int)strcspn(device, ":"),
		 device);
	if ((by_interface || access(path, F_OK) == 0) && !check_verbs_access(finding, entry))
		return;
	if (by_interface)
		conclude(finding, STATUS_NO_DEVICE, "%s has no RDMA device", device);
	else
		conclude(finding, STATUS_NO_DEVICE, "this machine has no %s", device);
}

static void explain_no_fabric(struct finding *finding, const char *fabric)
{
	if (datr_fabric_present("/sys", fabric))
		conclude(
			finding, STATUS_BAD_LIBRARY,
			"this machine has a device for the fabric %s, but libfabric does not offer it",
			fabric);
	else
		conclude(finding, STATUS_NO_DEVICE, "libfabric offers no fabric %s here", fabric);
}

/*
 * Verbs pins the memory of its queues. When the locked-memory limit stops that, the error is
 * ENOMEM, or EPERM if the limit is 0.
 */
static void explain_other(struct finding *finding, const struct datr_entry *entry, DAT_RETURN ret)
{
	const struct dapl_setting *setting = find_bad_setting(provider_of(entry));
	bool denied = ret == DAPL_OPEN_NO_PERMISSION;
	rlim_t limit;

	if (setting && DAT_GET_TYPE(ret) == DAT_INVALID_PARAMETER)
		conclude(finding, STATUS_BAD_SETTING, "%s=%s", setting->name,
			 getenv(setting->name));
	else if (!check_verbs_access(finding, entry))
		return;
	else if (uses_verbs(entry) && memlock_is_low(&limit) &&
		 (denied ? limit == 0 : DAT_GET_TYPE(ret) == DAT_INSUFFICIENT_RESOURCES))
		blame_memlock(finding, limit);
	else if (denied)
		conclude(finding, STATUS_NO_PERMISSION, "user %u may not open the device",
			 geteuid());
	else
		conclude(finding, STATUS_OPEN_FAILED, "%s", tool_strerror(ret));
}

void explain_open(struct finding *finding, const struct datr_entry *entry, DAT_RETURN ret)
{
	char device[WORD_SIZE];

	device_of(entry, device);
	if (DAT_GET_TYPE(ret) == DAT_PROVIDER_NOT_FOUND)
		conclude(finding, STATUS_REFUSED, "the provider did not accept \"%s\"",
			 entry->params);
	else if (ret == DAPL_OPEN_NO_INTERFACE)
		conclude(finding, STATUS_NO_DEVICE, "this machine has no interface or address %s",
			 device);
	else if (ret == DAPL_OPEN_NO_DEVICE && entry->fabric)
		explain_no_fabric(finding, entry->fabric);
	else if (ret == DAPL_OPEN_NO_DEVICE)
		explain_no_device(finding, entry, device);
	else if (ret == DAPL_OPEN_LINK_DOWN)
		conclude(finding, STATUS_LINK_DOWN, "%s is not active", device);
	else if (ret == DAPL_OPEN_NO_ADDRESS)
		conclude(finding, STATUS_NO_ADDRESS, "%s has none that peers could use", device);
	else
		explain_other(finding, entry, ret);
}
