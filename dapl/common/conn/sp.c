/* SPDX-License-Identifier: BSD-2-Clause */
/* Service points: public, reserved and common. They differ only in how they are asked for. */
#include "common/conn/conn.h"

/* Qualifiers of our choosing map to ports below the kernel's ephemeral range. */
enum {
	ANY_FIRST = 10000,
	ANY_COUNT = 21000,
};

struct dapl_sp *dapl_sp_find(struct dapl_ia *ia, DAT_CONN_QUAL qualifier)
{
	static const DAT_HANDLE_TYPE kinds[] = { DAT_HANDLE_TYPE_PSP, DAT_HANDLE_TYPE_RSP,
						 DAT_HANDLE_TYPE_CSP };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		dapl_list_for_each(link, &ia->objects[kinds[i]]) {
			struct dapl_sp *sp = container_of(link, struct dapl_sp, obj.link);

			if (sp->qualifier == qualifier)
				return sp;
		}
	}
	return NULL;
}

static DAT_RETURN listen_on(struct dapl_sp *sp, DAT_CONN_QUAL qualifier)
{
	if (dapl_sp_find(sp->obj.ia, qualifier))
		return DAT_ERROR(DAT_CONN_QUAL_IN_USE, DAT_NO_SUBTYPE);
	sp->qualifier = qualifier;
	return dapl_cm.listen(sp);
}

static DAT_RETURN listen_on_any(struct dapl_sp *sp)
{
	struct dapl_port_range range = sp->obj.ia->settings.port_range;
	bool by_port = range.first && dapl_cm.qualifier_of_port;
	uint32_t first = by_port ? range.first : ANY_FIRST;
	uint32_t count = by_port ? range.last - range.first + 1U : ANY_COUNT;
	uint32_t start = dapl_random() % count;

	sp->any_qualifier = true;
	for (uint32_t i = 0; i < count; i++) {
		uint16_t number = (uint16_t)(first + (start + i) % count);
		DAT_RETURN ret =
			listen_on(sp, by_port ? dapl_cm.qualifier_of_port(number) : number);

		if (DAT_GET_TYPE(ret) != DAT_CONN_QUAL_IN_USE)
			return ret;
	}
	if (by_port)
		dapl_warn(sp->obj.ia, "every port in DAPL_PORT_RANGE=%u-%u is in use", range.first,
			  range.last);
	return DAT_ERROR(DAT_CONN_QUAL_UNAVAILABLE, DAT_NO_SUBTYPE);
}

struct sp_args {
	DAT_HANDLE_TYPE kind;
	DAT_CONN_QUAL qualifier;
	DAT_CONN_QUAL *chosen; /* if set, we pick the qualifier */
	DAT_EVD_HANDLE evd;
	DAT_PSP_FLAGS flags;
	DAT_EP_HANDLE ep;
	DAT_COMM comm;
	union dapl_address address;
};

static DAT_RETURN create_locked(struct dapl_ia *ia, const struct sp_args *args, DAT_HANDLE *out)
{
	struct dapl_evd *evd = dapl_object_of(ia, args->evd, DAT_HANDLE_TYPE_EVD);
	struct dapl_ep *ep = dapl_object_of(ia, args->ep, DAT_HANDLE_TYPE_EP);

	if (!evd || !(evd->flags & DAT_EVD_CR_FLAG))
		return DAPL_BAD_HANDLE(EVD_CR);
	if (args->ep && !ep)
		return DAPL_BAD_HANDLE(EP);
	if (ep && ep->state != DAPL_EP_UNCONNECTED)
		return dapl_ep_bad_state(ep);
	if (args->flags != DAT_PSP_CONSUMER_FLAG && args->flags != DAT_PSP_PROVIDER_FLAG)
		return DAPL_BAD_ARG(4);
	if (!out)
		return DAPL_BAD_ARG(5);

	struct dapl_sp *sp = dapl_object_new(ia, args->kind, sizeof(*sp));

	if (!sp)
		return DAPL_NO_MEMORY;
	sp->evd = evd;
	sp->ep = ep;
	sp->flags = args->flags;
	sp->comm = args->comm;
	sp->address = args->address;

	DAT_RETURN ret = args->chosen ? listen_on_any(sp) : listen_on(sp, args->qualifier);

	if (ret != DAT_SUCCESS) {
		dapl_object_free(&sp->obj);
		return ret;
	}
	dapl_evd_get(evd);
	if (ep)
		dapl_ep_set_state(ep, DAPL_EP_RESERVED);
	if (args->chosen) {
		*args->chosen = sp->qualifier;
		dapl_count(ia, DCNT_IA_PSP_CREATE_ANY);
	}
	dapl_count(ia, DCNT_IA_CM_LISTEN);
	*out = dapl_object_publish(&sp->obj);
	return DAT_SUCCESS;
}

static DAT_RETURN create(DAT_IA_HANDLE ia_handle, const struct sp_args *args, DAT_HANDLE *out)
{
	struct dapl_ia *ia = dapl_ia_from(ia_handle);

	if (!ia)
		return DAPL_BAD_HANDLE(IA);
	dapl_ia_lock(ia);
	DAT_RETURN ret = create_locked(ia, args, out);
	dapl_ia_unlock(ia);
	return ret;
}

DAT_RETURN dapl_psp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd,
			   DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *out)
{
	struct sp_args args = { DAT_HANDLE_TYPE_PSP, qualifier, .evd = evd, .flags = flags };

	return create(ia, &args, out);
}

DAT_RETURN dapl_psp_create_any(DAT_IA_HANDLE ia, DAT_CONN_QUAL *qualifier, DAT_EVD_HANDLE evd,
			       DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *out)
{
	struct sp_args args = { DAT_HANDLE_TYPE_PSP, .chosen = qualifier, .evd = evd,
				.flags = flags };

	if (dapl_ia_from(ia) && !qualifier)
		return DAPL_BAD_ARG(2);
	return create(ia, &args, out);
}

DAT_RETURN dapl_rsp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep,
			   DAT_EVD_HANDLE evd, DAT_RSP_HANDLE *out)
{
	struct sp_args args = { DAT_HANDLE_TYPE_RSP, qualifier, .evd = evd,
				.flags = ep ? DAT_PSP_CONSUMER_FLAG : DAT_PSP_PROVIDER_FLAG,
				.ep = ep };

	return create(ia, &args, out);
}

DAT_RETURN dapl_csp_create(DAT_IA_HANDLE ia, DAT_COMM *comm, DAT_IA_ADDRESS_PTR address,
			   DAT_EVD_HANDLE evd, DAT_CSP_HANDLE *out)
{
	struct sp_args args = { DAT_HANDLE_TYPE_CSP, .evd = evd };

	if (!dapl_ia_from(ia))
		return DAPL_BAD_HANDLE(IA);
	if (!comm)
		return DAPL_BAD_ARG(2);
	if (!address)
		return DAPL_BAD_ARG(3);
	if (comm->domain != AF_INET && comm->domain != AF_INET6)
		return DAT_ERROR(DAT_COMM_NOT_SUPPORTED, DAT_NO_SUBTYPE);
	if (!dapl_address_copy(&args.address, address))
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);

	args.comm = *comm;
	args.qualifier = dapl_address_port(&args.address);
	/* As with a socket, port 0 asks for any; dat_csp_query() tells which. */
	if (!args.qualifier)
		args.chosen = &args.qualifier;

	DAT_RETURN ret = create(ia, &args, out);

	if (ret == DAT_SUCCESS)
		dapl_address_set_port(&((struct dapl_sp *)*out)->address, (uint16_t)args.qualifier);
	return ret;
}

void dapl_sp_destroy(struct dapl_sp *sp)
{
	dapl_pending_drop_all(sp);
	dapl_cm.unlisten(sp);
	if (sp->ep && !sp->spent)
		dapl_ep_set_state(sp->ep, DAPL_EP_UNCONNECTED);
	dapl_evd_put(sp->evd);
	dapl_object_free(&sp->obj);
}

static DAT_RETURN free_sp(struct dapl_sp *sp, DAT_RETURN bad_handle)
{
	if (!sp)
		return bad_handle;

	struct dapl_ia *ia = sp->obj.ia;

	dapl_ia_lock(ia);
	dapl_sp_destroy(sp);
	dapl_ia_unlock(ia);
	return DAT_SUCCESS;
}

DAT_RETURN dapl_psp_free(DAT_PSP_HANDLE handle)
{
	return free_sp(dapl_object_from(handle, DAT_HANDLE_TYPE_PSP), DAPL_BAD_HANDLE(PSP));
}

DAT_RETURN dapl_rsp_free(DAT_RSP_HANDLE handle)
{
	return free_sp(dapl_object_from(handle, DAT_HANDLE_TYPE_RSP), DAPL_BAD_HANDLE(RSP));
}

DAT_RETURN dapl_csp_free(DAT_CSP_HANDLE handle)
{
	return free_sp(dapl_object_from(handle, DAT_HANDLE_TYPE_CSP), DAPL_BAD_HANDLE(CSP));
}

DAT_RETURN dapl_psp_query(DAT_PSP_HANDLE handle, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM *param)
{
	struct dapl_sp *sp = dapl_object_from(handle, DAT_HANDLE_TYPE_PSP);

	if (!sp)
		return DAPL_BAD_HANDLE(PSP);
	if (!param || mask & ~DAT_PSP_FIELD_ALL)
		return dapl_unusable_query(mask, DAT_PSP_FIELD_ALL);
	*param = (DAT_PSP_PARAM){ dapl_ia_handle(sp->obj.ia), sp->qualifier, sp->evd, sp->flags };
	return DAT_SUCCESS;
}

DAT_RETURN dapl_rsp_query(DAT_RSP_HANDLE handle, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM *param)
{
	struct dapl_sp *sp = dapl_object_from(handle, DAT_HANDLE_TYPE_RSP);

	if (!sp)
		return DAPL_BAD_HANDLE(RSP);
	if (!param || mask & ~DAT_RSP_FIELD_ALL)
		return dapl_unusable_query(mask, DAT_RSP_FIELD_ALL);
	*param = (DAT_RSP_PARAM){ dapl_ia_handle(sp->obj.ia), sp->qualifier, sp->evd, sp->ep };
	return DAT_SUCCESS;
}

DAT_RETURN dapl_csp_query(DAT_CSP_HANDLE handle, DAT_CSP_PARAM_MASK mask, DAT_CSP_PARAM *param)
{
	struct dapl_sp *sp = dapl_object_from(handle, DAT_HANDLE_TYPE_CSP);

	if (!sp)
		return DAPL_BAD_HANDLE(CSP);
	if (!param || mask & ~DAT_CSP_FIELD_ALL)
		return dapl_unusable_query(mask, DAT_CSP_FIELD_ALL);
	*param = (DAT_CSP_PARAM){ dapl_ia_handle(sp->obj.ia), &sp->comm, &sp->address.sa, sp->evd };
	return DAT_SUCCESS;
}
