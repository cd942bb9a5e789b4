#include "lib/msg/core_msg.h"

#include "lib/msg/admin.h"

static bool is_component(const char *name)
{
	return name[0] && name[0] != '.' && !strchr(name, '/');
}

void enlistment_fields(struct wire *w, void *message)
{
	struct enlistment *e = message;

	wire_count(w, &e->index, TABLE_MAX - 1);
	wire_u64(w, &e->token);
	wire_u64(w, &e->party);
	wire_count(w, &e->warm, SLOTS_MAX);
	WIRE_TEXT(w, e->item);
	WIRE_TEXT(w, e->source);
	WIRE_TEXT(w, e->root_id);
	wire_check(w, w->error || (e->index >= TEMPLATES_MAX && e->token != 0 &&
				   is_component(e->item[0] ? e->item : e->source)));
	sandbox_spec_fields(w, &e->spec);
	wire_bool(w, &e->isolated);
	wire_bool(w, &e->boots);
}

void core_msg_fields(struct wire *w, void *message)
{
	struct core_msg *m = message;

	wire_count(w, &m->type, CORE_MSG_TYPES - 1);
	switch (m->type) {
	case CORE_LINK:
		wire_count(w, &m->link, LINK_NUMBERS - 1);
		break;
	case CORE_STATUS:
		wire_u64(w, &m->status.token);
		node_status_fields(w, &m->status.node);
		break;
	case CORE_ASK_STATUS:
		wire_u64(w, &m->status.token);
		break;
	case CORE_OFFER:
		wire_u64(w, &m->slot.serial);
		wire_u64(w, &m->slot.token);
		wire_count(w, &m->slot.template, TABLE_MAX - 1);
		wire_bool(w, &m->slot.booted);
		WIRE_TEXT(w, m->slot.sandbox);
		break;
	case CORE_RECLAIM:
	case CORE_TAKEN:
	case CORE_KEPT:
	case CORE_KEEP:
	case CORE_END:
	case CORE_WISH:
	case CORE_STANDING:
		wire_u64(w, &m->slot.serial);
		break;
	case CORE_EGRESS:
		wire_u64(w, &m->slot.serial);
		WIRE_TEXT(w, m->slot.sandbox);
		break;
	case CORE_GONE:
	case CORE_ENDED:
	case CORE_LOST:
		wire_u64(w, &m->slot.serial);
		WIRE_TEXT(w, m->slot.why);
		break;
	case CORE_REVIVE:
		wire_u64(w, &m->revival.token);
		WIRE_TEXT(w, m->revival.save);
		WIRE_TEXT(w, m->revival.sandbox);
		wire_bool(w, &m->revival.renamed);
		wire_bool(w, &m->revival.from_disk);
		wire_count(w, &m->revival.cpus, SANDBOX_CPUS_MAX);
		wire_bounded(w, &m->revival.memory_bytes, SANDBOX_MEMORY_MAX);
		wire_bounded(w, &m->revival.disk_bytes, SANDBOX_DISK_MAX);
		wire_u64(w, &m->revival.isolated_party);
		break;
	case CORE_BUDGET:
		wire_u64(w, &m->budget_bytes);
		break;
	case CORE_TRIM:
		wire_u64(w, &m->coming_bytes);
		break;
	case CORE_GIVE_UP:
		wire_u64(w, &m->slot.token);
		break;
	case CORE_REVIVED:
		wire_u64(w, &m->slot.token);
		wire_u64(w, &m->slot.serial);
		WIRE_TEXT(w, m->slot.sandbox);
		WIRE_TEXT(w, m->slot.why);
		break;
	case CORE_ENLIST:
		enlistment_fields(w, &m->enlistment);
		break;
	case CORE_DISMISS:
		wire_count(w, &m->slot.template, TABLE_MAX - 1);
		break;
	case CORE_ENLISTED:
		wire_count(w, &m->slot.template, TABLE_MAX - 1);
		wire_u64(w, &m->slot.token);
		WIRE_TEXT(w, m->slot.why);
		break;
	case CORE_QUEUE:
		wire_count(w, &m->queue.count, QUEUE_MAX);
		for (uint32_t i = 0; i < m->queue.count; i++)
			wire_count(w, &m->queue.templates[i], TABLE_MAX - 1);
		break;
	case CORE_ADMIN:
	case CORE_WRONG_KEY:
		wire_count(w, &m->admin.action, ADMIN_ACTIONS - 1);
		peer_fields(w, &m->admin.peer);
		break;
	case CORE_CONFIG:
		wire_count(w, &m->config.mode, CONFIG_MODES - 1);
		WIRE_TEXT(w, m->config.name);
		wire_bool(w, &m->config.smt);
		WIRE_TEXT(w, m->config.state_id);
		wire_bool(w, &m->config.encrypted);
		break;
	case CORE_IDENTITY:
		identity_status_fields(w, &m->identity);
		break;
	case CORE_DONE:
		wire_count(w, &m->done.type, CORE_MSG_TYPES - 1);
		WIRE_TEXT(w, m->done.problem);
		wire_bool(w, &m->done.reboot_needed);
		break;
	case CORE_UPDATE:
		update_order_fields(w, &m->update);
		break;
	case CORE_DRAINED:
		drain_progress_fields(w, &m->drain);
		break;
	case CORE_NETWORK:
		network_status_fields(w, &m->network);
		break;
	default:
		break;
	}
}
