#include "supervisor/egress/lookup.h"

#include <stdio.h>

#include "supervisor/egress/ask.h"
#include "supervisor/egress/egress.h"

/* Once there are IPv4 addresses, the others are not worth more of a wait; nor then of a long life. */
#define LAGGARD_WAIT_MS 250
#define PARTIAL_TTL_S 5

struct search {
	struct list node, waiting;
	struct task task;
	char name[HOST_NAME_SIZE];
	uint16_t type; /* A stands for both */
	struct ask first, second;
	bool started;
	uint64_t patience_ms, era;
};

struct entry {
	char name[HOST_NAME_SIZE];
	uint64_t expires_ms;
	struct addresses addresses;
};

static struct list searches = { &searches, &searches };
static size_t started_count;
static struct entry cache[LOOKUP_CACHE_NAMES];
static size_t cache_count;
static uint64_t era;

void lookups_forget(void)
{
	cache_count = 0;
	era++;
}

static struct entry *recall(const char *name)
{
	for (struct entry *e = cache; e < cache + cache_count; e++)
		if (e->expires_ms > loop_now_ms() && strcmp(e->name, name) == 0)
			return e;
	return NULL;
}

static void remember(const struct search *s, const struct addresses *addresses)
{
	uint32_t ttl_s = s->first.result || s->second.result ? PARTIAL_TTL_S : LOOKUP_TTL_MAX_S;
	struct entry *soonest = cache;

	if (s->first.result == 0)
		ttl_s = MIN(ttl_s, s->first.answer.ttl_s);
	if (s->second.result == 0)
		ttl_s = MIN(ttl_s, s->second.answer.ttl_s);
	if (ttl_s == 0 || s->era != era)
		return;
	for (struct entry *e = cache; e < cache + cache_count; e++)
		if (e->expires_ms < soonest->expires_ms)
			soonest = e;
	if (cache_count < LOOKUP_CACHE_NAMES)
		soonest = &cache[cache_count++];
	memcpy(soonest->name, s->name, sizeof(s->name));
	soonest->expires_ms = loop_now_ms() + ttl_s * 1000ULL;
	soonest->addresses = *addresses;
}

static void search_free(struct search *s)
{
	list_remove(&s->node);
	task_done(&s->task);
	ask_done(&s->first);
	ask_done(&s->second);
	started_count -= s->started;
	free(s);
	list_for_each(struct search, other, &searches)
		if (!other->started)
			task_wake(&other->task);
}

static int explain(const struct ask *a, struct error *why)
{
	const char *cause = strerror(-a->result);

	switch (a->result) {
	case 0:
		return 0;
	case -ENOENT:
		return fail(why, -ENOENT, "there is no such name");
	case -EDESTADDRREQ:
		return fail(
			why, -EIO,
			"the node has no resolver: DHCP gave it none, and its configuration has "
			"no network.resolvers");
	case -EIO:
		cause = "it reports a failure";
		break;
	case -EMSGSIZE:
		cause = "its reply is longer than 16 KiB";
		break;
	case -EBADMSG:
	case -ESRCH:
		cause = "its reply is malformed";
		break;
	default:
		break;
	}
	return fail(why, -EIO, "the node's resolver did not look the name up: %s", cause);
}

static void conclude(struct search *s)
{
	const struct dns_answer *v4 = &s->first.answer, *v6 = &s->second.answer;
	struct addresses found = { .count = 0 };

	for (uint32_t i = 0; i < DNS_ADDRESSES_MAX; i++) {
		if (i < v4->count)
			found.all[found.count++] = v4->addresses[i];
		if (i < v6->count)
			found.all[found.count++] = v6->addresses[i];
	}
	if (found.count > 0)
		remember(s, &found);

	/* That there is no IPv4 address says little while the other question has failed. */
	bool second_failed = s->type == ns_t_a && s->second.result != -ENOENT;
	const struct ask *telling = s->first.result == 0 && second_failed ? &s->second : &s->first;

	list_for_each(struct lookup, l, &s->waiting) {
		l->addresses = found;
		l->result = found.count > 0 ? 0 : explain(telling, &l->why);
		if (buf_put(&l->reply, s->first.reply.data, s->first.reply.len) < 0)
			l->result = fail(&l->why, -ENOMEM, "egress is out of memory");
		l->search = NULL;
		list_remove(&l->node);
		task_wake(l->task);
	}
	search_free(s);
}

static void search_run(struct task *task)
{
	struct search *s = container_of(task, struct search, task);

	if (!s->started && started_count >= LOOKUP_SEARCHES_MAX)
		return;
	started_count += !s->started;
	s->started = true;

	int first = ask_advance(&s->first);
	int second = s->type == ns_t_a ? ask_advance(&s->second) : 0;

	if (first == -EINPROGRESS)
		return;
	if (s->patience_ms == NEVER && (first == -ENOENT || s->first.answer.count > 0))
		s->patience_ms = loop_now_ms() + LAGGARD_WAIT_MS;
	if (second != -EINPROGRESS || task_reached(task, s->patience_ms))
		conclude(s);
}

static int search_join(struct lookup *l, struct search *s)
{
	l->search = s;
	list_append(&s->waiting, &l->node);
	return -EINPROGRESS;
}

static int search_for(struct lookup *l, const char *name, uint16_t type)
{
	list_for_each(struct search, s, &searches)
		if (s->type == type && strcmp(s->name, name) == 0)
			return search_join(l, s);
	if (egress_bytes_left() < strlen(name))
		return egress_spent(&l->why);

	struct search *s = calloc(1, sizeof(*s));

	if (!s)
		return fail(&l->why, -ENOMEM, "egress is out of memory");
	egress.setup.ledger->bytes_out += strlen(name);
	snprintf(s->name, sizeof(s->name), "%s", name);
	s->type = type;
	s->patience_ms = NEVER;
	s->era = era;
	list_init(&s->waiting);
	list_append(&searches, &s->node);
	task_init(&s->task, search_run);
	ask_init(&s->first, s->name, type, &s->task);
	ask_init(&s->second, s->name, ns_t_aaaa, &s->task);
	task_wake(&s->task);
	return search_join(l, s);
}

void lookup_start(struct lookup *l, const char *name, uint16_t type, struct task *task)
{
	const struct entry *known = dns_is_address_type(type) ? recall(name) : NULL;

	*l = (struct lookup){ .reply = BUF_INIT(DNS_REPLY_MAX), .task = task };
	if (known) {
		l->addresses = known->addresses;
	} else if (dns_is_address_type(type)) {
		l->result = search_for(l, name, ns_t_a);
	} else if (dns_is_relayed_type(type)) {
		l->result = search_for(l, name, type);
	} else {
		struct dns_query query = dns_query(name, type, 0);

		if (dns_put_relayed(&query, span_of(NULL, 0), &l->reply) < 0)
			l->result = fail(&l->why, -ENOMEM, "egress is out of memory");
	}
}

void lookup_done(struct lookup *l)
{
	if (l->search) {
		list_remove(&l->node);
		if (list_empty(&l->search->waiting))
			search_free(l->search);
	}
	l->search = NULL;
	buf_done(&l->reply);
}
