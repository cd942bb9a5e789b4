/* An egress has the node's network, so its word on its own order is taken. Its text is not trusted. */
#include "supervisor/broker/network/consents.h"

#include <poll.h>
#include <stdio.h>

#include "lib/text/json_bytes.h"
#include "lib/text/plain_text.h"
#include "supervisor/broker/access/approvals.h"
#include "supervisor/broker/network/links.h"
#include "supervisor/broker/policy/labels.h"

#define RECORDED_PATH_MAX 512

struct consent {
	struct list node;
	uint64_t id;
	char approval[APPROVAL_ID_SIZE];
	bool awaits_approver;
	bool refused;		   /* by the approver of one like it, as answer.why says */
	bool told_to_wait, is_due; /* the answer, which is the last unless it asks */
	struct link_answer answer;
	size_t len;
	uint8_t bytes[]; /* the question */
};

static const struct ruling both_labels = {
	VERDICT_ASK, "labels: the sandbox would have both private and untrusted data"
};

/* A question, with its text made plain. */
struct plea {
	struct link_question q;
	char host[HOST_NAME_SIZE];
	char method[sizeof(((struct link_question *)0)->method)];
	struct ruling ruling;
};

static void read_plea(const struct consent *c, struct plea *m)
{
	wire_decode(link_question_fields, &m->q, span_of(c->bytes, c->len));
	plain_text(m->host, sizeof(m->host),
		   span_text(m->q.name[0] ? m->q.name : ip_text(&m->q.address).text));
	plain_text(m->method, sizeof(m->method), span_text(m->q.method));
	m->ruling = m->q.ruling;
}

static const struct operation_traits *traits_of(const struct consent *c, const struct plea *m)
{
#define BOTH(name)                                          \
	{                                                   \
		{ name, .routine = true, .metered = true }, \
		{                                           \
			name, .metered = true               \
		}                                           \
	}
	static const struct operation_traits secret_use[] = BOTH("secret.use");
	static const struct operation_traits kinds[QUESTION_KINDS][2] = {
		[QUESTION_LOOK_UP] = BOTH("look_up"),
		[QUESTION_CONNECT] = BOTH("connection"),
		[QUESTION_GO_ON] = BOTH("connection"),
		[QUESTION_REQUEST] = BOTH("request"),
	};
#undef BOTH

	return (m->q.secrets.len > 0 ? secret_use : kinds[m->q.kind]) + (c->approval[0] != '\0');
}

/* A query may hold anything, so it is for an approver's eyes and not for the log. */
static json_t *recorded_path(struct span path)
{
	const uint8_t *query = path.len > 0 ? memchr(path.data, '?', path.len) : NULL;
	size_t len = query ? (size_t)(query - path.data) : path.len;

	return json_from_lossy(span_of(path.data, MIN(len, RECORDED_PATH_MAX)));
}

static bool describe(const struct link *link, const struct plea *m, json_t *extra)
{
	const struct link_question *q = &m->q;
	struct target target = { .address = q->address, .port = q->port };
	int r = 0;

	memcpy(target.name, q->name, sizeof(target.name));
	if (q->name[0] && q->address.family)
		r |= json_object_set_new(extra, "address", json_string(ip_text(&q->address).text));
	if (q->kind == QUESTION_GO_ON)
		r |= json_object_set_new(extra, "open", json_true());
	if (q->kind == QUESTION_REQUEST) {
		r |= json_object_set_new(extra, "method", json_string(m->method));
		r |= json_object_set_new(extra, "path", recorded_path(q->path));
	}
	return r == 0 &&
	       (q->secrets.len == 0 || wish_describe_use(link->wish, q->secrets, &target, extra));
}

/* Records it, and makes that its answer. */
static void conclude(struct broker *b, struct link *link, struct consent *c, const struct plea *m,
		     const struct refusal *obstacle)
{
	const struct peer owner = peer_of_tenant(link->tenant);
	json_t *extra = json_object();
	const struct operation op = { .kind = OPERATION_NAMED,
				      .traits = traits_of(c, m),
				      .peer = &owner,
				      .standing = link->standing,
				      .sandbox = link->sandbox,
				      .host = m->host,
				      .port = m->q.port,
				      .rule = m->ruling.rule[0] ? m->ruling.rule : NULL,
				      .approval = c->approval[0] ? c->approval : NULL,
				      .extra = extra,
				      .obstacle = extra && describe(link, m, extra) ? obstacle :
										      &no_memory };
	struct refusal refusal;

	c->is_due = true;
	c->answer.verdict = authorise(b->audit, b->trust, &op, &refusal) ? VERDICT_ALLOW :
									   VERDICT_DENY;
	if (c->answer.verdict == VERDICT_DENY)
		snprintf(c->answer.why, sizeof(c->answer.why), "%.*s", ERROR_SIZE - 1,
			 refusal.message);
	json_decref(extra);
}

static int put_words(const struct plea *m, struct buf *words)
{
	const struct span path = m->q.path;
	int r = buf_put_string(words, m->host);

	if (r < 0 || m->q.kind != QUESTION_REQUEST)
		return r;
	return buf_put_string(words, m->method)						     ?:
		       buf_put(words, path.data, strnlen((const char *)path.data, path.len)) ?:
		       buf_put(words, "", 1);
}

static enum clearance petition(struct broker *b, const struct link *link, struct consent *c,
			       const struct plea *m, bool with_both, struct refusal *obstacle)
{
	cleanup_buf struct buf words = BUF_INIT(DEED_BYTES_MAX);
	json_t *context = with_both ? json_pack("{s:o}", "labels", labels_json(LABELS_ALL)) : NULL;
	enum clearance clearance = CLEARANCE_REFUSED;

	if (put_words(m, &words) < 0 || (with_both && !context)) {
		refuse_no_memory(obstacle);
	} else {
		const struct deed deed = { .kind = DEED_CONNECT,
					   .words = buf_span(&words),
					   .port = m->q.port,
					   .cut = m->q.cut };
		const struct petition petition = { .standing = link->standing,
						   .deed = &deed,
						   .ruling = &m->ruling,
						   .context = context };

		clearance = approvals_clear_connection(b, &petition, c->approval, obstacle);
	}
	json_decref(context);
	return clearance;
}

/* Those that wait for the same approval have the same fate, but each request needs one of its own. */
static void share(struct broker *b, struct link *link, const struct consent *c,
		  const struct plea *m, const struct refusal *obstacle)
{
	if (!obstacle && m->q.kind == QUESTION_REQUEST)
		return;
	list_for_each(struct consent, other, &link->consents) {
		if (!other->awaits_approver || strcmp(other->approval, c->approval) != 0)
			continue;
		other->awaits_approver = false;
		other->refused = obstacle;
		other->answer.approved = c->answer.approved;
		other->answer.with_both = c->answer.with_both;
		if (obstacle)
			snprintf(other->answer.why, sizeof(other->answer.why), "%.*s",
				 ERROR_SIZE - 1, obstacle->message);
		links_answered(b, link->sandbox);
	}
}

static enum clearance clear(struct broker *b, struct link *link, struct consent *c, struct plea *m,
			    struct refusal *obstacle)
{
	bool with_both = m->q.heeds_labels && (link->standing->labels | m->q.labels) == LABELS_ALL;
	bool rule_asks = m->q.ruling.verdict == VERDICT_ASK;

	if (with_both && !rule_asks)
		m->ruling = both_labels;
	if (c->refused) {
		refuse(obstacle, REFUSED_NOT_APPROVED, "%s", c->answer.why);
		return CLEARANCE_REFUSED;
	}
	if (with_both ? c->answer.with_both : !rule_asks || c->answer.approved)
		return CLEARED;

	enum clearance clearance = petition(b, link, c, m, with_both, obstacle);

	c->awaits_approver = clearance == CLEARANCE_AWAITED;
	c->answer.approved = clearance == CLEARED;
	c->answer.with_both = clearance == CLEARED && with_both;
	if (!c->awaits_approver)
		share(b, link, c, m, clearance == CLEARED ? NULL : obstacle);
	return clearance;
}

static void advance(struct broker *b, struct link *link, struct consent *c)
{
	struct refusal obstacle;
	struct plea m;

	read_plea(c, &m);

	enum clearance clearance = clear(b, link, c, &m, &obstacle);
	enum intake intake = clearance == CLEARED ? labels_bring(b, link->standing, m.q.labels,
								 m.host, &obstacle) :
						    INTAKE_REFUSED;

	if (clearance != CLEARANCE_AWAITED && intake != INTAKE_AWAITED) {
		conclude(b, link, c, &m, intake == INTAKE_DONE ? NULL : &obstacle);
		return;
	}
	link->awaits_labels |= intake == INTAKE_AWAITED;
	c->is_due |= !c->told_to_wait;
	c->told_to_wait = true;
}

static void forget(struct link *link, struct consent *c)
{
	link->consents_bytes -= sizeof(*c) + c->len;
	list_remove(&c->node);
	free(c);
}

/* One that cannot be kept gets no answer, and its egress gives up. */
void consents_ask(struct broker *b, struct link *link, uint64_t id, const struct link_question *q)
{
	cleanup_buf struct buf bytes = BUF_INIT(CHANNEL_MESSAGE_MAX);
	struct consent *c;

	if (!link->standing || !link->standing->serial || q->ruling.verdict == VERDICT_DENY ||
	    link->consents_bytes > 2 * CONSENTS_BYTES_MAX ||
	    wire_encode(link_question_fields, q, &bytes) < 0 ||
	    !(c = malloc(sizeof(*c) + bytes.len)))
		return;
	*c = (struct consent){ .id = id, .answer.verdict = VERDICT_ASK, .len = bytes.len };
	memcpy(c->bytes, bytes.data, bytes.len);
	list_append(&link->consents, &c->node);
	link->consents_bytes += sizeof(*c) + c->len;
	if (link->consents_bytes <= CONSENTS_BYTES_MAX) {
		advance(b, link, c);
		return;
	}

	struct refusal obstacle;
	struct plea m;

	read_plea(c, &m);
	refuse(&obstacle, REFUSED_SANDBOX_BUSY,
	       "the sandbox's connections and requests that wait are over %llu KiB together",
	       CONSENTS_BYTES_MAX / KIB);
	conclude(b, link, c, &m, &obstacle);
}

void consents_withdraw(struct link *link, uint64_t id)
{
	list_for_each(struct consent, c, &link->consents)
		if (c->id == id)
			forget(link, c);
}

void consents_advance(struct broker *b, struct link *link)
{
	link->awaits_labels = false;
	list_for_each(struct consent, c, &link->consents)
		if (c->answer.verdict == VERDICT_ASK)
			advance(b, link, c);
}

/* It is writable while three quarters empty: the rest is for orders. */
static bool has_room(const struct link *link)
{
	return poll(&(struct pollfd){ .fd = link->fd, .events = POLLOUT }, 1, 0) == 1;
}

bool consents_answer(struct link *link)
{
	static struct link_msg m = { .type = LINK_ANSWER };

	list_for_each(struct consent, c, &link->consents) {
		if (!c->is_due)
			continue;
		m.id = c->id;
		m.answer = c->answer;
		if (!has_room(link) || channel_send(link->fd, link_msg_fields, &m, NULL) == -EAGAIN)
			return false;
		c->is_due = false;
		if (c->answer.verdict != VERDICT_ASK)
			forget(link, c);
	}
	return true;
}

void consents_done(struct link *link)
{
	list_for_each(struct consent, c, &link->consents)
		forget(link, c);
}
