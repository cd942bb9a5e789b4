#include "lib/msg/agent_msg.h"

#include "lib/msg/frame.h"

#define GUEST_SIGNAL_MAX 64

void agent_msg_fields(struct wire *w, void *message)
{
	struct agent_msg *m = message;

	wire_count(w, &m->type, AGENT_MSG_TYPES - 1);
	switch (m->type) {
	case AGENT_SETUP:
	case AGENT_CONTEXT:
		WIRE_TEXT(w, m->context.user);
		WIRE_TEXT(w, m->context.cwd);
		wire_strings(w, &m->context.env, AGENT_STRINGS_MAX);
		break;
	case AGENT_MOUNT:
		wire_count(w, &m->mount.bay, BAYS - 1);
		volume_mount_fields(w, &m->mount.volume);
		break;
	case AGENT_SEED:
	case AGENT_RESEED:
		WIRE_OBJECT(w, m->seed.entropy);
		WIRE_OBJECT(w, m->seed.machine_id);
		WIRE_TEXT(w, m->seed.hostname);
		break;
	case AGENT_CLOCK:
		wire_u64(w, &m->realtime_ns);
		break;
	case AGENT_PUT:
	case AGENT_FILE:
		WIRE_TEXT(w, m->file.path);
		wire_count(w, &m->file.mode, 07777);
		break;
	case AGENT_EXEC:
		wire_strings(w, &m->exec.argv, AGENT_STRINGS_MAX);
		wire_check(w, w->error || m->exec.argv.len > 0);
		wire_strings(w, &m->exec.collect, AGENT_STRINGS_MAX);
		break;
	case AGENT_SERVICE:
		wire_strings(w, &m->service.run, AGENT_STRINGS_MAX);
		wire_check(w, w->error || m->service.run.len > 0);
		wire_strings(w, &m->service.ready, AGENT_STRINGS_MAX);
		WIRE_TEXT(w, m->service.user);
		wire_bool(w, &m->service.per_clone);
		wire_bool(w, &m->service.restart);
		wire_count(w, &m->service.timeout_ms, SERVICE_TIMEOUT_MAX_MS);
		break;
	case AGENT_DATA:
	case AGENT_STDOUT:
	case AGENT_STDERR:
		wire_span(w, &m->data, AGENT_DATA_MAX);
		break;
	case AGENT_TRUST:
		wire_span(w, &m->data, AGENT_TRUST_MAX);
		break;
	case AGENT_HELLO:
		wire_u32(w, &m->version);
		break;
	case AGENT_EXIT:
		wire_count(w, &m->exit.code, 255);
		wire_count(w, &m->exit.signal, GUEST_SIGNAL_MAX);
		break;
	case AGENT_SKIPPED:
		WIRE_TEXT(w, m->problem.path);
		WIRE_TEXT(w, m->problem.text);
		break;
	case AGENT_FAILED:
		WIRE_TEXT(w, m->problem.text);
		wire_count(w, &m->problem.cause, AGENT_CAUSES - 1);
		break;
	case AGENT_KEEP:
		WIRE_TEXT(w, m->context.cwd);
		wire_strings(w, &m->context.env, AGENT_STRINGS_MAX);
		break;
	case AGENT_PROCESS:
	case AGENT_FILES:
	case AGENT_PORT_MSG:
	case AGENT_REPORT:
	case AGENT_VOLUME:
	case AGENT_TERMS:
		wire_span(w, &m->data, AGENT_FAMILY_MAX);
		break;
	case AGENT_DENIED:
		WIRE_TEXT(w, m->denied.host);
		wire_u16(w, &m->denied.port);
		WIRE_TEXT(w, m->denied.reason);
		wire_u32(w, &m->denied.count);
		wire_bool(w, &m->denied.failed);
		break;
	default:
		break;
	}
}

int agent_put(struct buf *out, const struct agent_msg *m)
{
	return frame_put(out, agent_msg_fields, m);
}

int agent_put_data(struct buf *out, enum agent_msg_type type, struct span bytes)
{
	struct cursor rest = cursor_of(bytes);
	size_t start = out->len;
	struct agent_msg m;
	int r = 0;

	m.type = type;
	while (r == 0 && rest.left > 0) {
		cursor_take(&rest, MIN(rest.left, AGENT_DATA_MAX), &m.data);
		r = agent_put(out, &m);
	}
	if (r < 0)
		out->len = start;
	return r;
}

int agent_put_mark(struct buf *out, enum agent_msg_type type)
{
	struct agent_msg m;

	m.type = type;
	return agent_put(out, &m);
}

int agent_put_family(struct buf *out, enum agent_msg_type type, wire_fn *fields,
		     const void *message)
{
	cleanup_buf struct buf bytes = BUF_INIT(AGENT_FAMILY_MAX);
	int r = wire_encode(fields, message, &bytes);
	struct agent_msg m;

	m.type = type;
	m.data = buf_span(&bytes);
	return r < 0 ? r : agent_put(out, &m);
}

static enum agent_cause cause_of(int code)
{
	switch (-code) {
	case EUSERS:
		return CAUSE_NO_USER;
	case ENOENT:
	case ESRCH:
		return CAUSE_NOT_FOUND;
	case EEXIST:
	case ENOTEMPTY:
		return CAUSE_EXISTS;
	case EACCES:
	case EPERM:
	case EROFS:
		return CAUSE_DENIED;
	case ENOSPC:
	case EDQUOT:
	case EFBIG:
		return CAUSE_NO_SPACE;
	case EAGAIN:
	case EMFILE:
	case ENFILE:
	case ENOMEM:
		return CAUSE_LIMIT;
	case ECONNREFUSED:
		return CAUSE_PORT_CLOSED;
	case EIO:
		return CAUSE_BROKEN;
	case EUCLEAN:
		return CAUSE_DAMAGED;
	default:
		return CAUSE_INVALID;
	}
}

int agent_put_failure(struct buf *out, int code, const struct error *err)
{
	struct agent_msg m;

	m.type = AGENT_FAILED;
	m.problem.cause = cause_of(code);
	memcpy(m.problem.text, err->text, sizeof(m.problem.text));
	return agent_put(out, &m);
}

int agent_take(struct span in, struct agent_msg *m)
{
	return frame_take(in, AGENT_FRAME_MAX, agent_msg_fields, m);
}
