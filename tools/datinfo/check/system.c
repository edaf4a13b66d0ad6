/* SPDX-License-Identifier: BSD-2-Clause */
/* What a bug report needs to know about the adapter and its host. None of it needs privileges. */
#include "check.h"

#ifdef HAVE_CONFIG_H
#include "config.h"
#endif

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

static const char unknown[] = "unknown";

/* A line break inside a value would look like the start of another key. */
static void end_line(char text[TEXT_SIZE], char *line)
{
	while ((line = strchr(line, '\n')))
		*line = ' ';
	tool_append(text, TEXT_SIZE, "\n");
}

#define ADD_LINE(text, ...) end_line(text, tool_append(text, TEXT_SIZE, __VA_ARGS__))

/* Returns the rest of the file's first line that starts with `prefix`, or `unknown`. */
static const char *read_line(char line[WORD_SIZE], const char *directory, const char *name,
			     const char *prefix)
{
	char path[PATH_MAX];
	bool found = false;

	snprintf(path, sizeof(path), "%s/%s", directory, name);

	FILE *file = fopen(path, "re");

	while (file && !found && fgets(line, WORD_SIZE, file))
		found = strncmp(line, prefix, strlen(prefix)) == 0;
	if (file)
		fclose(file);
	if (!found)
		return unknown;
	line[strcspn(line, "\n")] = '\0';
	return line[strlen(prefix)] ? line + strlen(prefix) : unknown;
}

uint64_t available_memory(void)
{
	char line[WORD_SIZE], group[WORD_SIZE], directory[PATH_MAX];
	uint64_t bytes =
		1024 * strtoull(read_line(line, "/proc", "meminfo", "MemAvailable:"), NULL, 10);

	if (!bytes)
		bytes = (uint64_t)sysconf(_SC_AVPHYS_PAGES) * getpagesize();

	/* A batch job or a container may be allowed much less, by its cgroup or by one above it. */
	const char *path = read_line(group, "/proc/self", "cgroup", "0::");
	const char *limit = "memory.max";

	if (access("/sys/fs/cgroup/memory/tasks", F_OK) == 0) {
		path = "/memory";
		limit = "memory.limit_in_bytes";
	}
	snprintf(directory, sizeof(directory), "/sys/fs/cgroup%s/", path);
	for (char *slash; (slash = strrchr(directory, '/')) && slash != directory;) {
		*slash = '\0';

		uint64_t allowed = strtoull(read_line(line, directory, limit, ""), NULL, 10);

		bytes = allowed ? MIN(bytes, allowed) : bytes;
	}
	return bytes;
}

static void add_driver(char text[TEXT_SIZE], const char *device)
{
	char path[PATH_MAX], target[PATH_MAX] = "", line[WORD_SIZE];

	snprintf(path, sizeof(path), "%s/device/driver/module", device);
	if (readlink(path, target, sizeof(target) - 1) < 0) {
		/* The driver is built into the kernel, or this is a software device. */
		*strrchr(path, '/') = '\0';
		if (readlink(path, target, sizeof(target) - 1) < 0) {
			ADD_LINE(text, "driver: %s", read_line(line, device, "node_desc", ""));
			return;
		}
	}

	const char *version = read_line(line, path, "version", "");

	ADD_LINE(text, "driver: %s, %s", basename(target),
		 version == unknown ? "the kernel's own" : version);
}

static void add_rdma_device(char text[TEXT_SIZE], const struct finding *finding, const char *name)
{
	char device[WORD_SIZE + 32], port[2 * WORD_SIZE];
	char a[WORD_SIZE], b[WORD_SIZE], c[WORD_SIZE], d[WORD_SIZE];
	const char *number = finding_attribute(finding, "DAT_IB_PORT_NUMBER");
	const char *mtu = finding_attribute(finding, "DAT_IB_TRANSPORT_MTU");

	snprintf(device, sizeof(device), "/sys/class/infiniband/%s", name);
	snprintf(port, sizeof(port), "%s/ports/%s", device, number ? number : "1");
	ADD_LINE(text, "device: %s, PCI %s:%s, type %s, board %s", name,
		 read_line(a, device, "device/vendor", ""),
		 read_line(b, device, "device/device", ""), read_line(c, device, "hca_type", ""),
		 read_line(d, device, "board_id", ""));
	ADD_LINE(text, "firmware: %s", read_line(a, device, "fw_ver", ""));
	add_driver(text, device);
	ADD_LINE(text, "port: %s, %s, %s, %s, MTU %s", basename(port),
		 read_line(a, port, "link_layer", ""), read_line(b, port, "state", ""),
		 read_line(c, port, "rate", ""), mtu ? mtu : unknown);
}

/* Since rdma-core 12, libibverbs.so.1.ABI.RELEASE carries the release in its file name. */
static void add_libraries(char text[TEXT_SIZE], const struct finding *finding)
{
	const char *verbs = strstr(finding->libraries, "libibverbs.so.");
	char release[32] = "";

	if (verbs && sscanf(verbs, "libibverbs.so.%*u.%*u.%31[0-9.]", release) == 1)
		ADD_LINE(text, "rdma-core: %s", release);
	else
		ADD_LINE(text, "rdma-core: %s", verbs ? unknown : "not loaded");
	if (*finding->libraries)
		ADD_LINE(text, "libraries: %s", finding->libraries);
}

static void add_host(char text[TEXT_SIZE])
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
	struct utsname host;
	char line[WORD_SIZE];
	const char *system = read_line(line, "/etc", "os-release", "PRETTY_NAME=");

	system += *system == '"';
	uname(&host);
	ADD_LINE(text, "system: %.*s, Linux %s, %s", (int)strcspn(system, "\""), system,
		 host.release, host.machine);
	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur == RLIM_INFINITY)
		ADD_LINE(text, "ulimit -l: unlimited");
	else
		ADD_LINE(text, "ulimit -l: %llu", (unsigned long long)limit.rlim_cur / 1024);

	for (char **variable = environ; *variable; variable++)
		if (strncmp(*variable, "DAPL_", strlen("DAPL_")) == 0)
			ADD_LINE(text, "setting: %s", shown_variable(*variable));
}

void describe_system(char text[TEXT_SIZE], const struct datr_entry *entry,
		     const struct finding *finding)
{
	char device[WORD_SIZE];

	/* An adapter that does not open is known only by what its entry says. */
	device_of(entry, device);
	device[strcspn(device, ":")] = '\0';
	if (finding->opened && uses_verbs(entry))
		snprintf(device, sizeof(device), "%s", finding->attr.adapter_name);

	*text = '\0';
	ADD_LINE(text, "dapl-ng: %s", PACKAGE_VERSION);
	ADD_LINE(text, "adapter: %s, provider %s, \"%s\", address %s", entry->name,
		 provider_of(entry), entry->params, finding->opened ? finding->address : unknown);
	if (uses_verbs(entry)) {
		add_rdma_device(text, finding, device);
	} else {
		ADD_LINE(text, "device: %s", finding->opened ? finding->attr.adapter_name : device);
		ADD_LINE(text, "firmware: %s", entry->fabric ? unknown : "none");
		ADD_LINE(text, "driver: %s%s", entry->fabric ? "libfabric's " : "none",
			 entry->fabric ? entry->fabric : "");
	}
	add_libraries(text, finding);
	add_host(text);
}
