#include "supervisor/broker/access/docket.h"

#include <sys/random.h>

#include "lib/clock.h"
#include "lib/list_sort.h"
#include "lib/log.h"
#include "lib/text/hex.h"
#include "supervisor/broker/state_file.h"

static const struct state_format format = {
	.noun = "approval",
	.suffix = ".approval",
	.magic = "kilnappr",
	.version = 1,
	.max_bytes = APPROVAL_ENCODED_MAX,
};

struct tally {
	size_t count, bytes;
};

static void count(struct tally *t, const struct matter *matter)
{
	t->count++;
	t->bytes += sizeof(*matter) + matter->len;
}

void docket_init(struct docket *d)
{
	*d = (struct docket){ .last_asked_ms = 0 };
	list_init(&d->matters);
}

void docket_remove(struct matter *matter)
{
	list_remove(&matter->node);
	free(matter);
}

void docket_done(struct docket *d)
{
	list_for_each(struct matter, matter, &d->matters)
		docket_remove(matter);
}

static struct matter *matter_new(struct span encoded)
{
	struct matter *matter = malloc(sizeof(*matter) + encoded.len);

	if (!matter)
		return NULL;
	*matter = (struct matter){ .open = true, .len = encoded.len };
	list_init(&matter->node);
	memcpy(matter->bytes, encoded.data, encoded.len);
	if (wire_decode(approval_fields, &matter->approval, span_of(matter->bytes, matter->len)) ==
	    0)
		return matter;
	free(matter);
	return NULL;
}

static const char *source_of(const struct approval *a)
{
	return a->guest[0] ? a->guest : a->sandbox;
}

static bool has_room(const struct docket *d, const struct matter *fresh, struct refusal *obstacle)
{
	const struct approval *a = &fresh->approval;
	struct tally node = { 0 }, tenant = { 0 }, sandbox = { 0 };

	count(&node, fresh);
	tenant = sandbox = node;
	list_for_each(struct matter, matter, &d->matters) {
		if (!matter->open)
			continue;
		count(&node, matter);
		if (strcmp(matter->approval.tenant, a->tenant) == 0)
			count(&tenant, matter);
		if (source_of(a)[0] && strcmp(source_of(&matter->approval), source_of(a)) == 0)
			count(&sandbox, matter);
	}
	if (sandbox.count > SANDBOX_APPROVALS_MAX)
		return refuse(obstacle, REFUSED_NOT_APPROVED,
			      "this needs approval, and a sandbox has at most %d approvals open",
			      SANDBOX_APPROVALS_MAX);
	if (tenant.count > TENANT_APPROVALS_MAX || tenant.bytes > TENANT_APPROVAL_BYTES_MAX)
		return refuse(obstacle, REFUSED_NOT_APPROVED,
			      "this needs approval, and a tenant has at most %d approvals open, "
			      "of %llu MiB in all",
			      TENANT_APPROVALS_MAX, TENANT_APPROVAL_BYTES_MAX / MIB);
	return (node.count <= NODE_APPROVALS_MAX && node.bytes <= NODE_APPROVAL_BYTES_MAX) ||
	       refuse(obstacle, REFUSED_NOT_APPROVED,
		      "this needs approval, and a node has at most %d approvals open, "
		      "of %llu MiB in all",
		      NODE_APPROVALS_MAX, NODE_APPROVAL_BYTES_MAX / MIB);
}

struct matter *docket_add(struct docket *d, const char *node_name, const struct approval *model,
			  struct refusal *obstacle)
{
	cleanup_buf struct buf bytes = BUF_INIT(APPROVAL_ENCODED_MAX);
	uint8_t random[APPROVAL_RANDOM_BYTES];
	struct approval a = *model;

	if (getrandom(random, sizeof(random), 0) != sizeof(random)) {
		refuse(obstacle, REFUSED_BUSY, "make an approval's id: %m");
		return NULL;
	}
	hex_encode(stpcpy(a.id, node_name), random, sizeof(random));
	a.asked_ms = MAX(realtime_ms(), d->last_asked_ms + 1);

	struct matter *matter = wire_encode(approval_fields, &a, &bytes) < 0 ?
					NULL :
					matter_new(buf_span(&bytes));

	if (!matter) {
		refuse_no_memory(obstacle);
		return NULL;
	}
	if (!has_room(d, matter, obstacle)) {
		docket_remove(matter);
		return NULL;
	}
	matter->deadline_ms = monotonic_ms() + a.timeout_ms;
	d->last_asked_ms = a.asked_ms;
	list_append(&d->matters, &matter->node);
	return matter;
}

static int home_of(int dir, const struct approval *a)
{
	return a->deed.kind == DEED_CONNECT ? -1 : dir;
}

int docket_store(int dir, const struct approval *a, struct error *err)
{
	return state_file_write(home_of(dir, a), &format, a->id, approval_fields, a, err);
}

int docket_unstore(int dir, const struct approval *a, struct error *err)
{
	return state_file_remove(home_of(dir, a), &format, a->id, err);
}

void docket_close(int dir, struct matter *matter, enum approval_state state)
{
	struct approval *a = &matter->approval;
	struct error err;

	if (state_file_unlink(home_of(dir, a), &format, a->id, &err) < 0)
		log_line("%s", err.text);
	a->state = state;
	matter->open = false;
}

void docket_trim(struct docket *d)
{
	struct tally closed = { 0 };

	for (struct list *at = d->matters.prev; at != &d->matters;) {
		struct matter *matter = container_of(at, struct matter, node);

		at = at->prev;
		if (matter->open)
			continue;
		count(&closed, matter);
		if (closed.count > CLOSED_APPROVALS_MAX || closed.bytes > CLOSED_APPROVAL_BYTES_MAX)
			docket_remove(matter);
	}
}

struct matter *docket_find(const struct docket *d, const char *id)
{
	list_for_each(struct matter, matter, &d->matters)
		if (strcmp(matter->approval.id, id) == 0)
			return matter;
	return NULL;
}

struct matter *docket_find_open(const struct docket *d, const char *digest)
{
	list_for_each(struct matter, matter, &d->matters)
		if (matter->open && strcmp(matter->approval.digest, digest) == 0)
			return matter;
	return NULL;
}

struct loading {
	struct docket *docket;
	int dir;
};

static int load(void *arg, const char *name, struct span record, const char *damage)
{
	const struct loading *l = arg;
	struct matter *matter = damage || record.len == 0 ? NULL : matter_new(record);
	uint64_t now_ms = realtime_ms();
	struct error err;

	if (damage && state_file_is_in_doubt(&format, name)) {
		log_line("the approval %s cannot be read: %s", name, damage);
		return 0;
	}
	if (!matter || strcmp(matter->approval.id, name) != 0 ||
	    matter->approval.state > APPROVAL_DENIED) {
		log_line("the approval %s is dropped: %s", name,
			 damage ?: "its fields are not an open approval's");
		free(matter);
		state_file_unlink(l->dir, &format, name, &err);
		return 0;
	}

	const struct approval *a = &matter->approval;
	uint64_t waited_ms = MAX(now_ms, a->asked_ms) - a->asked_ms;

	matter->deadline_ms = monotonic_ms() + a->timeout_ms - MIN(waited_ms, a->timeout_ms);
	l->docket->last_asked_ms = MAX(l->docket->last_asked_ms, a->asked_ms);
	list_append(&l->docket->matters, &matter->node);
	return 0;
}

static int compare(const struct list *a, const struct list *b)
{
	uint64_t first = container_of(a, struct matter, node)->approval.asked_ms;
	uint64_t second = container_of(b, struct matter, node)->approval.asked_ms;

	return (first > second) - (first < second);
}

void docket_load(struct docket *d, int dir)
{
	struct error err;

	if (state_files_each(dir, &format, load, &(struct loading){ d, dir }, &err) < 0)
		log_line("%s", err.text);
	list_sort(&d->matters, compare);
}
