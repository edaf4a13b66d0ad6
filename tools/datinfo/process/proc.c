/* SPDX-License-Identifier: BSD-2-Clause */
/* What /proc says of another process. It may end at any moment, and then reads as absent. */
#include "process.h"

#include "base/status.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	LISTENING = 1 << 16,  /* in the Flags column of /proc/net/unix */
	FIELDS_TO_UTIME = 12, /* in /proc/PID/stat, from the end of the name */
};

/* The batch system's come last: under mpirun, they number its daemons and not the ranks. */
static const char *const rank_variables[] = {
	"OMPI_COMM_WORLD_RANK",
	"MV2_COMM_WORLD_RANK",
	"MPIRUN_RANK",
	"PMI_RANK",
	"PMIX_RANK",
	"PMI_ID",
	"MPI_RANKID",
	"PALS_RANKID",
	"SLURM_PROCID",
};

const char *proc_path(pid_t pid, const char *name)
{
	static char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return path;
}

struct identity identity_of(pid_t pid)
{
	struct identity identity = { .inner_pid = pid };
	FILE *file = fopen(proc_path(pid, "status"), "re");
	char line[WORD_SIZE], user[16];

	while (file && fgets(line, sizeof(line), file)) {
		sscanf(line, "Name: %31[^\n]", identity.program);
		sscanf(line, "State: %c", &identity.state);
		if (sscanf(line, "Uid: %*s %15s", user) == 1)
			identity.user = (uid_t)strtoul(user, NULL, 10);
		if (strncmp(line, "NSpid:\t", strlen("NSpid:\t")) == 0)
			identity.inner_pid = (pid_t)strtol(strrchr(line, '\t'), NULL, 10);
	}
	if (file)
		fclose(file);
	return identity;
}

bool is_stopped(const struct identity *identity)
{
	return identity->state == 'T' || identity->state == 't';
}

long cpu_ms_of(pid_t pid)
{
	FILE *file = fopen(proc_path(pid, "stat"), "re");
	char text[1024] = "";

	if (file) {
		text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
		fclose(file);
	}

	char *at = strrchr(text, ')');

	for (int i = 0; at && i < FIELDS_TO_UTIME; i++)
		at = strchr(at + 1, ' ');
	if (!at)
		return 0;

	long user = strtol(at, &at, 10);

	return (user + strtol(at, NULL, 10)) * 1000 / sysconf(_SC_CLK_TCK);
}

long rank_of(pid_t pid)
{
	FILE *file = fopen(proc_path(pid, "environ"), "re");
	size_t best = TOOL_COUNT(rank_variables), size = 0;
	char *variable = NULL;
	long rank = -1;

	while (file && getdelim(&variable, &size, '\0', file) > 0) {
		char *value = variable, *end;
		const char *name = strsep(&value, "=");

		for (size_t i = 0; value && i < best; i++) {
			if (strcmp(name, rank_variables[i]) != 0)
				continue;

			long number = strtol(value, &end, 10);

			if (end != value && !*end && number >= 0 && number <= INT32_MAX) {
				rank = number;
				best = i;
			}
		}
	}
	free(variable);
	if (file)
		fclose(file);
	return rank;
}

ino_t namespace_of(pid_t pid, const char *kind)
{
	struct stat status = { .st_ino = 0 };

	if (stat(proc_path(pid, kind), &status))
		stat(proc_path(getpid(), kind), &status);
	return status.st_ino;
}

bool enter_network_of(pid_t pid)
{
	if (namespace_of(pid, "ns/net") == namespace_of(getpid(), "ns/net"))
		return true;

	int fd = open(proc_path(pid, "ns/net"), O_RDONLY | O_CLOEXEC);
	bool entered = fd >= 0 && setns(fd, CLONE_NEWNET) == 0;

	if (fd >= 0)
		close(fd);
	return entered;
}

bool holds_socket(pid_t pid, const char *inode)
{
	DIR *descriptors = opendir(proc_path(pid, "fd"));
	char wanted[64], target[64];
	int length = snprintf(wanted, sizeof(wanted), "socket:[%s]", inode);
	bool held = false;

	for (struct dirent *entry; descriptors && !held && (entry = readdir(descriptors));)
		held = readlinkat(dirfd(descriptors), entry->d_name, target, sizeof(target)) ==
			       length &&
		       memcmp(target, wanted, length) == 0;
	if (descriptors)
		closedir(descriptors);
	return held;
}

void each_status_socket(pid_t pid, status_socket_fn *visit, void *context)
{
	FILE *sockets = fopen(proc_path(pid, "net/unix"), "re");
	char line[512], flags[16], inode[24], name[100];

	while (sockets && fgets(line, sizeof(line), sockets))
		if (strstr(line, " @" DAPL_STATUS_PREFIX) &&
		    sscanf(line, "%*s %*s %*s %15s %*s %*s %23s @%99s", flags, inode, name) == 3 &&
		    strtoul(flags, NULL, 16) & LISTENING &&
		    strncmp(name, DAPL_STATUS_PREFIX, strlen(DAPL_STATUS_PREFIX)) == 0)
			visit(context, name, inode);
	if (sockets)
		fclose(sockets);
}
