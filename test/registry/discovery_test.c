/* SPDX-License-Identifier: BSD-2-Clause */
/* Discovery, on sysfs trees laid out as the kernel does for devices that the lab does not have. */
#include "suite.h"

#include "dat/discover.h"

#include <string.h>

#define DEVICES "sys/class/infiniband/"
#define ACTIVE "4: ACTIVE\n"
#define DOWN "1: DOWN\n"

static struct dapl_settings settings = { .discover = true, .tcp_interface = "eth9" };

static void install_verbs(void)
{
	write_file("lib/" DATR_LIBRARY_CMA, "-");
	write_file("lib/" DATR_LIBRARY_SCM, "-");
	write_file("lib/" DATR_LIBRARY_UCM, "-");
}

static void add_interface(const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "sys/class/net/%s/ifindex", name);
	write_file(path, "2\n");
}

/* Each entry is NAME=LIBRARY(PARAMETERS), less the prefixes and suffix that all share. */
static void expect(const char *expected)
{
	static const char *const search[] = { "dat.conf", NULL };
	const struct datr_places places = { search, "sys", "lib" };
	struct datr_catalog *catalog = datr_catalog_read(&settings, &places);
	char found[2048] = "";

	ck_assert_ptr_nonnull(catalog);
	for (size_t i = 0; i < catalog->count; i++) {
		const struct datr_entry *entry = &catalog->entries[i];
		const char *library = entry->library + strlen("libdapl");
		size_t used = strlen(found);

		ck_assert_mem_eq(entry->name, "ofa-v2-", strlen("ofa-v2-"));
		snprintf(found + used, sizeof(found) - used, "%s%s=%.*s(%s)", i ? " " : "",
			 entry->name + strlen("ofa-v2-"), (int)strcspn(library, "."), library,
			 entry->params);
	}
	datr_catalog_free(catalog);
	ck_assert_str_eq(found, expected);
}

START_TEST(infiniband_with_its_first_port_down)
{
	install_verbs();
	write_file("lib/" DATR_LIBRARY_OFI, "-");
	write_file("lib/" DATR_LIBRARY_SHM, "-");
	write_file(DEVICES "mlx4_0/ports/1/state", DOWN);
	write_file(DEVICES "mlx4_0/ports/2/state", ACTIVE);
	write_file(DEVICES "mlx4_0/device/net/ib0/dev_port", "0\n");
	write_file(DEVICES "mlx4_0/device/net/ib1/dev_port", "1\n");
	add_interface("ib0");
	add_interface("ib1");
	expect("ib1=ofa(ib1 0) mlx4_0-2=oscm(mlx4_0 2) mlx4_0-2s=oscm(mlx4_0 2) mlx4_0-2u=oucm(mlx4_0 2) "
	       "ib0=ofa(ib0 0) mlx4_0-1=oscm(mlx4_0 1) mlx4_0-1s=oscm(mlx4_0 1) mlx4_0-1u=oucm(mlx4_0 1) "
	       "tcp=ofi(eth9 0) shm=shm(shm 0)");
}
END_TEST

START_TEST(roce_with_a_vlan_and_an_interface_in_another_namespace)
{
	write_file("lib/" DATR_LIBRARY_CMA, "-");
	write_file(DEVICES "mlx5_0/ports/1/state", ACTIVE);
	write_file(DEVICES "mlx5_0/ports/1/gid_attrs/ndevs/0", "eth2\n");
	write_file(DEVICES "mlx5_0/ports/1/gid_attrs/ndevs/1", "eth2\n");
	write_file(DEVICES "mlx5_0/ports/1/gid_attrs/ndevs/20", "elsewhere\n");
	write_file(DEVICES "mlx5_0/ports/1/gid_attrs/ndevs/40", "eth2.7\n");
	add_interface("eth2");
	add_interface("eth2.7");
	expect("eth2=ofa(eth2 0) eth2.7=ofa(eth2.7 0)");
}
END_TEST

START_TEST(iwarp_has_only_cma)
{
	install_verbs();
	write_file(DEVICES "siw0/node_type", "4: RNIC\n");
	write_file(DEVICES "siw0/ports/1/state", DOWN);
	write_file(DEVICES "siw0/parent", "eth0\n");
	add_interface("eth0");
	expect("eth0=ofa(eth0 0)");
}
END_TEST

START_TEST(devices_come_in_natural_order)
{
	write_file("lib/" DATR_LIBRARY_UCM, "-");
	write_file(DEVICES "mlx5_10/ports/1/state", ACTIVE);
	write_file(DEVICES "mlx5_2/ports/1/state", ACTIVE);
	expect("mlx5_2-1u=oucm(mlx5_2 1) mlx5_10-1u=oucm(mlx5_10 1)");
}
END_TEST

START_TEST(explicit_entries_win)
{
	write_file("lib/" DATR_LIBRARY_OFI, "-");
	write_file("lib/" DATR_LIBRARY_SHM, "-");
	add_line("ofa-v2-shm u2.0 nonthreadsafe default", "libdaplmine.so", "x");
	expect("shm=mine(x) tcp=ofi(eth9 0)");
	settings.discover = false;
	expect("shm=mine(x)");
	settings.discover = true;
	settings.override = "dat.conf";
	expect("shm=mine(x)");
}
END_TEST

TCase *discovery_tests(void)
{
	TCase *tests = tcase_create("discovery");

	tcase_add_test(tests, infiniband_with_its_first_port_down);
	tcase_add_test(tests, roce_with_a_vlan_and_an_interface_in_another_namespace);
	tcase_add_test(tests, iwarp_has_only_cma);
	tcase_add_test(tests, devices_come_in_natural_order);
	tcase_add_test(tests, explicit_entries_win);
	return tests;
}
