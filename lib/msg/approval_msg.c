#include "lib/msg/approval_msg.h"

#include "lib/text/ascii.h"

const char *approval_state_name(enum approval_state state)
{
	static const char *const names[APPROVAL_STATES] = {
		[APPROVAL_PENDING] = "pending", [APPROVAL_APPROVED] = "approved",
		[APPROVAL_DENIED] = "denied",	[APPROVAL_USED] = "used",
		[APPROVAL_EXPIRED] = "expired", [APPROVAL_WITHDRAWN] = "withdrawn",
	};

	return names[state];
}

bool approval_id_is_sound(const char *id)
{
	size_t len = strspn(id, ALPHANUMERIC);

	return len > 0 && len < APPROVAL_ID_SIZE && !id[len];
}

static void party_fields(struct wire *w, struct party *party)
{
	WIRE_TEXT(w, party->tenant);
	WIRE_TEXT(w, party->name);
}

void approval_fields(struct wire *w, void *message)
{
	struct approval *a = message;

	WIRE_TEXT(w, a->id);
	wire_count(w, &a->state, APPROVAL_STATES - 1);
	WIRE_TEXT(w, a->tenant);
	WIRE_TEXT(w, a->sandbox);
	WIRE_TEXT(w, a->task);
	WIRE_TEXT(w, a->rule);
	wire_count(w, &a->labels, LABELS_ALL);
	party_fields(w, &a->asker);
	party_fields(w, &a->maker);
	WIRE_TEXT(w, a->key);
	WIRE_TEXT(w, a->guest);
	wire_bounded(w, &a->asked_ms, INT64_MAX / 2);
	wire_bounded(w, &a->timeout_ms, APPROVAL_TIMEOUT_MAX_MS);
	party_fields(w, &a->answerer);
	WIRE_TEXT(w, a->comment);
	WIRE_TEXT(w, a->digest);
	deed_fields(w, &a->deed);
	wire_span(w, &a->context, APPROVAL_CONTEXT_MAX);
}

void approval_request_fields(struct wire *w, void *message)
{
	struct approval_request *q = message;

	wire_count(w, &q->action, APPROVAL_ACTIONS - 1);
	WIRE_TEXT(w, q->tenant);
	wire_bool(w, &q->all);
	wire_u64(w, &q->after_ms);
	WIRE_TEXT(w, q->id);
	WIRE_TEXT(w, q->comment);
}

void approval_page_fields(struct wire *w, void *message)
{
	struct approval_page *page = message;

	wire_span(w, &page->approvals, APPROVAL_PAGE_BYTES);
	wire_bool(w, &page->more);
}
