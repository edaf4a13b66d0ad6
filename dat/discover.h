/* SPDX-License-Identifier: BSD-2-Clause */
/* Entries for the devices that are present. Discovery loads no provider and looks up no name. */
#ifndef DAT_DISCOVER_H
#define DAT_DISCOVER_H

#include "catalog.h"
#include "library.h"

/*
 * Offers the ofa-v2-* names to the catalog, best first. `tcp_interface` is NULL unless the user
 * named one. Returns false if memory runs out.
 */
bool datr_discover(struct datr_catalog *catalog, const struct datr_places *places,
		   const char *tcp_interface);

/* Does the same for the OpenIB-* names that DAT 1.2 programs expect. */
bool datr_discover_1_2(struct datr_catalog *catalog, const struct datr_places *places);

/* Whether there is a device for libfabric's provider "efa", "cxi", "psm2" or "opx". */
bool datr_fabric_present(const char *sysfs, const char *fabric);

#endif
