/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Revoking a key against a peer's direct copies: visit() and shm_direct_evict() in direct.c. The
 * peer may be stopped anywhere outside the kernel, for longer than the owner will wait; a copy that
 * has begun ends within the wait.
 */
bool valid = true, freed, copying;
byte visitors, visit, extent;

active proctype visitor()
{
	byte serial;

	do
	:: serial < 3 && valid ->
		serial++;
#ifndef LATE_EXTENT
		extent = 1;
#endif
		visitors++;
		visit = serial;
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
		visit = 0;
		visitors--
	:: else -> break
	od
}

active proctype owner()
{
	byte seen;

	valid = false;
	if
	:: visitors -> seen = visit
	:: else
	fi;
	if
	:: !seen || visit != seen
	:: seen ->
#ifndef NO_EVICTION
		extent = 0;
#endif
		!copying
	fi;
	freed = true
}
