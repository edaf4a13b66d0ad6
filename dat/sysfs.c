/* SPDX-License-Identifier: BSD-2-Clause */
#include "sysfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Numbers with which sysfs begins a port's state and a device's node type. */
enum {
	PORT_ACTIVE = 4,
	NODE_CHANNEL_ADAPTER = 1,
	NODE_IWARP = 4,
};

enum {
	/* The kernel fills a GID table from the start, so a gap this long is taken as its end. */
	GID_GAP = 32,
	VALUE_SIZE = 64,
};

struct listing {
	struct dirent **names;
	int count;
};

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

/* The names are in natural order. A directory that does not exist has none. */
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

/* A device is visible in every network namespace, but its interfaces are not. */
static void visit_if_here(const struct datr_port *port, const char *interface,
			  datr_interface_fn *visit, void *context)
{
	char index[VALUE_SIZE];

	if (read_value(index, "%s/class/net/%s/ifindex", port->sysfs, interface))
		visit(context, port, interface);
}

void datr_each_interface(const struct datr_port *port, datr_interface_fn *visit, void *context)
{
	char value[VALUE_SIZE];

	/* RoCE and iWARP name an interface for each GID, which covers VLANs and bonds. */
	for (int gid = 0, gap = 0; gap < GID_GAP; gid++, gap++) {
		if (read_value(value, "%s/ports/%ld/gid_attrs/ndevs/%d", port->device_path,
			       port->number, gid)) {
			visit_if_here(port, value, visit, context);
			gap = 0;
		}
	}

	/* A software device whose link is down may have no GID. */
	if (read_value(value, "%s/parent", port->device_path))
		visit_if_here(port, value, visit, context);

	/* IPoIB interfaces belong to the same PCI function, and count its ports from 0. */
	struct listing siblings = list(port->device_path, "device/net");

	for (int i = 0; i < siblings.count; i++) {
		const char *interface = siblings.names[i]->d_name;

		read_value(value, "%s/device/net/%s/dev_port", port->device_path, interface);
		if (number_in(value) + 1 == port->number)
			visit_if_here(port, interface, visit, context);
	}
	free_listing(&siblings);
}

static const char *driver_of(const char *device_path, char target[PATH_MAX])
{
	char link[PATH_MAX];
	ssize_t size = 0;

	if (snprintf(link, sizeof(link), "%s/device/driver", device_path) < (int)sizeof(link))
		size = readlink(link, target, PATH_MAX - 1);
	target[DAPL_MAX(size, 0)] = '\0';
	return basename(target);
}

static void visit_device(const char *sysfs, const char *device, datr_port_fn *visit, void *context)
{
	char path[PATH_MAX];
	char driver[PATH_MAX];
	char value[VALUE_SIZE];

	snprintf(path, sizeof(path), "%s/class/infiniband/%s", sysfs, device);

	long type =
		read_value(value, "%s/node_type", path) ? number_in(value) : NODE_CHANNEL_ADAPTER;
	struct datr_port port = { .sysfs = sysfs,
				  .device = device,
				  .device_path = path,
				  .driver = driver_of(path, driver),
				  .reliable = type == NODE_CHANNEL_ADAPTER || type == NODE_IWARP,
				  .iwarp = type == NODE_IWARP };
	struct listing ports = list(path, "ports");

	for (int i = 0; i < ports.count; i++) {
		port.number = number_in(ports.names[i]->d_name);
		read_value(value, "%s/ports/%ld/state", path, port.number);
		port.active = number_in(value) == PORT_ACTIVE;
		read_value(value, "%s/ports/%ld/link_layer", path, port.number);
		port.ethernet = strcmp(value, "Ethernet") == 0;
		visit(context, &port);
	}
	free_listing(&ports);
}

void datr_each_port(const char *sysfs, datr_port_fn *visit, void *context)
{
	struct listing devices = list(sysfs, "class/infiniband");

	for (int i = 0; i < devices.count; i++)
		visit_device(sysfs, devices.names[i]->d_name, visit, context);
	free_listing(&devices);
}

bool datr_class_has_devices(const char *sysfs, const char *class)
{
	char classes[PATH_MAX];

	snprintf(classes, sizeof(classes), "%s/class", sysfs);

	struct listing devices = list(classes, class);

	free_listing(&devices);
	return devices.count > 0;
}
