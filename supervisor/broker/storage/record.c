#include "supervisor/broker/storage/record.h"

#include <stdio.h>

/* These are stored as numbers. */
_Static_assert(ITEM_PAUSED == 0 && ITEM_CHECKPOINT == 1 && ITEM_VOLUME == 2, "kinds");
_Static_assert(TIMEOUT_KILL == 0 && TIMEOUT_PAUSE == 1 && TIMEOUT_PAUSE_DISK == 2, "timeouts");
_Static_assert(VOLUME_READ_ONLY == 0 && VOLUME_LAYERED == 1 && VOLUME_WRITABLE == 2, "modes");
_Static_assert(TRANSIT_LEAVING == 1 && TRANSIT_LEFT == 2 && TRANSIT_ARRIVING == 3, "stages");
_Static_assert(CREDENTIAL_SWAP == 0 && CREDENTIAL_SET == 1 && CREDENTIAL_AWS == 2, "credentials");

struct layout {
	uint32_t version;
	struct record record;
	struct sandbox *sandbox;
	bool has_wish;
	struct standing *standing;
	struct span levels;
	struct egress_wish wish;
};

static uint8_t room[ITEM_RECORD_MAX];
static size_t room_used;

/* None of these may call a function that lays out a message, however alike they are today. */

static void credential_layout(struct wire *w, struct credential *c)
{
	wire_count(w, &c->kind, CREDENTIAL_AWS);
	wire_bool(w, &c->stored);
	WIRE_TEXT(w, c->name);
	WIRE_TEXT(w, c->variable);
	WIRE_TEXT(w, c->placeholder);
	wire_strings(w, &c->hosts, RULES_BYTES_MAX);
	WIRE_TEXT(w, c->header);
	wire_span(w, &c->value, SECRET_VALUE_MAX);
	wire_u64(w, &c->expires_ms);
}

static void wish_layout(struct wire *w, struct egress_wish *wish)
{
	wire_bool(w, &wish->with_default);
	wire_strings(w, &wish->allow, RULES_BYTES_MAX);
	wire_strings(w, &wish->deny, RULES_BYTES_MAX);
	wire_count(w, &wish->limits.connections, EGRESS_CONNECTIONS_MAX);
	wire_u32(w, &wish->limits.opens_per_s);
	wire_u64(w, &wish->limits.bytes_per_s);
	wire_u64(w, &wish->limits.bytes_out);
	WIRE_TEXT(w, wish->proxy.host);
	wire_u16(w, &wish->proxy.port);
	WIRE_TEXT(w, wish->proxy.user);
	WIRE_TEXT(w, wish->proxy.password);
	wire_bool(w, &wish->proxy.tls);
	WIRE_TEXT(w, wish->proxy.server_name);
	wire_span(w, &wish->proxy.ca, EGRESS_CA_MAX);
	wire_bool(w, &wish->names_dns_servers);
	wire_strings(w, &wish->dns_servers, RULES_BYTES_MAX);
	wire_count(w, &wish->credential_count, CREDENTIALS_MAX);
	for (uint32_t i = 0; i < wish->credential_count; i++)
		credential_layout(w, &wish->credentials[i]);
}

static void sandbox_layout(struct wire *w, struct sandbox *s)
{
	struct sandbox_record *r = &s->record;

	WIRE_TEXT(w, r->id);
	WIRE_TEXT(w, r->template);
	wire_u64(w, &r->started_ms);
	wire_u64(w, &r->ends_ms);
	wire_bounded(w, &s->life_ms, SANDBOX_LIFE_MAX_MS);
	wire_bounded(w, &s->sent_bytes, SENT_BYTES_MAX);
	wire_u32(w, &r->cpus);
	wire_u64(w, &r->memory_bytes);
	wire_u64(w, &r->disk_bytes);
	wire_bool(w, &r->private_ports);
	WIRE_TEXT(w, r->host_mask);
	WIRE_TEXT(w, r->access_token);
	WIRE_TEXT(w, r->traffic_token);
	wire_count(w, &r->lifecycle.on_timeout, TIMEOUT_PAUSE_DISK);
	wire_bool(w, &r->lifecycle.auto_resume);
	wire_bounded(w, &r->lifecycle.retention_ms, SANDBOX_RETENTION_MAX_MS);
	wire_bool(w, &s->foreign);
	WIRE_TEXT(w, s->idempotency.key);
	WIRE_TEXT(w, s->idempotency.digest);
	wire_strings(w, &r->metadata, SANDBOX_METADATA_MAX);
	wire_count(w, &r->mounts.count, BAYS);
	for (struct volume_mount *v = r->mounts.at; v < r->mounts.at + r->mounts.count; v++) {
		WIRE_TEXT(w, v->name);
		WIRE_TEXT(w, v->path);
		wire_count(w, &v->mode, VOLUME_WRITABLE);
		WIRE_TEXT(w, v->id);
		wire_u64(w, &v->generation);
	}
}

static void standing_layout(struct wire *w, struct standing *s, struct span *levels)
{
	WIRE_TEXT(w, s->maker.name);
	WIRE_TEXT(w, s->task);
	wire_count(w, &s->key_count, KEY_DEPTH_MAX);
	for (uint32_t i = 0; i < s->key_count; i++)
		WIRE_TEXT(w, s->keys[i]);
	wire_bounded(w, &s->expires_ms, INT64_MAX);
	wire_count(w, &s->labels, LABELS_ALL);
	WIRE_TEXT(w, s->template);
	wire_span(w, levels, STANDING_LEVELS_BYTES_MAX);
}

static void transit_layout(struct wire *w, struct record *r)
{
	wire_count(w, &r->transit.stage, TRANSIT_ARRIVING);
	WIRE_TEXT(w, r->transit.node);
	wire_bounded(w, &r->transit.ticket, INT64_MAX);
	wire_bool(w, &r->vouched);
}

static bool version_is_known(uint32_t version)
{
	return version >= 1 && version <= RECORD_VERSION;
}

static uint32_t version_for(const struct record *r)
{
	const struct standing *s = r->sandbox ? r->sandbox->standing : NULL;

	if (r->transit.stage != TRANSIT_NONE || r->vouched)
		return 3;
	if (r->kind == ITEM_VOLUME)
		return r->labels ? 2 : 1;
	return s && (s->maker.name[0] || s->task[0] || s->key_count || s->labels ||
		     s->level_count || strcmp(s->template, r->sandbox->record.template) != 0) ?
		       2 :
		       1;
}

static void layout_fields(struct wire *w, void *message)
{
	struct layout *l = message;

	wire_u32(w, &l->version);
	wire_check(w, version_is_known(l->version));
	wire_count(w, &l->record.kind, ITEM_VOLUME);
	WIRE_TEXT(w, l->record.name);
	if (l->version >= 3)
		transit_layout(w, &l->record);
	if (l->record.kind == ITEM_VOLUME) {
		WIRE_TEXT(w, l->record.token);
		if (l->version >= 2)
			wire_count(w, &l->record.labels, LABELS_ALL);
		return;
	}
	wire_bool(w, &l->record.renamed);
	wire_bool(w, &l->record.stale_memory);
	sandbox_layout(w, l->sandbox);
	wire_bool(w, &l->has_wish);
	if (l->has_wish)
		wish_layout(w, &l->wish);
	if (l->version >= 2)
		standing_layout(w, l->standing, &l->levels);
}

void record_wipe(void)
{
	explicit_bzero(room, room_used);
	room_used = 0;
}

bool record_encode(const struct record *r, struct span *bytes, struct refusal *obstacle)
{
	struct buf out = { room, 0, sizeof(room), room, sizeof(room) };
	static struct layout l;

	record_wipe();
	l.version = version_for(r);
	l.record = *r;
	l.standing = r->sandbox ? r->sandbox->standing : NULL;
	l.levels = l.standing ? buf_span(&l.standing->levels) : span_of(NULL, 0);
	l.sandbox = r->sandbox;
	l.has_wish = r->sandbox && r->sandbox->wish;
	wish_open(l.has_wish ? r->sandbox->wish : NULL, &l.wish);

	int result = wire_encode(layout_fields, &l, &out);

	wish_close(&l.wish);
	room_used = result < 0 ? sizeof(room) : out.len;
	*bytes = buf_span(&out);
	return result == 0 ||
	       refuse(obstacle, REFUSED_INVALID,
		      "the sandbox's metadata, network, policies and volumes' paths are over %llu KiB "
		      "together, which is more than a save holds; give it fewer network rules",
		      ITEM_RECORD_MAX / KIB);
}

int record_parse(struct span bytes, const char *tenant, struct record *r, struct error *err)
{
	cleanup_standing struct standing *standing = standing_plain(tenant);
	struct sandbox model = { .standing = standing };
	cleanup_wish struct wish *wish = NULL;
	static struct layout l;

	memset(&l, 0, offsetof(struct layout, wish));
	l.version = RECORD_VERSION;
	l.sandbox = &model;
	l.standing = standing;

	int result = standing ? wire_decode(layout_fields, &l, bytes) : -ENOMEM;

	if (result == 0)
		result = standing_set_levels(standing, l.levels);
	if (result == 0 && l.has_wish)
		result = wish_new(tenant, &l.wish, &wish);
	wish_close(&l.wish);
	l.sandbox = NULL;
	l.standing = NULL;
	if (!version_is_known(l.version))
		return fail(err, -EBADMSG, "its record's format is %u, and this node knows 1 to %d",
			    l.version, RECORD_VERSION);
	if (result < 0 && result != -ENOMEM)
		return fail(err, -EBADMSG, "its record is malformed");
	model.wish = wish;
	snprintf(model.record.tenant, sizeof(model.record.tenant), "%s", tenant);
	if (result == 0 && !standing->template[0])
		memcpy(standing->template, model.record.template, sizeof(standing->template));
	if (result < 0 || (l.record.kind != ITEM_VOLUME &&
			   (!sandbox_equip(&model) || !(l.record.sandbox = sandbox_copy(&model)))))
		return fail(err, -ENOMEM, "the broker is out of memory");
	*r = l.record;
	return 0;
}

void record_done(struct record *r)
{
	sandbox_free(r->sandbox);
	r->sandbox = NULL;
}
