/* SPDX-License-Identifier: BSD-2-Clause */
/* deny-cma COMMAND...: runs a command where cross-memory attach fails, as it does in a container.
 */
#include "deny.h"

#include <stdio.h>

int main(int argc, char **argv)
{
	if (argc < 2) {
		fprintf(stderr, "usage: deny-cma COMMAND...\n");
		return 2;
	}
	if (!deny_cross_memory()) {
		perror("deny-cma: seccomp");
		return 1;
	}
	execvp(argv[1], argv + 1);
	perror(argv[1]);
	return 127;
}
