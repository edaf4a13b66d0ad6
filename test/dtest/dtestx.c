/* SPDX-License-Identifier: BSD-2-Clause */
/* dtestx: the InfiniBand extensions. */
#include "dtest/dtestx.h"

#include <stdlib.h>

static struct dtestx config = { .size = 256, .endpoints = 4 };

static struct tool_option options[] = {
	END_OPTIONS,
	{ 'c', .help = "be a client; -h alone does the same" },
	{ 'u', .help = "test unreliable datagrams, with 4 endpoints", .flag = &config.datagrams },
	{ 'U', "COUNT", "as -u, with COUNT endpoints", .number = &config.endpoints, .min = 1,
	  .max = 1000 },
	{ 'm', .help = "send datagrams through every endpoint", .flag = &config.use_all },
	{ 'b', "BYTES", "size of a buffer (256)", .number = &config.size, .min = TRIPLET_SIZE,
	  .max = 1 << 30 },
	{ 'p', .help = "print counters", .flag = &config.print_counters },
	{ 'q', .help = "print the adapter's address and attributes, and exit" },
	{ 0 },
};

static void parse(struct dtestx *test, int argc, char **argv)
{
	end_parse("Usage: dtestx [-s | -h HOST] [OPTION]...\n"
		  "Test immediate data and atomics, or unreliable datagrams, between two ends.",
		  options, argc, argv);
	tool_exclude('s', "c");
	test->datagrams |= tool_given('U') != 0;
	if (tool_given('c') && !self.host)
		tool_refuse("-c needs -h HOST");
	if (test->use_all && !test->datagrams)
		tool_refuse("-m needs -u or -U");
	if (test->datagrams && test->size < TOOL_GRH_SIZE + TRIPLET_SIZE)
		tool_refuse("-b must be at least %d for datagrams", TOOL_GRH_SIZE + TRIPLET_SIZE);
}

static void query(void)
{
	DAT_PROVIDER_ATTR provider = { .provider_name = "" };
	DAT_IA_HANDLE ia;
	DAT_IA_ATTR attr;

	if (!self.ia_name) {
		tool_open(&self.adapter, NULL, NULL);
		tool_close(&self.adapter);
		self.ia_name = self.adapter.name;
	}
	DAT_RETURN ret = dat_ib_open_query(self.ia_name, &ia, DAT_IA_FIELD_ALL, &attr,
					   DAT_PROVIDER_FIELD_ALL, &provider);
	if (ret != DAT_SUCCESS)
		tool_fail("dat_ib_open_query of %s: %s", self.ia_name, tool_strerror(ret));

	printf(" %s, address %s\n", self.ia_name, tool_address_text(attr.ia_address_ptr));
	for (DAT_COUNT i = 0; i < provider.num_provider_specific_attr; i++)
		printf(" Provider Specific Attribute[%d] %s=%s\n", i,
		       provider.provider_specific_attr[i].name,
		       provider.provider_specific_attr[i].value);
	tool_check(dat_ib_close_query(ia), "dat_ib_close_query");
}

DAT_EVD_HANDLE listen_and_meet(const struct dtestx *test)
{
	DAT_EVD_HANDLE requests = DAT_HANDLE_NULL;

	if (!self.client || test->datagrams) {
		requests = tool_evd(&self.scope, test->endpoints, DAT_EVD_CR_FLAG);
		tool_listen(&self.scope, self.client ? CLIENT_QUALIFIER : SERVER_QUALIFIER,
			    requests, NULL);
	}
	end_exchange_addresses("Server is waiting to snd addr", true);
	return requests;
}

void print_counters(const struct dtestx *test, DAT_HANDLE handle, int all)
{
	if (test->print_counters && tool_attribute(&self.adapter, DAT_IB_ATTR_COUNTERS))
		tool_check(dat_ib_print_counters(handle, all, 0), "dat_ib_print_counters");
}

static void run(void *argument)
{
	const struct dtestx *test = argument;

	end_open(true);
	if (self.adapter.attr.extension_supported != DAT_EXTENSION_IB)
		tool_fail("%s lacks the InfiniBand extensions", self.adapter.name);
	if (test->datagrams)
		test_datagrams(test);
	else
		test_connected(test);
	print_counters(test, self.adapter.ia, DCNT_IA_ALL_COUNTERS);
	tool_shut_down(&self.scope);
}

int main(int argc, char **argv)
{
	parse(&config, argc, argv);
	if (tool_given('q')) {
		query();
		return EXIT_SUCCESS;
	}

	bool passed = tool_try(run, &config, NULL);
	printf(" IB extension test - %s test %s\n", config.datagrams ? "UD" : "immed/atomic",
	       passed ? "PASSED" : "FAILED");
	return !passed;
}
