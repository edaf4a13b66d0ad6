/* SPDX-License-Identifier: BSD-2-Clause */
/* The limit test counts how many of each object can be created. It fails only if none can. */
#include "dapltest/dapltest.h"
#include "support/options.h"

#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

enum {
	FIRST_QUALIFIER = 0xaffab1e,
	SMALL_REGION = 4096,
	LARGEST_REGION = 0x40000000,
};

/* One open of the IA, with what the counted objects need. */
struct bench {
	struct tool_adapter adapter;
	struct tool_scope scope;
	struct tool_evds evds;
	DAT_EVD_HANDLE requests;
	struct tool_buffer buffer;
};

struct limit {
	const char *name;
	void (*probe)(const struct limit *limit, const struct command *command,
		      struct bench *benches);
	/* For count_objects(). */
	const char *label;
	DAT_HANDLE_TYPE type;
};

static DAT_RETURN make_ep(struct bench *bench, DAT_HANDLE *ep)
{
	return dat_ep_create(bench->adapter.ia, bench->scope.pz, bench->evds.receive,
			     bench->evds.request, bench->evds.connect, NULL, ep);
}

static DAT_RETURN make_lmr(struct bench *bench, void *memory, size_t size, DAT_HANDLE *lmr)
{
	return dat_lmr_create(bench->adapter.ia, DAT_MEM_TYPE_VIRTUAL,
			      (DAT_REGION_DESCRIPTION){ .for_va = memory }, size, bench->scope.pz,
			      DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, lmr, NULL, NULL, NULL, NULL);
}

static DAT_RETURN make_rsp(struct bench *bench, DAT_CONN_QUAL qualifier, DAT_HANDLE *rsp)
{
	DAT_EP_HANDLE ep;
	DAT_RETURN ret = make_ep(bench, &ep);

	if (ret != DAT_SUCCESS)
		return ret;
	tool_own(&bench->scope, DAT_HANDLE_TYPE_EP, ep);
	return dat_rsp_create(bench->adapter.ia, qualifier, ep, bench->requests, rsp);
}

static DAT_RETURN make(struct bench *bench, DAT_HANDLE_TYPE type, long number, DAT_HANDLE *out)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia = bench->adapter.ia;

	switch (type) {
	case DAT_HANDLE_TYPE_IA:
		return dat_ia_open(bench->adapter.name, 8, &async_evd, out);
	case DAT_HANDLE_TYPE_PZ:
		return dat_pz_create(ia, out);
	case DAT_HANDLE_TYPE_CNO:
		return dat_cno_create(ia, DAT_OS_WAIT_PROXY_AGENT_NULL, out);
	case DAT_HANDLE_TYPE_EVD:
		return dat_evd_create(ia, 8, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, out);
	case DAT_HANDLE_TYPE_EP:
		return make_ep(bench, out);
	case DAT_HANDLE_TYPE_RSP:
		return make_rsp(bench, FIRST_QUALIFIER + number, out);
	case DAT_HANDLE_TYPE_PSP:
		return dat_psp_create(ia, FIRST_QUALIFIER + number, bench->requests,
				      DAT_PSP_CONSUMER_FLAG, out);
	default:
		return make_lmr(bench, bench->buffer.data, bench->buffer.size, out);
	}
}

static void report(const char *label, long count, DAT_RETURN stop)
{
	if (!count)
		tool_fail("%s: none: %s", label, tool_strerror(stop));
	printf("LimitTest: %s: %ld\n", label, count);
	if (stop != DAT_SUCCESS)
		printf("LimitTest: the next one met %s\n", tool_strerror(stop));
}

static void count_objects(const struct limit *limit, const struct command *command,
			  struct bench *benches)
{
	DAT_HANDLE *objects = tool_array(&benches->scope, command->maximum, sizeof(*objects));
	DAT_RETURN stop = DAT_SUCCESS;
	long count = 0;

	while (count < command->maximum && stop == DAT_SUCCESS) {
		stop = make(&benches[count % command->width], limit->type, count, &objects[count]);
		count += stop == DAT_SUCCESS;
		tool_progress(limit->label, stop ? command->maximum : count, command->maximum);
	}
	for (long i = 0; i < count; i++) {
		if (limit->type == DAT_HANDLE_TYPE_IA)
			TOOL_CALL(dat_ia_close, objects[i], DAT_CLOSE_GRACEFUL_FLAG);
		else
			tool_check(tool_free_object(limit->type, objects[i]), "freeing an object");
	}
	report(limit->label, count, stop);
}

static void count_receives(const struct limit *limit, const struct command *command,
			   struct bench *bench)
{
	const DAT_IA_ATTR *attr = &bench->adapter.attr;
	long depth = MIN(command->maximum, MIN(attr->max_dto_per_ep, attr->max_evd_qlen));
	struct tool_link link = tool_link(&bench->scope, &(struct tool_shape){ .receives = depth });
	DAT_LMR_TRIPLET segment = tool_local(&bench->buffer, 0, bench->buffer.size);
	DAT_RETURN stop = DAT_SUCCESS;
	long count = 0;

	while (count < command->maximum && stop == DAT_SUCCESS) {
		stop = dat_ep_post_recv(link.ep, 1, &segment, tool_cookie(0),
					DAT_COMPLETION_DEFAULT_FLAG);
		count += stop == DAT_SUCCESS;
	}
	report(limit->label, count, stop);
}

static DAT_RETURN try_region(struct bench *bench, size_t size)
{
	void *memory = malloc(size);
	DAT_LMR_HANDLE lmr;
	DAT_RETURN ret = memory ? make_lmr(bench, memory, size, &lmr) : DAT_INSUFFICIENT_RESOURCES;

	if (ret == DAT_SUCCESS)
		ret = dat_lmr_free(lmr);
	free(memory);
	return ret;
}

static void find_largest_region(const struct limit *limit, const struct command *command,
				struct bench *bench)
{
	/* An adapter pins what is registered, so leave the machine half its memory. */
	double room = (double)sysconf(_SC_PHYS_PAGES) * getpagesize() / 2;
	size_t largest = SMALL_REGION;

	(void)command;
	tool_check(try_region(bench, largest), limit->name);
	while (largest < LARGEST_REGION && 2 * (double)largest <= room &&
	       try_region(bench, 2 * largest) == DAT_SUCCESS)
		largest *= 2;
	if (largest == LARGEST_REGION)
		printf("LimitTest: LMR of %#zx bytes OK\n", largest);
	else
		printf("LimitTest: Largest LMR was %#zx bytes\n", largest);
}

static const struct limit limits[] = {
	{ "limit_ia", count_objects, "IAs opened", DAT_HANDLE_TYPE_IA },
	{ "limit_pz", count_objects, "PZs created", DAT_HANDLE_TYPE_PZ },
	{ "limit_cno", count_objects, "CNOs created", DAT_HANDLE_TYPE_CNO },
	{ "limit_evd", count_objects, "EVDs created", DAT_HANDLE_TYPE_EVD },
	{ "limit_ep", count_objects, "EPs created", DAT_HANDLE_TYPE_EP },
	{ "limit_rsp", count_objects, "RSPs created", DAT_HANDLE_TYPE_RSP },
	{ "limit_psp", count_objects, "PSPs created", DAT_HANDLE_TYPE_PSP },
	{ "limit_lmr", count_objects, "LMRs created", DAT_HANDLE_TYPE_LMR },
	{ "limit_rpost", count_receives, .label = "recv buffers posted per EP" },
	{ "limit_size_lmr", .probe = find_largest_region },
};

/* Returns a mask of the limits that the command line selects. */
static unsigned chosen_limits(char **operands)
{
	unsigned chosen = 0;

	for (; *operands; operands++) {
		size_t i = 0;

		while (i < TOOL_COUNT(limits) && strcasecmp(*operands, limits[i].name) != 0)
			i++;
		if (i == TOOL_COUNT(limits))
			tool_refuse("unknown limit '%s'", *operands);
		chosen |= 1U << i;
	}
	return chosen ? chosen : ~0U;
}

struct survey {
	const struct command *command;
	struct bench *benches;
	unsigned chosen;
};

/* Each limit opens the IA anew, so that objects left by one do not lower the next. */
static void probe(const struct limit *limit, const struct survey *survey)
{
	struct bench *end = survey->benches + survey->command->width;

	for (struct bench *bench = survey->benches; bench < end; bench++) {
		tool_scope_open(&bench->scope, &bench->adapter);
		bench->evds = tool_evds(&bench->scope, 8, 8, 8);
		bench->requests = tool_evd(&bench->scope, 8, DAT_EVD_CR_FLAG);
		bench->buffer = tool_buffer(&bench->scope, SMALL_REGION);
	}
	note_step(survey->command, limit->name);
	limit->probe(limit, survey->command, survey->benches);
	for (struct bench *bench = survey->benches; bench < end; bench++)
		tool_check(tool_scope_close(&bench->scope), "freeing the test's objects");
}

static void run(void *argument)
{
	const struct survey *survey = argument;
	struct bench *benches = survey->benches;

	for (long i = 0; i < survey->command->width; i++)
		tool_open(&benches[i].adapter, i ? benches->adapter.name : survey->command->ia_name,
			  NULL);
	printf("Limit_Cmd.device_name: %s\n", benches->adapter.name);

	for (size_t i = 0; i < TOOL_COUNT(limits); i++)
		if (survey->chosen & 1U << i)
			probe(&limits[i], survey);
	for (long i = 0; i < survey->command->width; i++)
		tool_close(&benches[i].adapter);
}

bool run_limits(const struct command *command)
{
	static struct survey survey;

	survey.command = command;
	survey.chosen = chosen_limits(command->operands);
	survey.benches = tool_alloc(command->width, sizeof(struct bench));

	bool passed = attempt(run, &survey);
	if (!passed)
		printf("error occurs, can not continue with limit test\n");
	return passed;
}
