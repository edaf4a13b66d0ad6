/* SPDX-License-Identifier: BSD-2-Clause */
/* The interface between the registry and a provider library. */
#ifndef DAT2_DAT_REGISTRY_H
#define DAT2_DAT_REGISTRY_H

#include <dat2/udat_redirection.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Providers call these from their init and fini functions. */
DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER *provider,
				     const DAT_PROVIDER_INFO *provider_info);
DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER *provider,
					const DAT_PROVIDER_INFO *provider_info);

/* What a provider library exports. The init function gets the entry's key and its IA parameters. */
#define DAT_PROVIDER_INIT_FUNC_NAME dat_provider_init
#define DAT_PROVIDER_FINI_FUNC_NAME dat_provider_fini
#define DAT_PROVIDER_INIT_FUNC_STR "dat_provider_init"
#define DAT_PROVIDER_FINI_FUNC_STR "dat_provider_fini"

typedef void (*DAT_PROVIDER_INIT_FUNC)(const DAT_PROVIDER_INFO *, const char *);
typedef void (*DAT_PROVIDER_FINI_FUNC)(const DAT_PROVIDER_INFO *);

#if DAT_VERSION_MAJOR >= 2
typedef enum dat_ha_relationship {
	DAT_HA_FALSE = 0,
	DAT_HA_TRUE = 1,
	DAT_HA_UNKNOWN = 2,
	DAT_HA_CONFLICTING = 3,
	DAT_HA_EXTENSION_BASE = 4
} DAT_HA_RELATIONSHIP;

/* Asks two providers whether their adapters are paths to one fabric. */
DAT_RETURN dat_registry_providers_related(const DAT_NAME_PTR ia1_name, const DAT_NAME_PTR ia2_name,
					  DAT_HA_RELATIONSHIP *related);
#endif

#ifdef __cplusplus
}
#endif

#endif
