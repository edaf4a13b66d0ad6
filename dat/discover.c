/* SPDX-License-Identifier: BSD-2-Clause */
#ifdef HAVE_CONFIG_H
#include "config.h"
#endif

#include "discover.h"

#include "base/interface.h"
#include "sysfs.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#ifndef HAVE_FABRIC
#define HAVE_FABRIC 0
#endif

/* One way of naming adapters: by port, or by each interface of a port. */
struct search;
struct naming {
	void (*by_port)(struct search *search, const struct datr_port *port);
	datr_interface_fn *by_interface;
};

struct search {
	struct datr_catalog *catalog;
	const struct datr_places *places;
	struct datr_entry model; /* what offer() copies into each entry */
	const struct naming *naming;
	bool out_of_memory;
};

/* A fabric is known by the driver of an RDMA device, or else by a sysfs class of its own. */
static const struct fabric {
	const char *name;
	const char *driver;
	const char *class;
	bool local_shm; /* its own shared memory lets one peer's fate block the others */
} fabrics[] = {
	{ "efa", .driver = "efa" },
	{ "cxi", .class = "cxi" },
	{ "psm2", .driver = "hfi1", .local_shm = true },
	{ "opx", .driver = "hfi1" },
};

__attribute__((format(printf, 5, 6))) static void offer(struct search *search, const char *library,
							const char *device, long port,
							const char *name_format, ...)
{
	char name[DAT_NAME_MAX_LENGTH];
	char params[DAT_NAME_MAX_LENGTH + 32];
	char path[PATH_MAX];
	struct datr_entry entry = search->model;
	va_list args;

	va_start(args, name_format);
	int length = vsnprintf(name, sizeof(name), name_format, args);
	va_end(args);

	if (length >= (int)sizeof(name) ||
	    !datr_library_in(search->places->providers, library, path))
		return;
	snprintf(params, sizeof(params), "%.255s %ld", device, port);
	entry.name = name;
	entry.library = library;
	entry.params = params;
	if (!datr_catalog_offer(search->catalog, &entry))
		search->out_of_memory = true;
}

static void name_port(void *context, const struct datr_port *port)
{
	struct search *search = context;

	if (!port->reliable || port->active == search->model.port_down)
		return;
	/* Names by port are those of scm and ucm. iWARP connects only through the RDMA CM. */
	if (search->naming->by_interface)
		datr_each_interface(port, search->naming->by_interface, search);
	else if (!port->iwarp)
		search->naming->by_port(search, port);
}

static void name_ports(struct search *search, const struct naming *namings, size_t count,
		       bool active)
{
	search->model.port_down = !active;
	for (search->naming = namings; search->naming < namings + count; search->naming++)
		datr_each_port(search->places->sysfs, name_port, search);
	search->model.port_down = false;
}

static void offer_cma(void *search, const struct datr_port *port, const char *interface)
{
	offer(search, DATR_LIBRARY_CMA, interface, 0, "ofa-v2-%s", interface);
	if (port->ethernet && !port->iwarp)
		offer(search, DATR_LIBRARY_CMA, interface, 0, "ofa-v2-cma-roe-%s", interface);
}

static void offer_scm(struct search *search, const struct datr_port *port)
{
	const char *device = port->device;

	offer(search, DATR_LIBRARY_SCM, device, port->number, "ofa-v2-%s-%ld", device,
	      port->number);
	offer(search, DATR_LIBRARY_SCM, device, port->number, "ofa-v2-%s-%lds", device,
	      port->number);
}

static void offer_ucm(struct search *search, const struct datr_port *port)
{
	const char *device = port->device;

	offer(search, DATR_LIBRARY_UCM, device, port->number, "ofa-v2-%s-%ldu", device,
	      port->number);
}

struct driver_search {
	const char *driver;
	bool found;
};

/* udev renames devices, and a container's sysfs may lack the link to the driver, so try both. */
static void match_driver(void *context, const struct datr_port *port)
{
	struct driver_search *search = context;

	if (port->active && (strcmp(port->driver, search->driver) == 0 ||
			     strncmp(port->device, search->driver, strlen(search->driver)) == 0))
		search->found = true;
}

static bool is_present(const char *sysfs, const struct fabric *fabric)
{
	struct driver_search search = { fabric->driver, false };

	if (fabric->class)
		return datr_class_has_devices(sysfs, fabric->class);
	datr_each_port(sysfs, match_driver, &search);
	return search.found;
}

bool datr_fabric_present(const char *sysfs, const char *fabric)
{
	for (size_t i = 0; i < ARRAY_SIZE(fabrics); i++)
		if (strcmp(fabrics[i].name, fabric) == 0)
			return is_present(sysfs, &fabrics[i]);
	return false;
}

/* A fabric's connections begin on TCP, so all of these have the same address. */
static void offer_network(struct search *search, const char *suffix, struct datr_entry model,
			  const char *interface)
{
	struct datr_entry plain = search->model;

	search->model = model;
	offer(search, DATR_LIBRARY_OFI, interface, 0, "ofa-v2-%s", suffix);
	search->model = plain;
}

/* What dat.conf says of ofa-v2-tcp, such as its interface or that it is hidden, holds for both. */
static void offer_tcp(struct search *search, struct datr_entry model, const char *interface)
{
	const struct datr_entry *line = datr_catalog_find(search->catalog, "ofa-v2-tcp");
	struct datr_entry both = model;
	char device[DAT_NAME_MAX_LENGTH];

	both.local_shm = true;
	both.any_address &= !line;
	both.by_setting &= !line;
	if (!line)
		offer_network(search, "shm-tcp", both, interface);
	else if (!line->disabled && datr_library_same(line->library, DATR_LIBRARY_OFI) &&
		 sscanf(line->params, "%255s", device) == 1)
		offer_network(search, "shm-tcp", both, device);
	offer_network(search, "tcp", model, interface);
}

/* A list must be one word of the IA parameters, though people also write "a, b" and "a b". */
static void join_list(char word[DAT_NAME_MAX_LENGTH], const char *list)
{
	static const char separators[] = ", \t\r\n";
	size_t used = 0;

	*word = '\0';
	while (*(list += strspn(list, separators)) && used < DAT_NAME_MAX_LENGTH) {
		size_t length = strcspn(list, separators);

		used += (size_t)snprintf(word + used, DAT_NAME_MAX_LENGTH - used, "%s%.*s",
					 used ? "," : "", (int)length, list);
		list += length;
	}
}

bool datr_discover(struct datr_catalog *catalog, const struct datr_places *places,
		   const char *tcp_interface)
{
	static const struct naming namings[] = {
		{ .by_interface = offer_cma },
		{ .by_port = offer_scm },
		{ .by_port = offer_ucm },
	};
	struct search search = { .catalog = catalog, .places = places, .model.major = 2 };
	const struct datr_entry network = { .major = 2,
					    .any_address = !tcp_interface,
					    .by_setting = tcp_interface };
	char interface[DAT_NAME_MAX_LENGTH];

	if (tcp_interface)
		join_list(interface, tcp_interface);
	else
		dapl_choose_interface(interface);

	/* Working verbs stay first, even on Omni-Path, since only they can talk to uDAPL 2.1. */
	name_ports(&search, namings, ARRAY_SIZE(namings), true);
	for (size_t i = 0; HAVE_FABRIC && i < ARRAY_SIZE(fabrics); i++) {
		struct datr_entry fabric = network;

		fabric.fabric = fabrics[i].name;
		fabric.local_shm = fabrics[i].local_shm;
		if (is_present(places->sysfs, &fabrics[i]))
			offer_network(&search, fabric.fabric, fabric, interface);
	}
	name_ports(&search, namings, ARRAY_SIZE(namings), false);
	offer_tcp(&search, network, interface);
	offer(&search, DATR_LIBRARY_SHM, "shm", 0, "ofa-v2-shm");
	return !search.out_of_memory;
}

#define FIRST_CMA "OpenIB-cma"
#define SECOND_CMA "OpenIB-cma-1"

static void offer_ipoib_1_2(void *search, const struct datr_port *port, const char *interface)
{
	(void)port;
	if (strcmp(interface, "ib0") == 0)
		offer(search, DATR_LIBRARY_CMA, interface, 0, FIRST_CMA);
	else if (strcmp(interface, "ib1") == 0)
		offer(search, DATR_LIBRARY_CMA, interface, 0, SECOND_CMA);
}

static bool names_interface(const struct datr_entry *entry, const char *interface)
{
	size_t length = strlen(interface);

	return entry && strncmp(entry->params, interface, length) == 0 &&
	       entry->params[length] == ' ';
}

/* Few machines still have an ib0 or an ib1, so their names go to the interfaces that are there. */
static void offer_cma_1_2(void *context, const struct datr_port *port, const char *interface)
{
	struct search *search = context;

	offer(search, DATR_LIBRARY_CMA, interface, 0, FIRST_CMA);
	if (!names_interface(datr_catalog_find(search->catalog, FIRST_CMA), interface))
		offer(search, DATR_LIBRARY_CMA, interface, 0, SECOND_CMA);
	if (port->iwarp)
		offer(search, DATR_LIBRARY_CMA, interface, 0, "OpenIB-iwarp");
	else if (port->ethernet)
		offer(search, DATR_LIBRARY_CMA, interface, 0, "OpenIB-cma-roe-%s", interface);
}

static void offer_scm_1_2(struct search *search, const struct datr_port *port)
{
	const char *device = port->device;

	offer(search, DATR_LIBRARY_SCM, device, port->number, "OpenIB-%s-%ld", device,
	      port->number);
	if (port->ethernet)
		offer(search, DATR_LIBRARY_SCM, device, port->number, "OpenIB-scm-roe-%s-%ld",
		      device, port->number);
}

bool datr_discover_1_2(struct datr_catalog *catalog, const struct datr_places *places)
{
	static const struct naming ipoib = { .by_interface = offer_ipoib_1_2 };
	static const struct naming namings[] = {
		{ .by_interface = offer_cma_1_2 },
		{ .by_port = offer_scm_1_2 },
	};
	struct search search = { .catalog = catalog,
				 .places = places,
				 .model = { .major = 1, .minor = 2 } };

	name_ports(&search, &ipoib, 1, true);
	name_ports(&search, &ipoib, 1, false);
	name_ports(&search, namings, ARRAY_SIZE(namings), true);
	name_ports(&search, namings, ARRAY_SIZE(namings), false);
	return !search.out_of_memory;
}
