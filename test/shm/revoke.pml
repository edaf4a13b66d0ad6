/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Revoking a key against a peer's direct accesses: access.c and revoke.c. The peer may be stopped
 * anywhere outside the kernel, for longer than the owner will wait; a copy that has begun ends
 * within the wait. The owner looks only at a link that it polls, and may stop polling at any time.
 */
bool valid = true, freed, copying, polled, doorbell;
byte access, extent;

active proctype peer()
{
	byte serial;

	do
	:: serial < 3 && valid ->
		serial++;
#ifndef LATE_EXTENT
		extent = 1;
#endif
		access = serial;
#ifndef NO_DOORBELL
		if
		:: !polled -> doorbell = true
		:: else
		fi;
#endif
		if
#ifndef NO_SECOND_CHECK
		:: !valid
#endif
		:: else ->
#ifdef LATE_EXTENT
			extent = 1;
#endif
			copying = extent;
			assert(!(copying && freed));
			copying = false
		fi;
		access = 0
	:: else -> break
	od
}

inline answer_doorbell()
{
	if
	:: atomic { doorbell -> doorbell = false }; polled = true
	:: else
	fi
}

active proctype owner()
{
	byte seen;

	do
	:: answer_doorbell()
	:: polled ->
		polled = false;
#ifndef NO_LAST_LOOK
		if
		:: access -> polled = true
		:: else
		fi
#endif
	:: break
	od;

	valid = false;
	answer_doorbell();
	if
	:: polled -> seen = access
	:: else
	fi;
	if
	:: !seen || access != seen
	:: seen ->
#ifndef NO_CANCEL
		extent = 0;
#endif
		!copying
	fi;
	freed = true
}
