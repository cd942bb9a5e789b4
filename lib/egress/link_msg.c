#include "lib/egress/link_msg.h"

void link_question_fields(struct wire *w, void *message)
{
	struct link_question *q = message;

	wire_count(w, &q->kind, QUESTION_KINDS - 1);
	WIRE_TEXT(w, q->name);
	ip_fields(w, &q->address);
	wire_u16(w, &q->port);
	ruling_fields(w, &q->ruling);
	wire_count(w, &q->labels, LABELS_ALL);
	wire_bool(w, &q->heeds_labels);
	WIRE_TEXT(w, q->method);
	wire_span(w, &q->path, QUESTION_PATH_MAX);
	wire_bool(w, &q->cut);
	wire_strings(w, &q->secrets, QUESTION_SECRETS_MAX);
}

static void answer_fields(struct wire *w, struct link_answer *answer)
{
	wire_count(w, &answer->verdict, VERDICTS - 1);
	wire_bool(w, &answer->approved);
	wire_bool(w, &answer->with_both);
	WIRE_TEXT(w, answer->why);
}

void link_msg_fields(struct wire *w, void *message)
{
	struct link_msg *m = message;

	wire_count(w, &m->type, LINK_MSG_TYPES - 1);
	if (m->type == LINK_REFUSED) {
		WIRE_TEXT(w, m->refused.host);
		wire_u16(w, &m->refused.port);
		WIRE_TEXT(w, m->refused.why);
	} else if (m->type == LINK_CALLED) {
		wire_bool(w, &m->called.denied);
		WIRE_TEXT(w, m->called.why);
	} else if (m->type == LINK_ASSUME || m->type == LINK_KEYS) {
		WIRE_TEXT(w, m->placeholder);
	} else if (m->type == LINK_QUESTION) {
		wire_u64(w, &m->id);
		link_question_fields(w, &m->question);
	} else if (m->type == LINK_WITHDRAW) {
		wire_u64(w, &m->id);
	} else if (m->type == LINK_ANSWER) {
		wire_u64(w, &m->id);
		answer_fields(w, &m->answer);
	}
}
