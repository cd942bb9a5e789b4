#include "supervisor/broker/access/approvals.h"

#include "lib/clock.h"
#include "lib/log.h"
#include "lib/sha256.h"
#include "lib/text/json_bytes.h"
#include "supervisor/broker/access/approval_record.h"
#include "supervisor/broker/access/docket.h"
#include "supervisor/broker/access/lobby.h"
#include "supervisor/broker/access/plans.h"
#include "supervisor/broker/network/links.h"
#include "supervisor/broker/tell.h"

/* For how long a timeout waits to be told to a connection, which asks again in a later turn. */
#define TELL_MS 1000

struct approvals {
	struct docket docket;
	struct lobby lobby;
	uint64_t due_ms; /* none times out sooner */
	bool untidy;	 /* some have been closed */
};

static void add_text(struct sha256 *sha, const char *text)
{
	sha256_add(sha, text, strlen(text) + 1);
}

/* It is not bound to its task, as a client that asks again may well be in another trace. */
static void seal(struct approval *a, const struct peer *peer)
{
	char deed[DIGEST_SIZE];
	struct sha256 sha;

	deed_digest(&a->deed, deed);

	const char *texts[] = { a->tenant, a->sandbox, a->asker.tenant,	     a->asker.name,
				a->guest,  deed,       peer ? peer->key : "" };

	sha256_init(&sha);
	for (size_t i = 0; i < ARRAY_LEN(texts); i++)
		add_text(&sha, texts[i]);
	sha256_add(&sha, a->context.data, a->context.len);
	sha256_finish(&sha, a->digest);
}

static int put_text(const char *text, size_t len, void *out)
{
	return buf_put(out, text, len) < 0 ? -1 : 0;
}

static void name_parties(const struct petition *p, struct approval *a)
{
	const struct standing *s = p->standing;
	const struct holder *maker = s ? &s->maker : p->minter;

	if (p->peer) {
		memcpy(a->asker.tenant, p->peer->tenant, TENANT_NAME_MAX);
		memcpy(a->asker.name, p->peer->name, sizeof(a->asker.name));
		memcpy(a->guest, p->peer->guest, sizeof(a->guest));
		memcpy(a->task, p->peer->task, sizeof(a->task));
	}
	if (maker) {
		memcpy(a->maker.tenant, maker->tenant, sizeof(a->maker.tenant));
		memcpy(a->maker.name, maker->name, sizeof(a->maker.name));
	}
	memcpy(a->tenant, p->peer ? a->asker.tenant : a->maker.tenant, sizeof(a->tenant));
	if (!s)
		return;
	memcpy(a->sandbox, s->sandbox, sizeof(a->sandbox));
	if (!a->task[0])
		memcpy(a->task, s->task, sizeof(a->task));
	if (s->key_count > 0)
		memcpy(a->key, s->keys[s->key_count - 1], sizeof(a->key));
	a->labels = s->labels;
}

static bool is_text(const struct deed *d)
{
	return utf8_valid(d->words) && utf8_valid(span_text(d->user)) && utf8_valid(d->cwd) &&
	       utf8_valid(d->env) && utf8_valid(d->puts) && utf8_valid(d->collects);
}

/* It borrows the deed's spans, and context. */
static bool describe(const struct petition *p, struct buf *context, struct approval *a,
		     struct refusal *obstacle)
{
	if (p->deed->cut)
		return refuse(obstacle, REFUSED_BY_POLICY,
			      "this needs approval, and is too long to show to an approver: "
			      "over %llu KiB (%s)",
			      DEED_BYTES_MAX / KIB, p->ruling->rule);
	if (!is_text(p->deed))
		return refuse(obstacle, REFUSED_BY_POLICY,
			      "this needs approval, and cannot be shown to an approver exactly: "
			      "it is not UTF-8 (%s)",
			      p->ruling->rule);
	if (p->context &&
	    json_dump_callback(p->context, put_text, context, JSON_COMPACT | JSON_SORT_KEYS) < 0)
		return refuse(obstacle, REFUSED_BY_POLICY,
			      "this needs approval, and what comes with it is too long to show to "
			      "an approver: over %llu KiB (%s)",
			      APPROVAL_CONTEXT_MAX / KIB, p->ruling->rule);
	*a = (struct approval){ .deed = *p->deed, .context = buf_span(context) };
	memcpy(a->rule, p->ruling->rule, sizeof(a->rule));
	name_parties(p, a);
	seal(a, p->peer);
	return true;
}

static uint64_t timeout_of(const struct broker *b, const struct petition *p)
{
	struct authority authority;

	if (p->standing)
		standing_authority(b, p->standing, &authority);
	else
		peer_authority(b, p->peer, &authority);

	uint64_t ms = policy_bound(&authority, BOUND_APPROVAL_MS, NULL);

	return ms == NO_BOUND ? APPROVAL_TIMEOUT_DEFAULT_MS : MIN(ms, APPROVAL_TIMEOUT_MAX_MS);
}

/* Without its file, the worst is that the next broker has to ask again. */
static void store(const struct broker *b, const struct approval *a)
{
	struct error err;

	if (docket_store(b->state_dir, a, &err) < 0)
		log_line("%s; %s will not outlast the broker", err.text, a->id);
}

static struct matter *open_matter(struct broker *b, const struct petition *p,
				  struct approval *model, struct refusal *obstacle)
{
	model->timeout_ms = timeout_of(b, p);

	struct matter *matter = docket_add(&b->approvals->docket, b->node.name, model, obstacle);

	if (!matter)
		return NULL;
	if (!approval_record_ask(b, p, &matter->approval, obstacle)) {
		docket_remove(matter);
		return NULL;
	}
	store(b, &matter->approval);
	b->approvals->due_ms = MIN(b->approvals->due_ms, matter->deadline_ms);
	return matter;
}

static void close_matter(struct broker *b, struct matter *matter, enum approval_state state)
{
	docket_close(b->state_dir, matter, state);
	b->approvals->untidy = true;
}

static void refuse_for(const struct approval *a, struct refusal *refusal)
{
	if (a->state == APPROVAL_DENIED)
		refuse(refusal, REFUSED_NOT_APPROVED, "%s denied the approval %s%s%s (%s)",
		       a->answerer.name, a->id, a->comment[0] ? ": " : "", a->comment, a->rule);
	else if (a->state == APPROVAL_EXPIRED)
		refuse(refusal, REFUSED_NOT_APPROVED,
		       "nobody answered the approval %s within %llu s (%s)", a->id,
		       (unsigned long long)(a->timeout_ms + 999) / 1000, a->rule);
	else
		refuse(refusal, REFUSED_NOT_APPROVED,
		       "the approval %s was withdrawn, as its sandbox has ended or paused", a->id);
}

/* Its file is gone for good before the deed is done, or a power cut would let it be used again. */
static enum clearance conclude(struct broker *b, const struct broker_msg *m, struct matter *matter,
			       struct refusal *obstacle)
{
	struct error err;

	if (matter->approval.state != APPROVAL_APPROVED) {
		refuse_for(&matter->approval, obstacle);
		close_matter(b, matter, matter->approval.state);
		return CLEARANCE_REFUSED;
	}
	if (docket_unstore(b->state_dir, &matter->approval, &err) < 0) {
		refuse(obstacle, REFUSED_FAILED, "%s", err.text);
		return CLEARANCE_REFUSED;
	}
	close_matter(b, matter, APPROVAL_USED);
	matter->used_by = m ? m->id : 0;
	return CLEARED;
}

/* A question that was cleared may then have to wait for something else, and so be asked again. */
static const struct matter *used_by(const struct broker *b, const struct broker_msg *m,
				    const char *digest)
{
	if (!m || !b->later.replayed)
		return NULL;
	list_for_each(struct matter, matter, &b->approvals->docket.matters)
		if (matter->used_by == m->id && strcmp(matter->approval.digest, digest) == 0)
			return matter;
	return NULL;
}

static void tell_held(struct broker *b, uint64_t id, const struct matter *matter)
{
	static struct broker_msg m = { .type = BROKER_HELD };
	uint64_t now_ms = monotonic_ms();

	m.id = id;
	memcpy(m.held.approval, matter->approval.id, sizeof(m.held.approval));
	m.held.left_ms = MAX(matter->deadline_ms, now_ms) - now_ms;
	tell_gateway(b, &m, NULL);
}

/* Returns whether any question was waiting for it. */
static bool fail_waiters(struct broker *b, const struct approval *a)
{
	struct refusal refusal;

	refuse_for(a, &refusal);
	return lobby_wake(&b->approvals->lobby, a->id, &refusal);
}

static void mind_deadline(struct broker *b, struct matter *matter)
{
	struct approval *a = &matter->approval;

	if (!matter->open || monotonic_ms() < matter->deadline_ms)
		return;
	if (a->state != APPROVAL_PENDING) {
		close_matter(b, matter, a->state == APPROVAL_DENIED ? a->state : APPROVAL_EXPIRED);
		return;
	}
	a->state = APPROVAL_EXPIRED;
	approval_record_expiry(b, a);
	fail_waiters(b, a);
	if (a->deed.kind == DEED_CONNECT) {
		matter->deadline_ms = monotonic_ms() + TELL_MS;
		links_answered(b, a->sandbox);
	} else {
		close_matter(b, matter, APPROVAL_EXPIRED);
	}
}

static struct matter *find_open(struct broker *b, const char *digest)
{
	struct matter *matter = docket_find_open(&b->approvals->docket, digest);

	if (matter)
		mind_deadline(b, matter);
	return matter && matter->open ? matter : NULL;
}

enum clearance approvals_clear(struct broker *b, const struct broker_msg *m,
			       const struct petition *petition, char id[APPROVAL_ID_SIZE],
			       struct refusal *obstacle)
{
	cleanup_buf struct buf context = BUF_INIT(APPROVAL_CONTEXT_MAX);
	struct lobby *lobby = &b->approvals->lobby;
	struct waiter *waiter = NULL;
	struct approval model;

	id[0] = '\0';
	if ((m && lobby_has_failed(lobby, m, id, obstacle)) ||
	    !describe(petition, &context, &model, obstacle))
		return CLEARANCE_REFUSED;

	const struct matter *used = used_by(b, m, model.digest);

	if (!used && plans_spend(b, m, petition, id))
		return CLEARED;

	struct matter *matter = used ? NULL : find_open(b, model.digest);

	if (used || (matter && matter->approval.state != APPROVAL_PENDING)) {
		memcpy(id, (used ?: matter)->approval.id, APPROVAL_ID_SIZE);
		return used ? CLEARED : conclude(b, m, matter, obstacle);
	}
	if (m && !(waiter = lobby_enter(b, lobby, m, obstacle)))
		return CLEARANCE_REFUSED;
	if (!matter && !(matter = open_matter(b, petition, &model, obstacle))) {
		if (waiter)
			lobby_turn_away(lobby, waiter);
		return CLEARANCE_REFUSED;
	}
	memcpy(id, matter->approval.id, APPROVAL_ID_SIZE);
	if (waiter && lobby_await(waiter, id))
		tell_held(b, m->id, matter);
	return CLEARANCE_AWAITED;
}

enum clearance approvals_clear_connection(struct broker *b, const struct petition *petition,
					  char id[APPROVAL_ID_SIZE], struct refusal *obstacle)
{
	return approvals_clear(b, NULL, petition, id, obstacle);
}

/* A denial that finds nobody waiting stays open, for the client that asks again. */
void approvals_answered(struct broker *b, struct matter *matter)
{
	const struct approval *a = &matter->approval;

	store(b, a);
	if (a->deed.kind == DEED_CONNECT)
		links_answered(b, a->sandbox);
	if (a->state == APPROVAL_APPROVED)
		lobby_wake(&b->approvals->lobby, a->id, NULL);
	else if (fail_waiters(b, a))
		close_matter(b, matter, APPROVAL_DENIED);
}

void approvals_drop_sandbox(struct broker *b, const char *sandbox)
{
	list_for_each(struct matter, matter, &b->approvals->docket.matters) {
		const struct approval *a = &matter->approval;

		if (!matter->open || !sandbox[0] ||
		    (strcmp(a->sandbox, sandbox) != 0 && strcmp(a->guest, sandbox) != 0))
			continue;
		close_matter(b, matter, APPROVAL_WITHDRAWN);
		fail_waiters(b, a);
	}
}

void approvals_drop_tenant(struct broker *b, const char *tenant)
{
	list_for_each(struct matter, matter, &b->approvals->docket.matters) {
		if (strcmp(matter->approval.tenant, tenant) != 0)
			continue;
		close_matter(b, matter, APPROVAL_WITHDRAWN);
		fail_waiters(b, &matter->approval);
		docket_remove(matter);
	}
}

void approvals_review(struct broker *b)
{
	lobby_wake(&b->approvals->lobby, NULL, NULL);
}

struct docket *approvals_docket(const struct broker *b)
{
	return &b->approvals->docket;
}

struct matter *approvals_find(struct broker *b, const char *id)
{
	struct matter *matter = docket_find(&b->approvals->docket, id);

	if (matter)
		mind_deadline(b, matter);
	return matter;
}

void approvals_tend(struct broker *b)
{
	struct approvals *all = b->approvals;

	if (all->due_ms != NEVER && monotonic_ms() >= all->due_ms) {
		all->due_ms = NEVER;
		list_for_each(struct matter, matter, &all->docket.matters) {
			mind_deadline(b, matter);
			if (matter->open)
				all->due_ms = MIN(all->due_ms, matter->deadline_ms);
		}
	}
	lobby_replay(b, &all->lobby);
	if (all->untidy)
		docket_trim(&all->docket);
	all->untidy = false;
}

uint64_t approvals_due_ms(const struct broker *b)
{
	return MIN(b->approvals->due_ms, b->approvals->lobby.due_ms);
}

void approvals_init(struct broker *b)
{
	static struct approvals all;

	all = (struct approvals){ .due_ms = NEVER };
	docket_init(&all.docket);
	lobby_init(&all.lobby);
	b->approvals = &all;
}

void approvals_load(struct broker *b)
{
	docket_load(&b->approvals->docket, b->state_dir);
	b->approvals->due_ms = 0;
}

void approvals_done(struct broker *b)
{
	docket_done(&b->approvals->docket);
}
