/* SPDX-License-Identifier: BSD-2-Clause */
/* Discovery, on sysfs trees laid out as the kernel does for devices that the lab does not have. */
#ifdef HAVE_CONFIG_H
#include "config.h"
#endif

#include "suite.h"

#include "dat/discover.h"

#include <string.h>
#include <unistd.h>

#define DEVICES "sys/class/infiniband/"
#define ACTIVE "4: ACTIVE\n"
#define TCP "shm-tcp=ofi(eth9 0)+shm tcp=ofi(eth9 0)"
#define DOWN "1: DOWN\n"

/* A build without libfabric discovers no fabric. */
#ifdef HAVE_FABRIC
#define FABRICS(entries) entries
#else
#define FABRICS(entries) ""
#endif

static struct datr_settings settings = { .discover = true, .tcp_interface = "eth9" };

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

static void add_driver(const char *device, const char *driver)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), DEVICES "%s/device/vendor", device);
	write_file(path, "0x0\n");
	snprintf(path, sizeof(path), DEVICES "%s/device/driver", device);
	ck_assert_int_eq(symlink(driver, path), 0);
}

static const char *const search[] = { "dat.conf", NULL };
static const char *const search_1_2[] = { "rdma/dat.conf", "ofed/dat.conf", NULL };
static const struct datr_places places = { search, "sys", "lib", search_1_2 };

/* Each entry is NAME=LIBRARY(PARAMETERS)FABRIC, less the prefixes and suffix that all share. */
static void expect_names(struct datr_catalog *catalog, const char *prefix, const char *expected)
{
	char found[2048] = "";

	ck_assert_ptr_nonnull(catalog);
	for (size_t i = 0; i < catalog->count; i++) {
		const struct datr_entry *entry = &catalog->entries[i];
		const char *library = entry->library + strlen("libdapl");
		size_t used = strlen(found);

		if (strncmp(entry->name, prefix, strlen(prefix)) == 0)
			snprintf(found + used, sizeof(found) - used, "%s%s=%.*s(%s)%s%s",
				 used ? " " : "", entry->name + strlen(prefix),
				 (int)strcspn(library, "."), library, entry->params,
				 entry->fabric ? entry->fabric : "",
				 entry->local_shm ? "+shm" : "");
	}
	datr_catalog_free(catalog);
	ck_assert_str_eq(found, expected);
}

static void expect(const char *expected)
{
	expect_names(datr_catalog_read(&settings, &places), "ofa-v2-", expected);
	expect_names(datr_catalog_read(&settings, &places), "OpenIB-", "");
}

static void expect_1_2(const char *expected)
{
	expect_names(datr_catalog_read_1_2(&settings, &places), "OpenIB-", expected);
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
	       "ib0=ofa(ib0 0) mlx4_0-1=oscm(mlx4_0 1) mlx4_0-1s=oscm(mlx4_0 1) mlx4_0-1u=oucm(mlx4_0 1) " TCP
	       " shm=shm(shm 0)");
	expect_1_2(
		"cma-1=ofa(ib1 0) cma=ofa(ib0 0) mlx4_0-2=oscm(mlx4_0 2) mlx4_0-1=oscm(mlx4_0 1)");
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
	write_file(DEVICES "mlx5_0/ports/1/link_layer", "Ethernet\n");
	add_interface("eth2.7");
	expect("eth2=ofa(eth2 0) cma-roe-eth2=ofa(eth2 0) eth2.7=ofa(eth2.7 0) "
	       "cma-roe-eth2.7=ofa(eth2.7 0)");
	write_file("lib/" DATR_LIBRARY_SCM, "-");
	expect_1_2(
		"cma=ofa(eth2 0) cma-roe-eth2=ofa(eth2 0) cma-1=ofa(eth2.7 0) cma-roe-eth2.7=ofa(eth2.7 0) "
		"mlx5_0-1=oscm(mlx5_0 1) scm-roe-mlx5_0-1=oscm(mlx5_0 1)");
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
	expect_1_2("cma=ofa(eth0 0) iwarp=ofa(eth0 0)");
}
END_TEST

START_TEST(devices_without_rc_get_no_verbs_entry)
{
	install_verbs();
	write_file("lib/" DATR_LIBRARY_OFI, "-");
	write_file(DEVICES "usnic_0/node_type", "6: usNIC UDP\n");
	write_file(DEVICES "usnic_0/ports/1/state", ACTIVE);
	write_file(DEVICES "usnic_0/device/net/eth4/dev_port", "0\n");
	add_interface("eth4");
	expect(TCP);

	write_file(DEVICES "rdmap0s6/node_type", "7: unspecified\n");
	write_file(DEVICES "rdmap0s6/ports/1/state", ACTIVE);
	add_driver("rdmap0s6", "../../../bus/pci/drivers/efa");
	expect(FABRICS("efa=ofi(eth9 0)efa ") TCP);
	expect_1_2("");
}
END_TEST

START_TEST(fabrics_come_between_working_verbs_and_tcp)
{
	write_file("lib/" DATR_LIBRARY_UCM, "-");
	write_file("lib/" DATR_LIBRARY_OFI, "-");
	write_file(DEVICES "hfi1_0/ports/1/state", DOWN);
	write_file("sys/class/cxi/cxi0/dev", "237:0\n");
	expect(FABRICS("cxi=ofi(eth9 0)cxi ") "hfi1_0-1u=oucm(hfi1_0 1) " TCP);
	ck_assert(datr_fabric_present("sys", "cxi") && !datr_fabric_present("sys", "opx"));

	write_file(DEVICES "opap129s0/ports/1/state", ACTIVE);
	add_driver("opap129s0", "../../../bus/pci/drivers/hfi1");
	expect("opap129s0-1u=oucm(opap129s0 1) " FABRICS(
		"cxi=ofi(eth9 0)cxi psm2=ofi(eth9 0)psm2+shm opx=ofi(eth9 0)opx ") "hfi1_0-1u=oucm(hfi1_0 1) " TCP);
}
END_TEST

START_TEST(dat_1_2_lines_get_the_libraries_of_today)
{
	const char *line = "OpenIB-%s u1.2 nonthreadsafe default %s dapl.1.2 \"%s\" \"\"\n";

	write_file("dat.conf", line, "cma", "libdaplcma.so.1", "ib0 0");
	write_file("dat.conf", line, "cma-1", "/usr/lib64/libdaplcma.so", "ib1 0");
	write_file("ofed/dat.conf", line, "mthca0-1", "libdaplscm.so.1", "mthca0 1");
	expect_1_2("cma=ofa(ib0 0) cma-1=ofa(ib1 0) mthca0-1=oscm(mthca0 1)");
	write_file("rdma/dat.conf", line, "ehca0-2", "libdaplscm.so.2", "ehca0 1");
	expect_1_2("cma=ofa(ib0 0) cma-1=ofa(ib1 0) ehca0-2=oscm(ehca0 1)");
	settings.override = "dat.conf";
	expect_1_2("cma=ofa(ib0 0) cma-1=ofa(ib1 0)");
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
	expect("shm=mine(x) " TCP);
	settings.discover = false;
	expect("shm=mine(x)");
	settings.discover = true;
	settings.override = "dat.conf";
	expect("shm=mine(x)");
	settings.adapter = "ofa-v2-tcp";
	expect("shm=mine(x) tcp=ofi(eth9 0)");
	settings.tcp_interface = " eth1, 10.0.0.0/8 eth2\r";
	expect("shm=mine(x) tcp=ofi(eth1,10.0.0.0/8,eth2 0)");
}
END_TEST

START_TEST(a_line_for_tcp_holds_for_shm_tcp)
{
	write_file("lib/" DATR_LIBRARY_OFI, "-");
	add_line("ofa-v2-tcp u2.0 nonthreadsafe default", DATR_LIBRARY_OFI, "eth1 0");
	expect("tcp=ofi(eth1 0) shm-tcp=ofi(eth1 0)+shm");
	ck_assert_int_eq(unlink("dat.conf"), 0);
	add_line("ofa-v2-tcp u2.0 nonthreadsafe nondefault", DATR_LIBRARY_OFI, "eth1 0");
	expect("tcp=ofi(eth1 0)");
}
END_TEST

TCase *discovery_tests(void)
{
	TCase *tests = tcase_create("discovery");

	tcase_add_test(tests, infiniband_with_its_first_port_down);
	tcase_add_test(tests, roce_with_a_vlan_and_an_interface_in_another_namespace);
	tcase_add_test(tests, iwarp_has_only_cma);
	tcase_add_test(tests, devices_without_rc_get_no_verbs_entry);
	tcase_add_test(tests, fabrics_come_between_working_verbs_and_tcp);
	tcase_add_test(tests, dat_1_2_lines_get_the_libraries_of_today);
	tcase_add_test(tests, devices_come_in_natural_order);
	tcase_add_test(tests, explicit_entries_win);
	tcase_add_test(tests, a_line_for_tcp_holds_for_shm_tcp);
	return tests;
}
