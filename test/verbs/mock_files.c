/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How rdma-core finds the mock: a sysfs tree, and replacements for the calls that it makes on
 * device files. It insists on character devices, so two that every host has stand in for them. It
 * sends its commands by write() when ioctl() is refused, as it is on those.
 */
#undef _FORTIFY_SOURCE
#include "verbs/mock.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/netlink.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

#define UVERBS_STAND_IN "/dev/full"
#define UVERBS_NUMBER makedev(1, 7)
#define RDMA_CM_STAND_IN "/dev/ptmx" /* which epoll accepts, and never finds readable */
#define RDMA_CM_NUMBER makedev(5, 2)

#define DEVICE "infiniband/" MOCK_DEVICE "/"
#define UVERBS "infiniband_verbs/uverbs0/"

struct mock mock;
static const char *root;

static __attribute__((format(printf, 2, 3))) void put(const char *name, const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;

	snprintf(path, sizeof(path), "%s/class/%s", root, name);
	for (char *slash = path + strlen(root); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}

	FILE *file = fopen(path, "we");

	if (!file)
		abort();
	va_start(args, format);
	vfprintf(file, format, args);
	va_end(args);
	fputc('\n', file);
	fclose(file);
}

void mock_set_pkey(unsigned index, uint16_t pkey)
{
	char name[64];

	snprintf(name, sizeof(name), DEVICE "ports/1/pkeys/%u", index);
	put(name, "0x%04x", pkey);
}

void mock_start(const struct mock_card *card, const char *directory)
{
	root = directory;
	mock.card = *card;
	mock.interface_pkey = 0xffff;
	setenv("SYSFS_PATH", root, 1);

	put("misc/rdma_cm/abi_version", "4");
	put("infiniband_verbs/abi_version", "6");
	put(UVERBS "abi_version", "%u", card->abi_version);
	put(UVERBS "dev", "%u:%u", major(UVERBS_NUMBER), minor(UVERBS_NUMBER));
	put(UVERBS "ibdev", MOCK_DEVICE);
	for (int i = 0; i < 2; i++)
		put(i ? UVERBS "device/modalias" : DEVICE "device/modalias",
		    "pci:v%08Xd%08Xsv00000000sd00000000bc02sc00i00", card->pci_vendor,
		    card->pci_device);
	put(DEVICE "node_type", "%s", card->node_type);
	put(DEVICE "node_guid", "0202:0202:0202:0202");
	put(DEVICE "ports/1/gids/0", "fe80:0000:0000:0000:0202:0202:0202:0202");
	put(DEVICE "ports/1/gid_attrs/types/0", card->ethernet ? "RoCE v2" : "IB/RoCE v1");
	for (unsigned i = 0; i < MOCK_PKEYS; i++)
		mock_set_pkey(i, i ? 0 : 0xffff);
}

static const char *redirect(const char *path)
{
	if (strcmp(path, "/dev/infiniband/uverbs0") == 0)
		return UVERBS_STAND_IN;
	return strcmp(path, "/dev/infiniband/rdma_cm") == 0 ? RDMA_CM_STAND_IN : path;
}

static dev_t device_number(int fd)
{
	struct stat status;

	return fd >= 0 && fstat(fd, &status) == 0 && S_ISCHR(status.st_mode) ? status.st_rdev : 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,*-reserved-identifier,cert-dcl*)
 */

int open(const char *path, int flags, ...)
{
	va_list args;

	va_start(args, flags);
	mode_t mode =
		flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(args, mode_t) : 0;
	va_end(args);
	return openat(AT_FDCWD, redirect(path), flags | O_NOCTTY, mode);
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));
int __open_2(const char *path, int flags);

int __open_2(const char *path, int flags)
{
	return open(path, flags, 0);
}

int __open64_2(const char *path, int flags) __attribute__((alias("__open_2")));

int stat(const char *path, struct stat *status)
{
	return fstatat(AT_FDCWD, redirect(path), status, 0);
}

int stat64(const char *path, struct stat64 *status)
{
	return fstatat64(AT_FDCWD, redirect(path), status, 0);
}

/* Libraries built for a glibc before 2.33 call these two instead. */
int __xstat(int version, const char *path, struct stat *status);
int __xstat64(int version, const char *path, struct stat64 *status);

int __xstat(int version, const char *path, struct stat *status)
{
	(void)version;
	return stat(path, status);
}

int __xstat64(int version, const char *path, struct stat64 *status)
{
	(void)version;
	return stat64(path, status);
}

/* With netlink rdma-core would list the host's own devices, and ignore the tree. */
int socket(int domain, int type, int protocol)
{
	if (domain != AF_NETLINK || protocol != NETLINK_RDMA)
		return NEXT(socket)(domain, type, protocol);
	errno = EPROTONOSUPPORT;
	return -1;
}

/* Doorbell pages become ordinary memory. */
void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	if (device_number(fd) == UVERBS_NUMBER)
		return NEXT(mmap)(address, size, protection | PROT_READ,
				  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return NEXT(mmap)(address, size, protection, flags, fd, offset);
}

void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
{
	return mmap(address, size, protection, flags, fd, offset);
}

ssize_t write(int fd, const void *bytes, size_t size)
{
	dev_t number = device_number(fd);

	if (number != UVERBS_NUMBER && number != RDMA_CM_NUMBER)
		return NEXT(write)(fd, bytes, size);

	int error = number == UVERBS_NUMBER ? mock_uverbs_command(fd, bytes)
					    : mock_rdma_cm_command(bytes);

	if (!error)
		return (ssize_t)size;
	errno = error;
	return -1;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name,*-reserved-identifier,cert-dcl*) */
