#include "supervisor/gateway/call/ask_form.h"

#include <stdio.h>

#include "lib/secret.h"

#define WANTS_BYTES_MAX (48 * KIB)

static const enum problem_code refusal_codes[REFUSAL_REASONS] = {
	[REFUSED_EXPIRED] = PROBLEM_CERTIFICATE_EXPIRED,
	[REFUSED_FORBIDDEN] = PROBLEM_FORBIDDEN,
	[REFUSED_NO_TEMPLATE] = PROBLEM_TEMPLATE_NOT_FOUND,
	[REFUSED_POOL_FULL] = PROBLEM_POOL_FULL,
	[REFUSED_NOT_READY] = PROBLEM_NOT_READY,
	[REFUSED_UNRECORDED] = PROBLEM_AUDIT_UNAVAILABLE,
	[REFUSED_REVOKED] = PROBLEM_CERTIFICATE_REVOKED,
	[REFUSED_BUSY] = PROBLEM_OVERLOADED,
	[REFUSED_NO_SANDBOX] = PROBLEM_SANDBOX_NOT_FOUND,
	[REFUSED_NO_SECRET] = PROBLEM_SECRET_NOT_FOUND,
	[REFUSED_TOO_OFTEN] = PROBLEM_TOO_OFTEN,
	[REFUSED_BAD_TOKEN] = PROBLEM_BAD_TOKEN,
	[REFUSED_SANDBOX_BUSY] = PROBLEM_SANDBOX_BUSY,
	[REFUSED_CONFLICT] = PROBLEM_CONFLICT,
	[REFUSED_NOT_SUPPORTED] = PROBLEM_NOT_SUPPORTED,
	[REFUSED_INVALID] = PROBLEM_INVALID_REQUEST,
	[REFUSED_PAUSED] = PROBLEM_SANDBOX_PAUSED,
	[REFUSED_NO_CHECKPOINT] = PROBLEM_CHECKPOINT_NOT_FOUND,
	[REFUSED_NO_VOLUME] = PROBLEM_VOLUME_NOT_FOUND,
	[REFUSED_DISK_FULL] = PROBLEM_DISK_FULL,
	[REFUSED_OVER_QUOTA] = PROBLEM_OVER_QUOTA,
	[REFUSED_DAMAGED] = PROBLEM_DAMAGED,
	[REFUSED_OTHER_CPU] = PROBLEM_OTHER_CPU,
	[REFUSED_FAILED] = PROBLEM_STORAGE_FAILED,
	[REFUSED_NO_BUILD] = PROBLEM_BUILD_NOT_FOUND,
	[REFUSED_BY_POLICY] = PROBLEM_POLICY_DENIED,
	[REFUSED_NOT_APPROVED] = PROBLEM_NOT_APPROVED,
	[REFUSED_OVER_SHARE] = PROBLEM_OVER_SHARE,
	[REFUSED_BAD_KEY] = PROBLEM_BAD_KEY,
	[REFUSED_NO_SUCH] = PROBLEM_NO_SUCH_ITEM,
	[REFUSED_DRAINING] = PROBLEM_DRAINING,
	[REFUSED_LOCKED] = PROBLEM_LOCKED,
	[REFUSED_WRONG_KEY] = PROBLEM_WRONG_KEY,
};

struct answer_form {
	enum broker_msg_type type;
	size_t fds_min, fds_max;
};

static const struct answer_form answers[] = {
	[BROKER_ASK_NODE] = { .type = BROKER_NODE },
	[BROKER_ASK_RUN] = { BROKER_GRANT, GRANT_FDS, GRANT_FDS },
	[BROKER_ASK_ADMIN] = { BROKER_ADMIN, ADMIN_FDS, ADMIN_FDS },
	/* One that repeats an idempotency key gets no stream. */
	[BROKER_ASK_CREATE] = { BROKER_SANDBOX, 0, 1 },
	[BROKER_ASK_KEEP] = { .type = BROKER_SANDBOX },
	[BROKER_ASK_SECRET] = { .type = BROKER_SECRETS },
	[BROKER_ASK_LIST] = { .type = BROKER_PAGE },
	[BROKER_ASK_POLICY] = { .type = BROKER_REPLY },
	[BROKER_ASK_KEY] = { .type = BROKER_REPLY },
	[BROKER_ASK_APPROVAL] = { .type = BROKER_REPLY },
	[BROKER_ASK_REVIEW] = { .type = BROKER_REPLY },
	[BROKER_ASK_PLAN] = { .type = BROKER_REPLY },
	[BROKER_ASK_OUTPUT] = { BROKER_REPLY, 1, 1 },
	[BROKER_ASK_AUDIT] = { BROKER_REPLY, 0, 1 },
	[BROKER_ASK_FIGURES] = { BROKER_REPLY, 0, 1 },
};

static struct answer_form storage_answer(enum storage_action action)
{
	switch (action) {
	case STORAGE_PAUSE:
	case STORAGE_ROLLBACK:
	case STORAGE_FORK:
	case STORAGE_RETAIN:
		return (struct answer_form){ .type = BROKER_SANDBOX };
	case STORAGE_READ:
	case STORAGE_WRITE:
		return (struct answer_form){ BROKER_GRANT, 1, GRANT_FDS };
	case STORAGE_PUSH:
		return (struct answer_form){ BROKER_GRANT, GRANT_FDS, GRANT_FDS };
	case STORAGE_EXPORT:
	case STORAGE_IMPORT:
	case STORAGE_COPY_OUT:
	case STORAGE_COPY_IN:
		return (struct answer_form){ BROKER_STORED, 2, 2 };
	default:
		return (struct answer_form){ .type = BROKER_STORED };
	}
}

static struct answer_form library_answer(enum template_action action)
{
	switch (action) {
	case TEMPLATE_BUILD_NEW:
	case TEMPLATE_BUILD_START:
	case TEMPLATE_BUILD_SHOW:
	case TEMPLATE_BUILD_CANCEL:
		return (struct answer_form){ BROKER_BUILD, 0, 1 };
	case TEMPLATE_UPLOAD_FIND:
		return (struct answer_form){ .type = BROKER_UPLOAD };
	case TEMPLATE_UPLOAD:
		return (struct answer_form){ BROKER_UPLOAD, 2, 2 };
	default:
		return (struct answer_form){ .type = BROKER_TEMPLATES };
	}
}

static struct answer_form answer_to(const struct ask *ask)
{
	if (ask->type == BROKER_ASK_TEMPLATE)
		return library_answer(ask->library->action);
	if (ask->type == BROKER_ASK_STORAGE)
		return storage_answer(ask->storage->action);
	if (ask->type != BROKER_ASK_USE)
		return answers[ask->type];

	size_t fds = action_has_stream(ask->use->action);

	return (struct answer_form){ BROKER_SANDBOX, fds, fds };
}

bool ask_is_answered_by(const struct ask *ask, const struct broker_msg *m, size_t fd_count)
{
	struct answer_form form = answer_to(ask);

	return m->type == form.type && fd_count >= form.fds_min && fd_count <= form.fds_max;
}

void problem_of_refusal(struct problem *problem, const struct broker_msg *m)
{
	if (m->type != BROKER_REFUSAL) {
		problem_set(problem, PROBLEM_NOT_READY,
			    "the broker's answer does not fit the request");
		return;
	}
	problem_set(problem, refusal_codes[m->refusal.reason], "%s", m->refusal.message);
	problem->retry_after_s = m->refusal.retry_after_s;
}

void ask_word(const struct ask *ask, struct broker_msg *m)
{
	m->type = ask->type;
	m->id = ask->id;
	m->peer = *ask->peer;
	m->wish = ask->wish;
	m->policy = ask->policy;
	m->deed = ask->deed;
	/* The broker takes a deed that is left out for one that is cut. */
	if (m->wish.len + m->policy.len + m->deed.len > WANTS_BYTES_MAX)
		m->deed.len = 0;
	m->labels = ask->labels;
	m->hasty = ask->hasty;
	m->mounts.count = 0;
	if (ask->mounts)
		m->mounts = *ask->mounts;
	if (ask->type == BROKER_ASK_RUN) {
		snprintf(m->run.template, sizeof(m->run.template), "%s", ask->template);
		snprintf(m->run.command, sizeof(m->run.command), "%s", ask->command);
	} else if (ask->type == BROKER_ASK_ADMIN) {
		m->admin.action = ask->action;
		snprintf(m->admin.detail, sizeof(m->admin.detail), "%s", ask->detail);
	} else if (ask->type == BROKER_ASK_USE) {
		m->use = *ask->use;
	} else if (ask->type == BROKER_ASK_CREATE) {
		m->order = *ask->order;
	} else if (ask->type == BROKER_ASK_KEEP) {
		m->create_id = ask->create_id;
	} else if (ask->type == BROKER_ASK_SECRET) {
		m->secret = *ask->secret;
	} else if (ask->type == BROKER_ASK_LIST) {
		m->filter = *ask->filter;
	} else if (ask->type == BROKER_ASK_STORAGE) {
		m->storage = *ask->storage;
	} else if (ask->type == BROKER_ASK_TEMPLATE) {
		m->library = *ask->library;
	} else {
		m->body = ask->body;
	}
}

/* Each part has a bound of its own, but together they can be too much, and would never be sent. */
int ask_check_size(const struct ask *ask, struct problem *problem)
{
	cleanup_wipe struct buf bytes = BUF_INIT(CHANNEL_MESSAGE_MAX);
	struct broker_msg m;

	if (ask->policy.len == 0 && ask->wish.len + ask->deed.len < CHANNEL_MESSAGE_MAX / 2)
		return 0;
	ask_word(ask, &m);

	int r = buf_reserve(&bytes, bytes.max) ?: wire_encode(broker_msg_fields, &m, &bytes);

	if (r == -EMSGSIZE)
		return problem_invalid(
			problem,
			"the request's policy, network, secrets, metadata and command "
			"are over %d KiB together",
			CHANNEL_MESSAGE_MAX / 1024);
	return r < 0 ? problem_no_memory(problem) : 0;
}
