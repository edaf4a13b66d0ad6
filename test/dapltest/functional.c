/* SPDX-License-Identifier: BSD-2-Clause */
/* The functional test: small checks of single calls, each on a fresh open of the IA. */
#include "dapltest/dapltest.h"
#include "support/options.h"

#include <string.h>

enum {
	REGION_SIZE = 4096
};

struct fixture {
	const struct command *command;
	const struct check *check;
	struct tool_adapter adapter;
	struct tool_scope scope;
	bool unsupported;
};

struct check {
	const char *feature;
	const char *description;
	void (*run)(struct fixture *f);
	/* The argument for a function that several checks share. */
	int subject;
};

/* Room for the result of any query. */
union parameters {
	DAT_IA_ATTR ia;
	DAT_CNO_PARAM cno;
	DAT_EVD_PARAM evd;
	DAT_PSP_PARAM psp;
	DAT_RSP_PARAM rsp;
	DAT_EP_PARAM ep;
	DAT_PZ_PARAM pz;
	DAT_LMR_PARAM lmr;
	DAT_RMR_PARAM rmr;
};

static void expect(DAT_RETURN ret, DAT_RETURN_TYPE due, const char *what)
{
	const char *name;

	dat_strerror(due, &name, NULL);
	if (DAT_GET_TYPE(ret) != due)
		tool_fail("%s: %s where %s was due", what, tool_strerror(ret), name);
}

#define EXPECT(due, function, ...) expect(function(__VA_ARGS__), due, #function)

static struct tool_link plain_link(struct fixture *f)
{
	return tool_link(&f->scope, &(struct tool_shape){ 0 });
}

static void open_and_close(struct fixture *f)
{
	struct tool_adapter second;

	tool_open(&second, f->adapter.name, NULL);
	tool_close(&second);
}

static void open_unknown_names(struct fixture *f)
{
	static const char *const names[] = { "1", "x", "no-such-ia", "0x0", "x1" };
	struct tool_adapter second;

	(void)f;
	for (size_t i = 0; i < TOOL_COUNT(names); i++)
		expect(tool_open_named(&second, names[i]), DAT_PROVIDER_NOT_FOUND, "dat_ia_open");
}

static void close_null(struct fixture *f)
{
	(void)f;
	EXPECT(DAT_INVALID_HANDLE, dat_ia_close, DAT_HANDLE_NULL, DAT_CLOSE_ABRUPT_FLAG);
}

static void close_in_use(struct fixture *f)
{
	struct tool_adapter second;
	DAT_EVD_HANDLE evd;
	DAT_PZ_HANDLE pz;
	DAT_EP_HANDLE ep;

	tool_open(&second, f->adapter.name, NULL);
	TOOL_CALL(dat_pz_create, second.ia, &pz);
	TOOL_CALL(dat_evd_create, second.ia, 8, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, &evd);
	TOOL_CALL(dat_ep_create, second.ia, pz, evd, evd, DAT_HANDLE_NULL, NULL, &ep);
	TOOL_CALL(dat_ia_close, second.ia, DAT_CLOSE_ABRUPT_FLAG);
}

static DAT_HANDLE make_lmr(struct fixture *f, DAT_PZ_HANDLE pz, void *memory, DAT_RETURN_TYPE due)
{
	DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;

	EXPECT(due, dat_lmr_create, f->adapter.ia, DAT_MEM_TYPE_VIRTUAL,
	       (DAT_REGION_DESCRIPTION){ .for_va = memory }, memory ? REGION_SIZE : 0, pz,
	       DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, NULL, NULL, NULL, NULL);
	return lmr;
}

static void *region(struct fixture *f)
{
	return tool_array(&f->scope, 1, REGION_SIZE);
}

static DAT_HANDLE make_service_point(struct fixture *f, DAT_HANDLE_TYPE type)
{
	DAT_EVD_HANDLE evd = tool_evd(&f->scope, 8, DAT_EVD_CR_FLAG);
	DAT_CONN_QUAL qualifier = f->command->qualifier;
	DAT_HANDLE point;

	if (type == DAT_HANDLE_TYPE_RSP)
		TOOL_CALL(dat_rsp_create, f->adapter.ia, qualifier, plain_link(f).ep, evd, &point);
	else
		TOOL_CALL(dat_psp_create_any, f->adapter.ia, &qualifier, evd, DAT_PSP_CONSUMER_FLAG,
			  &point);
	return point;
}

static DAT_HANDLE make_rmr(struct fixture *f)
{
	DAT_RMR_HANDLE rmr;
	DAT_RETURN ret = dat_rmr_create(f->scope.pz, &rmr);

	f->unsupported = DAT_GET_TYPE(ret) == DAT_MODEL_NOT_SUPPORTED ||
			 DAT_GET_TYPE(ret) == DAT_NOT_IMPLEMENTED;
	tool_check(ret, "dat_rmr_create");
	return rmr;
}

/* An object of the type that the check is about. It lasts as long as the fixture. */
static DAT_HANDLE subject(struct fixture *f)
{
	DAT_HANDLE_TYPE type = f->check->subject;
	DAT_HANDLE object;

	switch (type) {
	case DAT_HANDLE_TYPE_IA:
		return f->adapter.ia;
	case DAT_HANDLE_TYPE_PZ:
		return f->scope.pz;
	case DAT_HANDLE_TYPE_CNO:
		return tool_cno(&f->scope);
	case DAT_HANDLE_TYPE_EVD:
		return tool_evd(&f->scope, 8, DAT_EVD_DTO_FLAG);
	case DAT_HANDLE_TYPE_EP:
		return plain_link(f).ep;
	case DAT_HANDLE_TYPE_LMR:
		object = make_lmr(f, f->scope.pz, region(f), DAT_SUCCESS);
		break;
	case DAT_HANDLE_TYPE_RMR:
		object = make_rmr(f);
		break;
	default:
		object = make_service_point(f, type);
	}
	tool_own(&f->scope, type, object);
	return object;
}

/* Closing the fixture frees it. */
static void create_and_free(struct fixture *f)
{
	subject(f);
}

static void use_freed_zone(struct fixture *f)
{
	struct tool_evds evds = tool_evds(&f->scope, 8, 8, 8);
	DAT_PZ_HANDLE pz;
	DAT_EP_HANDLE ep;

	TOOL_CALL(dat_pz_create, f->adapter.ia, &pz);
	TOOL_CALL(dat_pz_free, pz);
	EXPECT(DAT_INVALID_HANDLE, dat_ep_create, f->adapter.ia, pz, evds.receive, evds.request,
	       evds.connect, NULL, &ep);
}

static void free_with_receive(struct fixture *f)
{
	struct tool_buffer buffer = tool_buffer(&f->scope, REGION_SIZE);

	tool_post_receive(plain_link(f).ep, tool_local(&buffer, 0, REGION_SIZE), 0);
}

static void free_zone_in_use(struct fixture *f)
{
	subject(f);
	EXPECT(DAT_INVALID_STATE, dat_pz_free, f->scope.pz);
}

static void register_twice(struct fixture *f)
{
	void *memory = region(f);

	for (int i = 0; i < 2; i++)
		TOOL_CALL(dat_lmr_free, make_lmr(f, f->scope.pz, memory, DAT_SUCCESS));
}

static void register_nothing(struct fixture *f)
{
	make_lmr(f, f->scope.pz, NULL, DAT_LENGTH_ERROR);
}

static void register_without_zone(struct fixture *f)
{
	make_lmr(f, DAT_HANDLE_NULL, region(f), DAT_INVALID_HANDLE);
}

static void free_null_region(struct fixture *f)
{
	(void)f;
	EXPECT(DAT_INVALID_HANDLE, dat_lmr_free, DAT_HANDLE_NULL);
}

static void wait_in_vain(struct fixture *f)
{
	DAT_EVD_HANDLE evd = tool_evd(&f->scope, 8, DAT_EVD_CR_FLAG);
	DAT_TIMEOUT timeout = f->check->subject;
	double start = tool_now();
	DAT_EVENT event;
	DAT_COUNT more;

	EXPECT(DAT_TIMEOUT_EXPIRED, dat_evd_wait, evd, timeout, 1, &event, &more);
	if (tool_now() - start < timeout)
		tool_fail("dat_evd_wait returned before its %u us were over", timeout);
}

static DAT_RETURN query(DAT_HANDLE_TYPE type, DAT_HANDLE object, void *out)
{
	switch (type) {
	case DAT_HANDLE_TYPE_IA:
		return dat_ia_query(object, NULL, DAT_IA_FIELD_ALL, out, 0, NULL);
	case DAT_HANDLE_TYPE_CNO:
		return dat_cno_query(object, DAT_CNO_FIELD_ALL, out);
	case DAT_HANDLE_TYPE_EVD:
		return dat_evd_query(object, DAT_EVD_FIELD_ALL, out);
	case DAT_HANDLE_TYPE_PSP:
		return dat_psp_query(object, DAT_PSP_FIELD_ALL, out);
	case DAT_HANDLE_TYPE_RSP:
		return dat_rsp_query(object, DAT_RSP_FIELD_ALL, out);
	case DAT_HANDLE_TYPE_EP:
		return dat_ep_query(object, DAT_EP_FIELD_ALL, out);
	case DAT_HANDLE_TYPE_PZ:
		return dat_pz_query(object, DAT_PZ_FIELD_ALL, out);
	case DAT_HANDLE_TYPE_LMR:
		return dat_lmr_query(object, DAT_LMR_FIELD_ALL, out);
	default:
		return dat_rmr_query(object, DAT_RMR_FIELD_ALL, out);
	}
}

static void query_object(struct fixture *f)
{
	union parameters out = { .ia = { .adapter_name = "" } };

	tool_check(query(f->check->subject, subject(f), &out), "the query");
	/* The parameters of every object start with its IA. */
	if (f->check->subject == DAT_HANDLE_TYPE_IA ? !out.ia.ia_address_ptr
						    : out.pz.ia_handle != f->adapter.ia)
		tool_fail("the query does not identify the IA");
}

static void query_request(struct fixture *f)
{
	static const char data[] = "query me";
	DAT_EVD_HANDLE evd = tool_evd(&f->scope, 8, DAT_EVD_CR_FLAG);
	struct tool_link link = plain_link(f);
	struct tool_dest dest = tool_listen_any(&f->scope, evd);
	DAT_CR_PARAM param;

	dest.data = data;
	dest.size = sizeof(data);
	tool_start_connect(&link, &dest);

	DAT_CR_HANDLE request = tool_request(&link.waiter, evd, &param);
	bool intact = param.private_data_size >= dest.size &&
		      !memcmp(param.private_data, data, sizeof(data));
	TOOL_CALL(dat_cr_reject, request, 0, NULL);
	tool_expect(&link.waiter, link.evds.connect, DAT_CONNECTION_EVENT_PEER_REJECTED,
		    "the rejection");
	if (!intact)
		tool_fail("dat_cr_query reports the wrong private data");
}

static void query_into_null(struct fixture *f)
{
	expect(query(f->check->subject, subject(f), NULL), DAT_INVALID_PARAMETER, "the query");
}

static void query_wrong_type(struct fixture *f)
{
	DAT_HANDLE_TYPE type = f->check->subject;
	bool takes_no_evd = type == DAT_HANDLE_TYPE_IA || type == DAT_HANDLE_TYPE_PSP;
	union parameters out;

	expect(query(type, takes_no_evd ? f->adapter.async_evd : f->adapter.ia, &out),
	       DAT_INVALID_HANDLE, "the query");
}

/* Cases are numbered by their order within their feature. */
static const struct check checks[] = {
	{ "hwconn", "An IA opens and closes", open_and_close, 0 },
	{ "hwconn", "Unknown names do not open", open_unknown_names, 0 },
	{ "hwconn", "Closing a null IA is refused", close_null, 0 },
	{ "hwconn", "An abrupt close takes live objects with it", close_in_use, 0 },
	{ "endpoint", "An EP is created and freed", create_and_free, DAT_HANDLE_TYPE_EP },
	{ "endpoint", "An EP in a freed PZ is refused", use_freed_zone, 0 },
	{ "endpoint", "An EP is freed with a receive posted", free_with_receive, 0 },
	{ "pz", "A PZ is created and freed", create_and_free, DAT_HANDLE_TYPE_PZ },
	{ "pz", "A PZ with an EP is not freed", free_zone_in_use, DAT_HANDLE_TYPE_EP },
	{ "pz", "A PZ with an LMR is not freed", free_zone_in_use, DAT_HANDLE_TYPE_LMR },
	{ "mem", "An LMR is created and freed", create_and_free, DAT_HANDLE_TYPE_LMR },
	{ "mem", "Memory can be registered again", register_twice, 0 },
	{ "mem", "An empty LMR is refused", register_nothing, 0 },
	{ "mem", "An LMR without a PZ is refused", register_without_zone, 0 },
	{ "mem", "Freeing a null LMR is refused", free_null_region, 0 },
	{ "connmgt", "A wait of 10 ms times out", wait_in_vain, 10000 },
	{ "connmgt", "A wait of 0 ms times out", wait_in_vain, 0 },
	{ "queryinfo", "An IA is queried", query_object, DAT_HANDLE_TYPE_IA },
	{ "queryinfo", "A CNO is queried", query_object, DAT_HANDLE_TYPE_CNO },
	{ "queryinfo", "An EVD is queried", query_object, DAT_HANDLE_TYPE_EVD },
	{ "queryinfo", "A PSP is queried", query_object, DAT_HANDLE_TYPE_PSP },
	{ "queryinfo", "An RSP is queried", query_object, DAT_HANDLE_TYPE_RSP },
	{ "queryinfo", "A CR is queried", query_request, 0 },
	{ "queryinfo", "An EP is queried", query_object, DAT_HANDLE_TYPE_EP },
	{ "queryinfo", "A PZ is queried", query_object, DAT_HANDLE_TYPE_PZ },
	{ "queryinfo", "An LMR is queried", query_object, DAT_HANDLE_TYPE_LMR },
	{ "queryinfo", "An RMR is queried", query_object, DAT_HANDLE_TYPE_RMR },
	{ "queryinfo", "An IA query needs a result", query_into_null, DAT_HANDLE_TYPE_IA },
	{ "queryinfo", "An EVD is no IA", query_wrong_type, DAT_HANDLE_TYPE_IA },
	{ "queryinfo", "A CNO query needs a result", query_into_null, DAT_HANDLE_TYPE_CNO },
	{ "queryinfo", "An IA is no CNO", query_wrong_type, DAT_HANDLE_TYPE_CNO },
	{ "queryinfo", "An EVD query needs a result", query_into_null, DAT_HANDLE_TYPE_EVD },
	{ "queryinfo", "An IA is no EVD", query_wrong_type, DAT_HANDLE_TYPE_EVD },
	{ "queryinfo", "A PSP query needs a result", query_into_null, DAT_HANDLE_TYPE_PSP },
	{ "queryinfo", "An EVD is no PSP", query_wrong_type, DAT_HANDLE_TYPE_PSP },
};

static void run_check(void *argument)
{
	struct fixture *f = argument;

	tool_open(&f->adapter, f->command->ia_name, NULL);
	printf("IA: %s\n", f->adapter.name);
	tool_scope_open(&f->scope, &f->adapter);
	f->check->run(f);
	tool_shut_down(&f->scope);
}

static bool run_case(const struct command *command, const struct check *check, int number)
{
	struct fixture f = { .command = command, .check = check };
	struct tool_failure failure;

	printf("\nFunction feature: %s  case: %d\n", check->feature, number);
	printf("Description: %s\n", check->description);

	bool passed = tool_try(run_check, &f, &failure);
	if (!passed && f.scope.adapter) {
		tool_scope_close(&f.scope);
		dat_ia_close(f.adapter.ia, DAT_CLOSE_ABRUPT_FLAG);
	}
	if (!passed && !f.unsupported)
		printf("Test Error: %s\n", failure.text);
	printf("Result: %s\n", passed ? "PASS" : f.unsupported ? "UNSUPP" : "FAIL");
	return passed || f.unsupported;
}

/* Returns a mask of the cases that the command line selects. */
static unsigned chosen_cases(char **operands, int count)
{
	unsigned chosen = 0;

	for (; *operands; operands++) {
		if (strncasecmp(*operands, "case", 4) != 0)
			tool_refuse("'%s' is not of the form caseN", *operands);
		chosen |= 1U << tool_number("case", *operands + 4, 0, count - 1);
	}
	return chosen ? chosen : ~0U;
}

bool run_functional(const struct command *command)
{
	const struct check *first = NULL;
	bool passed = true;
	int count = 0;

	if (!command->feature)
		tool_refuse("-T F needs -f FEATURE");
	for (size_t i = 0; i < TOOL_COUNT(checks); i++)
		if (!strcasecmp(checks[i].feature, command->feature) && !count++)
			first = &checks[i];
	if (!first)
		tool_refuse("-f names no feature: '%s'", command->feature);

	unsigned chosen = chosen_cases(command->operands, count);
	for (int i = 0; i < count; i++)
		if (chosen & 1U << i)
			passed &= run_case(command, first + i, i);
	return passed;
}
