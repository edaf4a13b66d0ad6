/* SPDX-License-Identifier: BSD-2-Clause */
/* Entries for the devices present. Loads no provider and looks up no name. */
#ifndef DAT_DISCOVER_H
#define DAT_DISCOVER_H

#include "catalog.h"

#define DATR_LIBRARY_CMA "libdaplofa.so.2"
#define DATR_LIBRARY_SCM "libdaploscm.so.2"
#define DATR_LIBRARY_UCM "libdaploucm.so.2"
#define DATR_LIBRARY_OFI "libdaplofi.so.2"
#define DATR_LIBRARY_SHM "libdaplshm.so.2"

/* Offers them to the catalog, best first. `tcp_interface` may be NULL. False if memory runs out. */
bool datr_discover(struct datr_catalog *catalog, const struct datr_places *places,
		   const char *tcp_interface);

#endif
