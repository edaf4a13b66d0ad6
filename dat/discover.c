/* SPDX-License-Identifier: BSD-2-Clause */
#include "discover.h"

#include "library.h"

#include <dirent.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Numbers with which sysfs begins a port's state and a device's node type. */
enum {
	PORT_ACTIVE = 4,
	NODE_IWARP = 4,
};

enum {
	/* The kernel fills a GID table from the start, so a gap this long is taken as its end. */
	GID_GAP = 32,
	VALUE_SIZE = 64,
};

struct search {
	struct datr_catalog *catalog;
	const struct datr_places *places;
	bool out_of_memory;
};

struct port {
	const char *device;
	const char *device_path;
	long number;
};

typedef void offer_port_fn(struct search *search, const struct port *port);

struct listing {
	struct dirent **names;
	int count;
};

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

/* In natural order, so that mlx5_2 comes before mlx5_10. A missing directory is empty. */
static struct listing list(const char *parent, const char *child)
{
	struct listing listing = { NULL, 0 };
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s/%s", parent, child) < (int)sizeof(path))
		listing.count = scandir(path, &listing.names, is_visible, versionsort);
	return listing;
}

static void free_listing(struct listing *listing)
{
	for (int i = 0; i < listing->count; i++)
		free(listing->names[i]);
	free((void *)listing->names);
}

/* Reads the first line of a sysfs file. False if there is none. */
__attribute__((format(printf, 2, 3))) static bool read_value(char value[VALUE_SIZE],
							     const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);

	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? 0 : read(fd, value, VALUE_SIZE - 1);

	if (fd >= 0)
		close(fd);
	value[DAPL_MAX(size, 0)] = '\0';
	value[strcspn(value, "\n")] = '\0';
	return *value;
}

static long number_in(const char *value)
{
	return strtol(value, NULL, 10);
}

static void offer(struct search *search, const char *library, const char *suffix,
		  const char *device, long port)
{
	char name[DAT_NAME_MAX_LENGTH];
	char params[DAT_NAME_MAX_LENGTH + 32];
	char path[PATH_MAX];

	if (!datr_library_in(search->places->providers, library, path) ||
	    snprintf(name, sizeof(name), "ofa-v2-%s", suffix) >= (int)sizeof(name))
		return;
	snprintf(params, sizeof(params), "%.255s %ld", device, port);
	if (!datr_catalog_offer(search->catalog, name, library, params))
		search->out_of_memory = true;
}

/* A device is visible in every network namespace, but its interfaces are not. */
static void offer_interface(struct search *search, const char *interface)
{
	char index[VALUE_SIZE];

	if (read_value(index, "%s/class/net/%s/ifindex", search->places->sysfs, interface))
		offer(search, DATR_LIBRARY_CMA, interface, interface, 0);
}

static void offer_cma(struct search *search, const struct port *port)
{
	char value[VALUE_SIZE];

	/* RoCE and iWARP name an interface for each GID, which covers VLANs and bonds. */
	for (int gid = 0, gap = 0; gap < GID_GAP; gid++, gap++) {
		if (read_value(value, "%s/ports/%ld/gid_attrs/ndevs/%d", port->device_path,
			       port->number, gid)) {
			offer_interface(search, value);
			gap = 0;
		}
	}

	/* A software device whose link is down may have no GID. */
	if (read_value(value, "%s/parent", port->device_path))
		offer_interface(search, value);

	/* IPoIB interfaces belong to the same PCI function, and count its ports from 0. */
	struct listing siblings = list(port->device_path, "device/net");

	for (int i = 0; i < siblings.count; i++) {
		const char *interface = siblings.names[i]->d_name;

		read_value(value, "%s/device/net/%s/dev_port", port->device_path, interface);
		if (number_in(value) + 1 == port->number)
			offer_interface(search, interface);
	}
	free_listing(&siblings);
}

/* iWARP connects only through the RDMA CM, so scm and ucm cannot use it. */
static void offer_by_port(struct search *search, const struct port *port, const char *library,
			  const char *letter)
{
	char type[VALUE_SIZE];
	char suffix[NAME_MAX + 32];

	read_value(type, "%s/node_type", port->device_path);
	if (number_in(type) == NODE_IWARP)
		return;
	snprintf(suffix, sizeof(suffix), "%s-%ld%s", port->device, port->number, letter);
	offer(search, library, suffix, port->device, port->number);
}

static void offer_scm(struct search *search, const struct port *port)
{
	offer_by_port(search, port, DATR_LIBRARY_SCM, "");
	offer_by_port(search, port, DATR_LIBRARY_SCM, "s");
}

static void offer_ucm(struct search *search, const struct port *port)
{
	offer_by_port(search, port, DATR_LIBRARY_UCM, "u");
}

static void offer_ports(struct search *search, const char *device, bool only_active,
			offer_port_fn *offer_port)
{
	char path[PATH_MAX];
	char state[VALUE_SIZE];

	snprintf(path, sizeof(path), "%s/class/infiniband/%s", search->places->sysfs, device);

	struct listing ports = list(path, "ports");

	for (int i = 0; i < ports.count; i++) {
		struct port port = { device, path, number_in(ports.names[i]->d_name) };

		read_value(state, "%s/ports/%ld/state", path, port.number);
		if (!only_active || number_in(state) == PORT_ACTIVE)
			offer_port(search, &port);
	}
	free_listing(&ports);
}

/* The catalog ignores a name that it has, so the second round adds only the inactive ports. */
static void offer_devices(struct search *search)
{
	static offer_port_fn *const providers[] = { offer_cma, offer_scm, offer_ucm };
	struct listing devices = list(search->places->sysfs, "class/infiniband");

	for (int round = 0; round < 2; round++)
		for (size_t provider = 0; provider < ARRAY_SIZE(providers); provider++)
			for (int i = 0; i < devices.count; i++)
				offer_ports(search, devices.names[i]->d_name, round == 0,
					    providers[provider]);
	free_listing(&devices);
}

/* The kernel lists the route with the lowest metric first. */
static void find_default_route(char interface[IF_NAMESIZE])
{
	FILE *routes = fopen("/proc/net/route", "re");
	char line[256];
	char mask[16];
	bool found = false;

	while (routes && !found && fgets(line, sizeof(line), routes))
		found = sscanf(line, "%15s %*s %*s %*s %*s %*s %*s %15s", interface, mask) == 2 &&
			strcmp(mask, "00000000") == 0;
	if (routes)
		fclose(routes);
	if (!found)
		interface[0] = '\0';
}

/* Of the running interfaces with IPv4: that of the default route, else the first, else loopback. */
static void choose_interface(char chosen[IF_NAMESIZE])
{
	const unsigned wanted = IFF_UP | IFF_RUNNING;
	struct ifaddrs *all = NULL;
	const char *best = NULL;
	char routed[IF_NAMESIZE];

	find_default_route(routed);
	if (getifaddrs(&all))
		all = NULL;
	for (const struct ifaddrs *i = all; i; i = i->ifa_next)
		if (i->ifa_addr && i->ifa_addr->sa_family == AF_INET &&
		    (i->ifa_flags & (wanted | IFF_LOOPBACK)) == wanted &&
		    (!best || strcmp(i->ifa_name, routed) == 0))
			best = i->ifa_name;
	snprintf(chosen, IF_NAMESIZE, "%s", best ? best : "lo");
	freeifaddrs(all);
}

bool datr_discover(struct datr_catalog *catalog, const struct datr_places *places,
		   const char *tcp_interface)
{
	struct search search = { catalog, places, false };
	char chosen[IF_NAMESIZE];

	offer_devices(&search);
	if (!tcp_interface)
		choose_interface(chosen);
	offer(&search, DATR_LIBRARY_OFI, "tcp", tcp_interface ? tcp_interface : chosen, 0);
	offer(&search, DATR_LIBRARY_SHM, "shm", "shm", 0);
	return !search.out_of_memory;
}
