#include "supervisor/broker/lock.h"

#include "lib/audit/reader.h"
#include "lib/storage/disk_key.h"
#include "lib/text/json_bytes.h"
#include "supervisor/broker/tell.h"

static bool is_served(const struct node_status *node, const struct broker_msg *m)
{
	/* A key is sent only to a node that has proved itself, so enrolment comes first. */
	static const bool needs_no_key[ADMIN_ACTIONS] = {
		[ADMIN_UNLOCK] = true,		[ADMIN_CERTIFICATE_GET] = true,
		[ADMIN_CERTIFICATE_SET] = true, [ADMIN_LOGS] = true,
		[ADMIN_REBOOT] = true,		[ADMIN_POWEROFF] = true,
		[ADMIN_ROLLBACK] = true,	[ADMIN_UPDATE] = true,
		[ADMIN_UPDATE_START] = true,	[ADMIN_DRAIN_GET] = true,
	};
	/* A key does not help one that cannot find its disks. Its configuration must be mended. */
	static const bool mends[ADMIN_ACTIONS] = {
		[ADMIN_CONFIG_GET] = true,
		[ADMIN_CONFIG_APPLY] = true,
		[ADMIN_CONFIG_CONFIRM] = true,
		[ADMIN_SUPPORT] = true,
	};

	switch (m->type) {
	case BROKER_ASK_ADMIN:
		return needs_no_key[m->admin.action] ||
		       (node->problem[0] && mends[m->admin.action]);
	case BROKER_ASK_NODE:
	case BROKER_ASK_FIGURES:
	case BROKER_CANCEL:
	case BROKER_OUTCOME:
	case BROKER_TALLY:
		return true;
	default:
		return false;
	}
}

bool lock_turns_away(struct broker *b, const struct broker_msg *m)
{
	struct refusal refusal;

	if (!b->node.state.locked || is_served(&b->node, m))
		return false;
	refuse(&refusal, REFUSED_LOCKED, STATE_IS_LOCKED);
	tell_refusal(b, m->id, &refusal);
	return true;
}

void lock_record_wrong_key(struct broker *b, const struct core_msg *m)
{
	static const struct refusal wrong = { REFUSED_WRONG_KEY, "the key was wrong" };
	const struct operation op = { .kind = OPERATION_ADMIN,
				      .peer = &m->admin.peer,
				      .action = m->admin.action,
				      .obstacle = &wrong };
	struct refusal refusal;

	authorise(b->audit, b->trust, &op, &refusal);
}

/* It gets a new number, time and hash, so that the log stays one chain in the order of time. */
static int carry(struct audit *audit, struct span text, struct error *err)
{
	static const char *const own[] = { "v", "seq", "time", "hash" };
	cleanup_json json_t *record = json_loadb((const char *)text.data, text.len, 0, NULL);

	if (json_object_set(record, "locked_time", json_object_get(record, "time")) < 0)
		return fail(err, -EBADMSG, "a record cannot be read");
	for (size_t i = 0; i < ARRAY_LEN(own); i++)
		json_object_del(record, own[i]);
	return audit_record(audit, record, err);
}

int lock_carry_records(struct audit *audit, int dir, struct error *err)
{
	char name[AUDIT_NAME_SIZE];
	struct audit_reader reader;
	struct span text;
	int more, r = 0;

	audit_reader_init(&reader, dir, 0);
	while (r == 0 && (more = audit_reader_next(&reader, &text)) != 0)
		r = more < 0 ? fail(err, more, "read them: %s", strerror(-more)) :
			       carry(audit, text, err);
	audit_reader_done(&reader);
	if (r == 0 && reader.seq > 0 && fdatasync(audit->fd) < 0)
		r = fail(err, -errno, "sync the audit log: %m");
	for (int age = 0; r == 0 && age <= AUDIT_OLD_FILES; age++)
		unlinkat(dir, audit_file_name(age, name), 0);
	return r;
}
