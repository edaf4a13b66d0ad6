/* SPDX-License-Identifier: BSD-2-Clause */
/* A network that a test has to itself. */
#include "suite.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

static void write_file(const char *path, const char *text)
{
	int file = open(path, O_WRONLY | O_CLOEXEC);

	EQUAL(write(file, text, strlen(text)), strlen(text));
	close(file);
}

void enter_own_network(void)
{
	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	char user[32];
	char group[32];

	if (!uses_loopback())
		skip("the adapter's traffic is not on loopback");
	snprintf(user, sizeof(user), "%u %u 1", getuid(), getuid());
	snprintf(group, sizeof(group), "%u %u 1", getgid(), getgid());
	if (unshare(CLONE_NEWNET)) {
		if (unshare(CLONE_NEWUSER | CLONE_NEWNET))
			skip("this user may not make a network namespace");
		write_file("/proc/self/uid_map", user);
		write_file("/proc/self/setgroups", "deny");
		write_file("/proc/self/gid_map", group);
	}

	int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	EQUAL(ioctl(control, SIOCSIFFLAGS, &loopback), 0);
	close(control);
}

size_t bytes_received_on(const char *interface)
{
	FILE *file = fopen("/proc/thread-self/net/dev", "re");
	char line[512];
	char label[IFNAMSIZ + 2];
	size_t bytes = 0;

	REQUIRE(file);
	snprintf(label, sizeof(label), " %s:", interface);
	while (fgets(line, sizeof(line), file))
		if (strstr(line, label))
			bytes = strtoull(strchr(line, ':') + 1, NULL, 10);
	fclose(file);
	return bytes;
}
