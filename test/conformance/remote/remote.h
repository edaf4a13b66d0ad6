/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The second process of a two-process test.
 *
 * A test stays one sequential function, but the adapter of side b is opened in a child process.
 * This program defines every dat_* function itself (calls.c). A call on one of the child's handles
 * is carried out there (process.c), and any other call goes straight to libdat2. The two adapters
 * thus have separate address spaces, descriptors and lives, as they do in a real job.
 *
 * The child's buffers are shared memory, so that the test can fill and check them. They have a
 * different address in each process: use address_in(), local_at() and remote_at() to name them.
 */
#ifndef TEST_CONFORMANCE_REMOTE_H
#define TEST_CONFORMANCE_REMOTE_H

#include "harness/fixture.h"
#include "harness/peer.h"

/* Forks the child, which must happen before an adapter is opened. Put the result in side->host. */
const struct host *remote_start(void);
/* Lets the child exit, if it still runs, and fails the test unless it exits cleanly. */
void remote_finish(void);

/* Each of these returns once the child is in its new state. */
void remote_stop(void);
void remote_resume(void);
void remote_kill(void);
/* The child calls exit(), with its adapter open. */
void remote_exit(void);
/* Waits for a child that was told to exit, and requires a status of 0. */
void remote_await_exit(void);
/* The process id of the child, or 0 once it has ended. */
pid_t remote_pid(void);
bool remote_is_stopped(void);

/*
 * Starts a function in the child, with a copy of `argument`, and does not wait for it. Handles in
 * the argument must have gone through unwrap_handle().
 */
void remote_spawn(DAT_RETURN (*function)(void *argument), const void *argument, size_t size);
/* The value that one of the child's handles has inside the child. */
DAT_HANDLE unwrap_handle(DAT_HANDLE handle);
bool is_remote(DAT_HANDLE handle);

/* The child's thread that is carrying out a call for the given thread of this process, or 0. */
pid_t remote_thread_of(pid_t thread);

#endif
