/* SPDX-License-Identifier: BSD-2-Clause */
/* The part of the fixture that needs DAT 2.0: named attributes and datagrams. */
#include "fixture.h"

DAT_PROVIDER_ATTR provider_attr(const struct side *side)
{
	DAT_PROVIDER_ATTR attr = { 0 };

	OK(dat_ia_query(side->ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, &attr));
	return attr;
}

const char *named_attr(const DAT_PROVIDER_ATTR *attr, const char *name)
{
	for (int i = 0; i < attr->num_provider_specific_attr; i++)
		if (!strcmp(attr->provider_specific_attr[i].name, name))
			return attr->provider_specific_attr[i].value;
	return NULL;
}

bool is_denied(const DAT_PROVIDER_ATTR *provider, const char *name)
{
	const char *value = named_attr(provider, name);

	return value && !strcmp(value, "FALSE");
}

bool is_verbs_provider(const DAT_PROVIDER_ATTR *provider)
{
	const char *name = named_attr(provider, "DAT_IB_PROVIDER_NAME");

	return !name || !strcmp(name, "CMA") || !strcmp(name, "SCM") || !strcmp(name, "UCM");
}

DAT_EP_ATTR datagram_attr(void)
{
	DAT_EP_ATTR attr = usual_attr();

	attr.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
	attr.max_message_size = 256;
	return attr;
}

DAT_IB_EXTENSION_EVENT_DATA extension_of(const DAT_EVENT *event)
{
	DAT_IB_EXTENSION_EVENT_DATA data;

	memcpy(&data, event->event_extension_data, sizeof(data));
	return data;
}

static void learn_peer_ah(struct side *side)
{
	DAT_EVENT event = expect_event(side->connect_evd, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);

	side->peer_ah = extension_of(&event).remote_ah;
}

void connect_datagram_pair(struct side *client, struct side *server)
{
	side_prepare(client, server, datagram_attr());
	side_prepare(server, client, datagram_attr());
	start_connect(client->ep, server);

	DAT_EVENT event = expect_event(server->cr_evd, DAT_IB_UD_CONNECTION_REQUEST_EVENT);
	OK(dat_cr_accept(ARRIVAL(event).cr_handle, server->ep, 0, NULL));
	learn_peer_ah(client);
	learn_peer_ah(server);
}
