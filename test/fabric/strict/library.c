/* SPDX-License-Identifier: BSD-2-Clause */
/* The exported functions, and the demands that fi_getinfo() reports. */
#include "strict.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In the order of their bits. */
static const char *const mode_names[] = {
	"context", "unordered",   "no-wait",   "no-descriptor", "silent",
	"again",   "short-queue", "intrusive", "unreachable",   "layered",
};

unsigned strict_modes;

static struct {
	__typeof__(fi_version) *version;
	__typeof__(fi_strerror) *strerror;
	__typeof__(fi_getinfo) *getinfo;
	__typeof__(fi_freeinfo) *freeinfo;
	__typeof__(fi_fabric) *fabric;
} real;

/* A copy of the real provider's description, with our demands added. */
struct strict_info {
	struct fi_info info, *real;
	struct fi_tx_attr tx;
	struct fi_rx_attr rx;
	struct fi_fabric_attr fabric;
};

struct strict_fabric {
	struct fid_fabric fabric, *real;
};

void strict_violation(const char *function, const char *condition)
{
	fprintf(stderr, "strict libfabric: %s requires %s\n", function, condition);
	abort();
}

void *strict_allocate(size_t size)
{
	void *memory = calloc(1, size);

	ENFORCE(memory);
	return memory;
}

static unsigned mode_bit(const char *name, size_t length)
{
	for (size_t i = 0; i < sizeof(mode_names) / sizeof(*mode_names); i++)
		if (strlen(mode_names[i]) == length && !strncmp(name, mode_names[i], length))
			return 1U << i;
	strict_violation("STRICT_MODES", "known names");
}

__attribute__((constructor)) static void load(void)
{
	const char *path = getenv("STRICT_LIBFABRIC");
	const char *modes = getenv("STRICT_MODES");

	ENFORCE(path && modes);
	for (size_t length; *(modes += strspn(modes, ",")); modes += length) {
		length = strcspn(modes, ",");
		strict_modes |= mode_bit(modes, length);
	}

	void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);

	ENFORCE(handle);
	real.version = dlvsym(handle, "fi_version", "FABRIC_1.0");
	real.strerror = dlvsym(handle, "fi_strerror", "FABRIC_1.0");
	real.fabric = dlvsym(handle, "fi_fabric", "FABRIC_1.1");
	real.getinfo = dlvsym(handle, "fi_getinfo", "FABRIC_1.3");
	real.freeinfo = dlvsym(handle, "fi_freeinfo", "FABRIC_1.3");
}

uint32_t fi_version(void)
{
	return real.version();
}

const char *fi_strerror(int error)
{
	return real.strerror(error);
}

static uint64_t demanded_mode(void)
{
	return strict_modes & STRICT_CONTEXT ? FI_CONTEXT2 : 0;
}

static struct fi_info *add_demands(struct fi_info *given)
{
	struct strict_info *copy = strict_allocate(sizeof(*copy));

	*copy = (struct strict_info){ *given, given, *given->tx_attr, *given->rx_attr,
				      *given->fabric_attr };
	copy->info.next = NULL;
	copy->info.tx_attr = &copy->tx;
	copy->info.rx_attr = &copy->rx;
	copy->info.fabric_attr = &copy->fabric;

	copy->info.mode = copy->tx.mode = copy->rx.mode = demanded_mode();
	copy->tx.msg_order = copy->rx.msg_order = 0;
	if (strict_modes & STRICT_SILENT)
		copy->fabric.prov_name = "psm";
	if (strict_modes & STRICT_LAYERED)
		copy->fabric.prov_name = "psm2;ofi_rxd";
	return &copy->info;
}

struct fi_info *strict_real_info(struct fi_info *info)
{
	return container_of(info, struct strict_info, info)->real;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
	       const struct fi_info *hints, struct fi_info **info)
{
	struct fi_fabric_attr fabric = *hints->fabric_attr;
	struct fi_info plain = *hints, *given;

	/* What at least one of the real fabrics lacks. */
	ENFORCE(!hints->tx_attr->msg_order && !hints->rx_attr->msg_order);
	ENFORCE(hints->tx_attr->iov_limit <= 1 && hints->rx_attr->iov_limit <= 1);
	ENFORCE(hints->domain_attr->data_progress == FI_PROGRESS_MANUAL);
	if (demanded_mode() & ~hints->mode)
		return -FI_ENODATA;

	if (strict_modes & STRICT_LAYERED)
		fabric.prov_name = "udp;ofi_rxd";
	plain.fabric_attr = &fabric;

	int error = real.getinfo(version, node, service, flags, &plain, &given);

	if (!error)
		*info = add_demands(given);
	return error;
}

void fi_freeinfo(struct fi_info *info)
{
	real.freeinfo(strict_real_info(info));
	free(info);
}

static struct fid_fabric *real_fabric(struct fid_fabric *fabric)
{
	return container_of(fabric, struct strict_fabric, fabric)->real;
}

static int close_fabric(struct fid *fid)
{
	int error = fi_close(&real_fabric((struct fid_fabric *)fid)->fid);

	free(fid);
	return error;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		       void *context)
{
	(void)context;
	return strict_domain_open(real_fabric(fabric), info, domain);
}

static int try_wait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	ENFORCE(count == 1);
	return strict_cq_trywait(real_fabric(fabric), fids[0]);
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **out, void *context)
{
	static struct fi_ops fid_ops = { .size = sizeof(fid_ops), .close = close_fabric };
	static struct fi_ops_fabric ops = { .size = sizeof(ops),
					    .domain = open_domain,
					    .trywait = try_wait };
	struct fi_info *given = container_of(attr, struct strict_info, fabric)->real;
	struct fid_fabric *inner;
	int error = real.fabric(given->fabric_attr, &inner, context);

	if (error)
		return error;

	struct strict_fabric *fabric = strict_allocate(sizeof(*fabric));

	fabric->real = inner;
	fabric->fabric = (struct fid_fabric){ .fid.ops = &fid_ops, .ops = &ops };
	*out = &fabric->fabric;
	return 0;
}
