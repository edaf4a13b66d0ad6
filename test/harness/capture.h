/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef TEST_HARNESS_CAPTURE_H
#define TEST_HARNESS_CAPTURE_H

/* From now on, what this process and its new children write to standard error is kept. */
void capture_stderr(void);
const char *captured_stderr(void);
int captured_count(const char *text);
int captured_lines(void);

#endif
