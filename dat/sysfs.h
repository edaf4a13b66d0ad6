/* SPDX-License-Identifier: BSD-2-Clause */
/* The RDMA devices that sysfs shows, with their ports and network interfaces. */
#ifndef DAT_SYSFS_H
#define DAT_SYSFS_H

#include "base/util.h"

struct datr_port {
	const char *sysfs;
	const char *device;
	const char *device_path;
	const char *driver; /* empty for a software device */
	long number;
	bool active;
	bool reliable; /* has RC queue pairs, which EFA and usNIC lack */
	bool iwarp;
	bool ethernet; /* RoCE or iWARP */
};

typedef void datr_port_fn(void *context, const struct datr_port *port);
typedef void datr_interface_fn(void *context, const struct datr_port *port, const char *interface);

/* Visits the devices in natural order, so that mlx5_2 comes before mlx5_10. */
void datr_each_port(const char *sysfs, datr_port_fn *visit, void *context);

/* Visits the port's interfaces in this network namespace, some of them more than once. */
void datr_each_interface(const struct datr_port *port, datr_interface_fn *visit, void *context);

/* Whether SYSFS/class/CLASS holds any device. */
bool datr_class_has_devices(const char *sysfs, const char *class);

#endif
