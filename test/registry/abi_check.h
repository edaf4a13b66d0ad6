/* SPDX-License-Identifier: BSD-2-Clause */
/* How the programs that abi.awk writes count their checks. */
#ifndef TEST_REGISTRY_ABI_CHECK_H
#define TEST_REGISTRY_ABI_CHECK_H

#include <stddef.h>
#include <stdio.h>
#include <string.h>

#define TEXT(...) #__VA_ARGS__
#define EXPANSION(name) TEXT(name)
#define CHECK(...) check((__VA_ARGS__), #__VA_ARGS__)

static int checked, failed;

static void check(int passed, const char *text)
{
	checked++;
	failed += !passed;
	if (!passed)
		printf("false: %s\n", text);
}

static int verdict(void)
{
	printf("%d checks at run time, %d failed\n", checked, failed);
	return failed > 0;
}

#endif
