#include "lib/aws/role_msg.h"

#include <stdio.h>

#include "lib/msg/channel.h"

void role_request_fields(struct wire *w, void *message)
{
	struct role_request *m = message;

	WIRE_TEXT(w, m->role);
	WIRE_TEXT(w, m->sandbox);
	WIRE_TEXT(w, m->tenant);
	wire_span(w, &m->keys, SECRET_VALUE_MAX);
	WIRE_TEXT(w, m->sts);
	WIRE_TEXT(w, m->region);
	WIRE_TEXT(w, m->metadata);
	wire_span(w, &m->ca, EGRESS_CA_MAX);
}

void role_answer_fields(struct wire *w, void *message)
{
	struct role_answer *m = message;

	WIRE_TEXT(w, m->problem);
	aws_keys_fields(w, &m->keys);
	wire_count(w, &m->life_s, ROLE_LIFE_S);
}

void role_refuse(int channel, const char *problem)
{
	struct role_answer answer = { .life_s = 0 };

	snprintf(answer.problem, sizeof(answer.problem), "%s", problem);
	channel_send(channel, role_answer_fields, &answer, NULL);
}
