/* SPDX-License-Identifier: BSD-2-Clause */
#include "handles.h"

/*
 * A slot's state is 0 while it is free, FILLING while an open sets it up, and then its IA's number.
 * CLOSING is added to the number during a close.
 */
enum {
	FILLING = DATR_NUMBERS,
	CLOSING = DATR_NUMBERS * 2,
};

struct slot {
	atomic_uint state;
	_Atomic(DAT_IA_HANDLE) ia;
	_Atomic(const DAT_PROVIDER *) plain_table;
	struct datr_provider *provider;
};

static struct slot slots[DATR_MAX_OPEN];

/* Numbers are issued in rotation, so a stale one stays invalid for the next 65,000 opens or so. */
static atomic_uint_least64_t issued;

atomic_uint datr_plain_ias;

static struct slot *slot_of(uintptr_t number)
{
	return &slots[number % DATR_MAX_OPEN];
}

static size_t slots_touched(void)
{
	uint64_t last = issued;

	return DAPL_MIN(last + 1, DATR_MAX_OPEN);
}

static bool is_number(uintptr_t value)
{
	return value && value < DATR_NUMBERS;
}

DAT_IA_HANDLE datr_ia(DAT_IA_HANDLE handle)
{
	uintptr_t number = (uintptr_t)handle;
	struct slot *slot = slot_of(number);

	if (!is_number(number) || (slot->state & ~CLOSING) != number)
		return NULL;
	return slot->ia;
}

DAT_IA_HANDLE datr_handle_new(DAT_IA_HANDLE ia, struct datr_provider *provider, bool extended)
{
	/* The number 0 is never issued, so one pass over the slots may miss a free one. */
	for (int tries = 0; tries < 2 * DATR_MAX_OPEN; tries++) {
		unsigned number = ++issued % DATR_NUMBERS;
		struct slot *slot = slot_of(number);
		unsigned vacant = 0;

		if (!number || !atomic_compare_exchange_strong(&slot->state, &vacant, FILLING))
			continue;
		slot->ia = ia;
		slot->provider = provider;
		if (!extended) {
			slot->plain_table = DAT_HANDLE_TO_PROVIDER(ia);
			datr_plain_ias++;
		}
		slot->state = number;
		return dapl_pointer(number);
	}
	return NULL;
}

struct datr_provider *datr_handle_begin_close(DAT_IA_HANDLE handle)
{
	unsigned number = (uintptr_t)handle;
	struct slot *slot = slot_of(number);

	if (!is_number((uintptr_t)handle) ||
	    !atomic_compare_exchange_strong(&slot->state, &number, number | CLOSING))
		return NULL;
	return slot->provider;
}

void datr_handle_end_close(DAT_IA_HANDLE handle, bool closed)
{
	struct slot *slot = slot_of((uintptr_t)handle);

	if (!closed) {
		slot->state = (uintptr_t)handle;
		return;
	}
	if (atomic_exchange(&slot->plain_table, NULL))
		datr_plain_ias--;
	slot->ia = NULL;
	slot->state = 0;
}

bool datr_table_is_plain(const DAT_PROVIDER *table)
{
	for (size_t i = 0, end = slots_touched(); i < end; i++)
		if (slots[i].plain_table == table)
			return true;
	return false;
}

/*
 * A new IA may have the same address as one whose close has not yet returned. An IA that is not
 * closing is therefore preferred.
 */
static DAT_IA_HANDLE number_of(DAT_IA_HANDLE ia)
{
	unsigned closing = 0;

	for (size_t i = 0, end = slots_touched(); i < end; i++) {
		unsigned state = slots[i].state;

		if (!state || state == FILLING || slots[i].ia != ia)
			continue;
		if (!(state & CLOSING))
			return dapl_pointer(state);
		closing = state & ~CLOSING;
	}
	return dapl_pointer(closing);
}

DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE *translated)
{
	DAT_IA_HANDLE found = datr_object(handle) ? number_of(handle) : datr_ia(handle);

	if (!found)
		return DAPL_BAD_HANDLE(IA);
	if (!translated)
		return DAPL_BAD_ARG(2);
	*translated = found;
	return DAT_SUCCESS;
}
