#include "supervisor/broker/sandbox/sandboxes.h"

#include <poll.h>
#include <strings.h>
#include <sys/random.h>

#include "lib/linux/sealed.h"
#include "lib/list_sort.h"
#include "lib/text/hex.h"
#include "supervisor/broker/storage/catalog.h"

/* Fewer of a token's digits may be there by chance, and give nothing away. */
#define TOKEN_START_MIN 12

_Static_assert(HEX_SIZE(TOKEN_BYTES) < TOKEN_SIZE, "a token that was cut to fit is none of ours");

struct sandbox *sandbox_copy(const struct sandbox *model)
{
	struct span metadata = model->record.metadata;
	struct sandbox *s = malloc(sizeof(*s) + metadata.len);

	if (!s)
		return NULL;
	*s = *model;
	list_init(&s->node);
	s->door = s->lease = -1;
	s->entry = NULL;
	s->save[0] = '\0';
	s->asleep = s->record.paused = false;
	s->retry_ms = s->pause_faults = s->record.expires_ms = 0;
	wish_hold(s->wish);
	standing_hold(s->standing);
	if (metadata.len > 0)
		memcpy(s->metadata, metadata.data, metadata.len);
	s->record.metadata.data = s->metadata;
	return s;
}

bool token_make(char token[TOKEN_SIZE], struct refusal *obstacle)
{
	uint8_t random[TOKEN_BYTES];

	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return refuse(obstacle, REFUSED_BUSY, "make a token: %m");
	hex_encode(token, random, sizeof(random));
	return true;
}

bool sandbox_make_tokens(struct sandbox_record *record, struct refusal *obstacle)
{
	return token_make(record->access_token, obstacle) &&
	       token_make(record->traffic_token, obstacle);
}

static void hide_token(char *text, const char *token)
{
	while ((text = memmem(text, strlen(text), token, TOKEN_START_MIN)))
		for (const char *at = token; *at && *text == *at; at++)
			*text++ = '*';
}

void sandbox_hide_tokens(const struct sandbox *s, char *text)
{
	hide_token(text, s->record.access_token);
	hide_token(text, s->record.traffic_token);
}

bool sandbox_is_alive(const struct sandbox *s)
{
	return poll(&(struct pollfd){ .fd = s->door }, 1, 0) == 0;
}

static bool is_within(uint64_t bytes, uint64_t min, uint64_t max, uint64_t unit)
{
	return bytes >= min && bytes <= max && bytes % unit == 0;
}

bool sandbox_size_is_sound(uint32_t cpus, uint64_t memory_bytes, uint64_t disk_bytes)
{
	return is_within(cpus, 1, SANDBOX_CPUS_MAX, 1) &&
	       is_within(memory_bytes, SANDBOX_MEMORY_MIN, SANDBOX_MEMORY_MAX,
			 SANDBOX_MEMORY_UNIT) &&
	       is_within(disk_bytes, SANDBOX_DISK_MIN, SANDBOX_DISK_MAX, SANDBOX_DISK_UNIT);
}

static bool size_fits(const struct sandbox_order *order, const struct template_status *t,
		      struct refusal *obstacle)
{
	return ((!order->cpus || order->cpus == t->cpus) &&
		(!order->memory_bytes || order->memory_bytes == t->memory_bytes)) ||
	       refuse(obstacle, REFUSED_NOT_SUPPORTED,
		      "a size other than the template's is not supported: "
		      "%s has cpuCount %u and memoryMB %llu",
		      t->name, t->cpus, t->memory_bytes / MIB);
}

struct sandbox *sandbox_new(const struct broker_msg *create, const struct template_status *template,
			    struct refusal *obstacle)
{
	const struct sandbox_order *order = &create->order;
	struct sandbox model = {
		.life_ms = order->life_ms,
		.ask_id = create->id,
		.idempotency = order->idempotency,
		.record = { .cpus = template->cpus,
			    .memory_bytes = template->memory_bytes,
			    .disk_bytes = template->disk_bytes,
			    .private_ports = order->private_ports,
			    .lifecycle = order->lifecycle,
			    .metadata = order->metadata },
	};
	struct sandbox_record *record = &model.record;

	if (!size_fits(order, template, obstacle) || !sandbox_make_tokens(record, obstacle))
		return NULL;
	memcpy(record->template, template->name, sizeof(record->template));
	memcpy(record->tenant, create->peer.tenant, TENANT_NAME_MAX);
	memcpy(record->host_mask, order->host_mask, sizeof(record->host_mask));

	struct sandbox *s = sandbox_copy(&model);

	if (!s)
		refuse_no_memory(obstacle);
	return s;
}

bool sandbox_equip(struct sandbox *s)
{
	struct standing *standing = s->standing;

	memcpy(standing->sandbox, s->record.id, sizeof(standing->sandbox));
	standing->cpus = s->record.cpus;
	standing->memory_bytes = s->record.memory_bytes;
	standing->disk_bytes = s->record.disk_bytes;
	standing_set_wish(standing, s->wish);
	return standing_set_mounts(standing, &s->record.mounts);
}

struct sandbox_record sandbox_shown(const struct sandbox *s)
{
	struct sandbox_record record = s->record;

	record.labels = s->standing->labels;
	return record;
}

void sandbox_free(struct sandbox *s)
{
	if (!s)
		return;
	list_remove(&s->node);
	close_fd(&s->door);
	close_fd(&s->lease);
	wish_drop(&s->wish);
	standing_drop(&s->standing);
	free(s);
}

static void sealed_fields(struct wire *w, void *message)
{
	struct sandbox *s = message;

	wire_u64(w, &s->deadline_ms);
	wire_u64(w, &s->life_ms);
	wire_u64(w, &s->sent_bytes);
	WIRE_TEXT(w, s->save);
	wire_bool(w, &s->asleep);
	wire_bool(w, &s->foreign);
	idempotency_fields(w, &s->idempotency);
	sandbox_record_fields(w, &s->record);
}

int sandbox_seal(const struct sandbox *s)
{
	cleanup_buf struct buf bytes = BUF_INIT(SANDBOX_PAGE_BYTES);

	return wire_encode(sealed_fields, s, &bytes) ?: sealed_new(buf_span(&bytes));
}

struct sandbox *sandbox_unseal(int fd)
{
	cleanup_buf struct buf bytes = BUF_INIT(SANDBOX_PAGE_BYTES);
	struct sandbox model = { .serial = 0 };

	if (sealed_read(fd, &bytes) < 0 || wire_decode(sealed_fields, &model, buf_span(&bytes)) < 0)
		return NULL;

	struct sandbox *s = sandbox_copy(&model);

	if (s) {
		memcpy(s->save, model.save, sizeof(s->save));
		s->asleep = model.asleep;
	}
	return s;
}

static const struct sandbox_record *record_at(const struct list *node)
{
	return &container_of(node, struct sandbox, node)->record;
}

/* Negative if the record's place is the earlier. */
static int compare(const struct sandbox_record *record, uint64_t started_ms, const char *id)
{
	if (record->started_ms != started_ms)
		return record->started_ms < started_ms ? -1 : 1;
	return strcmp(record->id, id);
}

int sandboxes_compare(const struct list *a, const struct list *b)
{
	return compare(record_at(a), record_at(b)->started_ms, record_at(b)->id);
}

void sandboxes_add(struct list *table, struct sandbox *s)
{
	list_remove(&s->node);
	list_insert_sorted(table, &s->node, sandboxes_compare);
}

struct sandbox *sandboxes_find(struct list *table, const char *tenant, const char *id)
{
	list_for_each(struct sandbox, s, table)
		if (sandbox_belongs(s, tenant) && strcasecmp(s->record.id, id) == 0)
			return s;
	return NULL;
}

/* Both are sorted by name, so one walk does it however many pairs there are. */
static bool has_pairs(struct span metadata, struct span wanted)
{
	struct cursor own = cursor_of(metadata), rest = cursor_of(wanted);
	const char *name, *value, *own_name = NULL, *own_value = NULL;

	while (metadata_next(&rest, &name, &value)) {
		while (!own_name || strcmp(own_name, name) != 0)
			if (!metadata_next(&own, &own_name, &own_value))
				return false;
		if (strcmp(own_value, value) != 0)
			return false;
	}
	return true;
}

static bool passes(const struct sandbox_record *record, const struct sandbox_filter *filter)
{
	int order = compare(record, filter->after.started_ms, filter->after.id);

	return !(record->paused ? filter->without_paused : filter->without_running) &&
	       (!filter->after.id[0] || (filter->oldest_first ? order > 0 : order < 0)) &&
	       record->started_ms >= filter->started_from_ms &&
	       (!filter->template[0] || strcmp(record->template, filter->template) == 0) &&
	       has_pairs(record->metadata, filter->metadata);
}

static void listed_fields(struct wire *w, void *message)
{
	struct sandbox_record record = sandbox_shown(message);

	record.access_token[0] = record.traffic_token[0] = '\0';
	sandbox_record_fields(w, &record);
}

struct walk {
	const struct list *table, *at;
};

static void step(struct walk *walk, bool forwards)
{
	walk->at = forwards ? walk->at->next : walk->at->prev;
}

/* The next of the two tables' sandboxes, or NULL. One that is in both has the same place in each. */
static const struct sandbox *next_of(struct walk *running, struct walk *paused, bool forwards)
{
	int order = running->at == running->table ?
			    1 :
		    paused->at == paused->table ?
			    -1 :
			    sandboxes_compare(running->at, paused->at) * (forwards ? 1 : -1);
	struct walk *first = order <= 0 ? running : paused;

	if (first->at == first->table)
		return NULL;

	const struct sandbox *s = container_of(first->at, struct sandbox, node);

	step(first, forwards);
	if (order == 0)
		step(paused, forwards);
	return s;
}

int sandboxes_page(const struct list *running, const struct list *paused,
		   const struct viewer *viewer, const struct sandbox_filter *filter,
		   struct buf *page)
{
	struct walk walks[] = { { running, running }, { paused, paused } };
	uint32_t count = 0;

	step(&walks[0], filter->oldest_first);
	step(&walks[1], filter->oldest_first);
	for (const struct sandbox *s; (s = next_of(&walks[0], &walks[1], filter->oldest_first));) {
		if (!viewer_sees(viewer, s->standing) || (s->entry && s->entry->doomed) ||
		    !passes(&s->record, filter))
			continue;

		int r = count++ < filter->limit ? wire_encode(listed_fields, s, page) : -EMSGSIZE;

		if (r < 0)
			return r == -EMSGSIZE ? 1 : r;
	}
	return 0;
}
