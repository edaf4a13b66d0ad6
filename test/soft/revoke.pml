/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Revoking a key against a peer's direct copies: shm/visit.c. Closing a connection is the same. The
 * visitor may be stopped anywhere outside the kernel, briefly or until the owner has returned. It
 * must not copy after that, and the owner must return.
 */
bool valid = true, freed, claim, length, paused;

inline may_stop()
{
	if
	:: skip
	:: paused = true; paused = false
	:: paused = true; freed; paused = false
	fi
}

active proctype visitor()
{
	byte visits;
	bool copying;

	do
	:: visits < 2 && valid ->
		visits++;
		may_stop();
		claim = true;
		may_stop();
#ifndef LATE_LENGTH
		length = true;
#endif
		may_stop();
		if
#ifndef NO_SECOND_CHECK
		:: !valid
#endif
		:: else ->
			may_stop();
#ifdef LATE_LENGTH
			length = true;
#endif
			copying = length; /* the kernel reads the iovec */
			assert(!(copying && freed))
		fi;
		may_stop();
		claim = false
	:: else -> break
	od
}

active proctype owner()
{
	valid = false;
	do
	:: !claim -> break
	:: claim ->
#ifndef NO_EMPTYING
		length = false;
#endif
		if
#ifdef NO_WAIT
		:: break
#elif !defined(NO_LOOK_AT_STATE)
		:: paused -> break
#endif
		:: !claim || length
		fi
	od;
	freed = true
}
