/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Who counts as the same user. A user id means something only within one user namespace: two users
 * can both be root in containers of their own, and one user can have two ids.
 */
#ifndef DAPL_USER_H
#define DAPL_USER_H

#include "base/util.h"

#include <sys/types.h>

/* Our effective user id as it is known outside our user namespace. Listeners are named by it. */
uid_t dapl_user_outer_id(void);

/*
 * Whether the process at the other end of a Unix socket is our own user's. Anyone can bind or reach
 * an abstract name, so both ends ask this. `*pid` is 0 if that process has no id in our namespace.
 */
bool dapl_user_owns_peer(int socket, pid_t *pid);

#endif
