#include "lib/msg/broker_msg.h"

#include "lib/egress/grant.h"
#include "lib/msg/admin.h"
#include "lib/policy/labels.h"

void peer_fields(struct wire *w, struct peer *peer)
{
	WIRE_TEXT(w, peer->name);
	WIRE_TEXT(w, peer->tenant);
	WIRE_TEXT(w, peer->role);
	WIRE_TEXT(w, peer->serial);
	wire_u64(w, &peer->not_after_s);
	WIRE_TEXT(w, peer->issuer);
	WIRE_TEXT(w, peer->key);
	WIRE_TEXT(w, peer->guest);
	WIRE_TEXT(w, peer->task);
}

static void wants_fields(struct wire *w, struct broker_msg *m)
{
	wire_span(w, &m->wish, WISH_BYTES_MAX);
	wire_span(w, &m->policy, BODY_BYTES_MAX);
	wire_span(w, &m->deed, BODY_BYTES_MAX);
	wire_count(w, &m->labels, LABELS_ALL);
}

void broker_msg_fields(struct wire *w, void *message)
{
	struct broker_msg *m = message;

	wire_count(w, &m->type, BROKER_MSG_TYPES - 1);
	wire_u64(w, &m->id);
	switch (m->type) {
	case BROKER_ASK_NODE:
	case BROKER_GUEST:
	case BROKER_REVIEW:
		peer_fields(w, &m->peer);
		break;
	case BROKER_ASK_RUN:
		peer_fields(w, &m->peer);
		WIRE_TEXT(w, m->run.template);
		WIRE_TEXT(w, m->run.command);
		wire_bool(w, &m->hasty);
		volume_mounts_fields(w, &m->mounts);
		wants_fields(w, m);
		break;
	case BROKER_ASK_ADMIN:
		peer_fields(w, &m->peer);
		wire_count(w, &m->admin.action, ADMIN_ACTIONS - 1);
		WIRE_TEXT(w, m->admin.detail);
		break;
	case BROKER_ASK_USE:
		peer_fields(w, &m->peer);
		sandbox_use_fields(w, &m->use);
		wants_fields(w, m);
		break;
	case BROKER_ASK_CREATE:
		peer_fields(w, &m->peer);
		sandbox_order_fields(w, &m->order);
		wire_bool(w, &m->hasty);
		volume_mounts_fields(w, &m->mounts);
		wants_fields(w, m);
		break;
	case BROKER_ASK_KEEP:
		wire_u64(w, &m->create_id);
		break;
	case BROKER_ASK_LIST:
		peer_fields(w, &m->peer);
		sandbox_filter_fields(w, &m->filter);
		break;
	case BROKER_ASK_SECRET:
		peer_fields(w, &m->peer);
		secret_request_fields(w, &m->secret);
		break;
	case BROKER_ASK_STORAGE:
		peer_fields(w, &m->peer);
		storage_request_fields(w, &m->storage);
		wire_count(w, &m->labels, LABELS_ALL);
		break;
	case BROKER_ASK_TEMPLATE:
		peer_fields(w, &m->peer);
		template_request_fields(w, &m->library);
		break;
	case BROKER_ASK_POLICY:
	case BROKER_ASK_KEY:
	case BROKER_ASK_APPROVAL:
	case BROKER_ASK_PLAN:
	case BROKER_ASK_OUTPUT:
	case BROKER_ASK_AUDIT:
	case BROKER_ASK_REVIEW:
	case BROKER_ASK_FIGURES:
	case BROKER_OUTCOME:
		peer_fields(w, &m->peer);
		wire_span(w, &m->body, BODY_BYTES_MAX);
		break;
	case BROKER_TALLY:
	case BROKER_REPLY:
		wire_span(w, &m->body, BODY_BYTES_MAX);
		break;
	case BROKER_HELD:
		WIRE_TEXT(w, m->held.approval);
		wire_u64(w, &m->held.left_ms);
		break;
	case BROKER_ENDED:
		WIRE_TEXT(w, m->ended.sandbox);
		WIRE_TEXT(w, m->ended.why);
		break;
	case BROKER_BUILD:
		build_status_fields(w, &m->build);
		break;
	case BROKER_UPLOAD:
		upload_status_fields(w, &m->upload);
		break;
	case BROKER_SECRETS:
		wire_span(w, &m->page.records, SECRET_PAGE_BYTES);
		wire_bool(w, &m->page.more);
		break;
	case BROKER_PAGE:
	case BROKER_STORED:
	case BROKER_TEMPLATES:
		wire_span(w, &m->page.records, SANDBOX_PAGE_BYTES);
		wire_bool(w, &m->page.more);
		break;
	case BROKER_SANDBOX:
		sandbox_record_fields(w, &m->sandbox);
		volume_mounts_fields(w, &m->mounts);
		wire_bool(w, &m->resumed);
		wire_strings(w, &m->variables, VARIABLES_BYTES_MAX);
		wire_span(w, &m->view, VIEW_BYTES_MAX);
		wire_span(w, &m->terms, BODY_BYTES_MAX);
		wire_count(w, &m->labels, LABELS_ALL);
		break;
	case BROKER_NODE:
		node_status_fields(w, &m->node);
		WIRE_TEXT(w, m->warning);
		break;
	case BROKER_GRANT:
		WIRE_TEXT(w, m->grant.sandbox);
		WIRE_TEXT(w, m->grant.template);
		wire_count(w, &m->grant.start, SANDBOX_STARTS - 1);
		wire_count(w, &m->grant.bay, BAYS - 1);
		volume_mounts_fields(w, &m->mounts);
		wire_strings(w, &m->variables, VARIABLES_BYTES_MAX);
		wire_span(w, &m->terms, BODY_BYTES_MAX);
		break;
	case BROKER_REFUSAL:
		wire_count(w, &m->refusal.reason, REFUSAL_REASONS - 1);
		wire_u32(w, &m->refusal.retry_after_s);
		WIRE_TEXT(w, m->refusal.message);
		break;
	default:
		break;
	}
}
