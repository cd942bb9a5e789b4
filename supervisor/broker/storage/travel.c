#include "supervisor/broker/storage/travel.h"

#include <strings.h>

#include "lib/msg/key_msg.h"
#include "lib/secret.h"
#include "lib/text/ascii.h"
#include "supervisor/broker/network/admit.h"
#include "supervisor/broker/storage/catalog.h"
#include "supervisor/broker/volume/mount_rules.h"

#define PORT_MARK "${PORT}"

static bool strip_wish(struct sandbox *s, struct refusal *obstacle)
{
	static struct egress_wish w;
	struct wish *stripped;
	uint32_t count = 0;

	wish_open(s->wish, &w);
	wish_close(&w);
	for (uint32_t i = 0; i < w.credential_count; i++) {
		struct credential c = w.credentials[i];

		if (c.kind != CREDENTIAL_SET) {
			c.stored = true;
			c.value.len = 0;
		}
		if (c.kind != CREDENTIAL_SET || header_is_shown(&c))
			w.credentials[count++] = c;
	}
	w.credential_count = count;
	if (wish_new(s->record.tenant, &w, &stripped) < 0)
		return refuse_no_memory(obstacle);
	wish_drop(&s->wish);
	s->wish = stripped;
	return true;
}

bool travel_strip(struct record *r, struct refusal *obstacle)
{
	struct sandbox *s = r->sandbox;

	r->token[0] = '\0';
	r->transit = (struct transit){ .stage = TRANSIT_NONE };
	r->vouched = false;
	if (!s)
		return true;
	s->record.access_token[0] = s->record.traffic_token[0] = '\0';
	s->idempotency = (struct idempotency){ .key = "" };
	if (!standing_make_anonymous(s->standing))
		return refuse_no_memory(obstacle);
	return !s->wish || strip_wish(s, obstacle);
}

static bool made_of(const char *text, const char *characters)
{
	return !text[strspn(text, characters)];
}

static bool is_text(struct span bytes)
{
	json_t *string = json_stringn(bytes.len > 0 ? (const char *)bytes.data : "", bytes.len);

	json_decref(string);
	return string;
}

static bool metadata_is_sound(struct span metadata)
{
	struct cursor rest = cursor_of(metadata);
	const char *name, *value, *last = NULL;

	for (; rest.left > 0; last = name)
		if (!metadata_next(&rest, &name, &value) || (last && strcmp(last, name) >= 0))
			return false;
	return is_text(metadata);
}

/* It goes into a header. */
static bool host_mask_is_sound(const char *mask)
{
	while (*(mask += strspn(mask, ALPHANUMERIC ".-_:[]"))) {
		if (strncmp(mask, PORT_MARK, strlen(PORT_MARK)) != 0)
			return false;
		mask += strlen(PORT_MARK);
	}
	return true;
}

static bool volumes_are_sound(const struct volume_mounts *mounts)
{
	struct refusal unused;

	for (const struct volume_mount *v = mounts->at; v < mounts->at + mounts->count; v++)
		if (!volume_name_is_sound(v->name, &unused) || !is_text(span_text(v->path)))
			return false;
	return mounts_are_sound(mounts, &unused);
}

static bool each_passes(struct span strings, int (*add)(struct buf *, const char *, struct error *))
{
	cleanup_buf struct buf list = BUF_INIT(RULES_BYTES_MAX);
	struct error unused;
	const char *text;

	for (struct cursor rest = cursor_of(strings); cursor_string(&rest, &text) == 0;)
		if (!is_printable(span_text(text)) || add(&list, text, &unused) < 0)
			return false;
	return true;
}

static int add_address(struct buf *list, const char *text, struct error *err)
{
	struct ip ip;

	(void)err;
	return ip_parse(text, &ip) ?: buf_put_string(list, text);
}

/* A short placeholder would have egress find one in any header. */
static bool credential_is_sound(const struct credential *c)
{
	struct error unused;

	if (c->kind == CREDENTIAL_SET)
		return !c->stored && secret_header_check(c->header, &unused) == 0 &&
		       strcasecmp(c->name, c->header) == 0 && !c->variable[0] &&
		       !c->placeholder[0] && header_is_shown(c) &&
		       secret_value_check(c->value, &unused) == 0 && is_text(c->value) &&
		       c->hosts.len > 0 && each_passes(c->hosts, secret_hosts_add);
	return c->stored && c->value.len == 0 && secret_name_check(c->name, &unused) == 0 &&
	       c->variable[0] && made_of(c->variable, ALPHANUMERIC "_") && placeholder_is_sound(c);
}

static bool proxy_is_sound(const struct egress_proxy *proxy)
{
	char name[HOST_NAME_SIZE];
	struct error unused;
	struct ip ip;

	if (!proxy->host[0])
		return !proxy->user[0] && !proxy->server_name[0] && proxy->ca.len == 0;
	return proxy->port && is_text(span_text(proxy->user)) && is_text(proxy->ca) &&
	       (ip_parse(proxy->host, &ip) == 0 ||
		host_name_parse(span_text(proxy->host), name, &unused) == 0) &&
	       (!proxy->server_name[0] ||
		host_name_parse(span_text(proxy->server_name), name, &unused) == 0);
}

static bool wish_is_sound(const struct wish *wish)
{
	static struct egress_wish w;

	wish_open(wish, &w);

	bool sound = !w.proxy.password[0] && proxy_is_sound(&w.proxy) &&
		     w.limits.bytes_per_s <= INT64_MAX && w.limits.bytes_out <= INT64_MAX &&
		     each_passes(w.allow, rules_add) && each_passes(w.deny, rules_add) &&
		     each_passes(w.dns_servers, add_address);

	wish_close(&w);
	for (uint32_t i = 0; sound && i < w.credential_count; i++)
		sound = credential_is_sound(&w.credentials[i]);
	return sound;
}

/* Returns what is wrong with it, or NULL. */
static const char *fault_of(const struct sandbox *s, enum item_kind kind)
{
	const struct sandbox_record *r = &s->record;

	if (strlen(r->id) <= SANDBOX_ID_RANDOM || !made_of(r->id, ALPHANUMERIC))
		return "id";
	if (!r->template[0] || !made_of(r->template, ALPHANUMERIC "._-") ||
	    !made_of(s->standing->template, ALPHANUMERIC "._-"))
		return "template";
	if (!sandbox_size_is_sound(r->cpus, r->memory_bytes, r->disk_bytes))
		return "size";
	if (!host_mask_is_sound(r->host_mask))
		return "host mask";
	if (!metadata_is_sound(r->metadata))
		return "metadata";
	if (!volumes_are_sound(&r->mounts) ||
	    (kind == ITEM_CHECKPOINT && mounts_writable_bay(&r->mounts, NULL) >= 0))
		return "volumes";
	return s->wish && (kind == ITEM_CHECKPOINT || !wish_is_sound(s->wish)) ? "network" : NULL;
}

static bool name_is_sound(const struct record *r)
{
	struct refusal unused;

	if (r->kind == ITEM_VOLUME)
		return volume_name_is_sound(r->name, &unused);
	return !r->name[0] || (r->kind == ITEM_CHECKPOINT && item_name_is_sound(r->name, &unused));
}

static bool has_no_fault(const char *fault, struct refusal *obstacle)
{
	return !fault ||
	       refuse(obstacle, REFUSED_INVALID,
		      "the archive is not one that kiln wrote: its record is invalid (%s)", fault);
}

bool travel_vet(const struct record *r, struct refusal *obstacle)
{
	return has_no_fault(!name_is_sound(r) ? "name" :
			    r->sandbox	      ? fault_of(r->sandbox, r->kind) :
						NULL,
			    obstacle);
}

static bool own_values_are_sound(const struct wish *wish)
{
	static struct egress_wish w;
	struct error unused;

	wish_open(wish, &w);
	wish_close(&w);
	for (const struct credential *c = w.credentials; c < w.credentials + w.credential_count;
	     c++)
		if (!c->stored &&
		    (c->kind == CREDENTIAL_AWS || secret_header_check(c->header, &unused) < 0 ||
		     (c->value.len > 0 && secret_value_check(c->value, &unused) < 0) ||
		     c->hosts.len == 0 || !each_passes(c->hosts, rules_add)))
			return false;
	return true;
}

/* An ordinary archive has no tokens, and an empty one must never be taken for a sandbox's. */
static const char *private_fault_of(const struct record *r)
{
	const struct sandbox *s = r->sandbox;

	if (!s)
		return looks_like_token(r->token) ? NULL : "no token, as in an export";
	if (r->kind == ITEM_PAUSED && (!looks_like_token(s->record.access_token) ||
				       !looks_like_token(s->record.traffic_token)))
		return "no tokens, as in an export";
	for (uint32_t i = 0; i < s->standing->key_count; i++)
		if (!looks_like_key_id(s->standing->keys[i]))
			return "keys";
	if (s->standing->task[0] && !task_is_sound(s->standing->task))
		return "task";
	for (uint32_t i = 0; i < s->record.mounts.count; i++)
		if (!made_of(s->record.mounts.at[i].id, ITEM_ID_ALPHABET) ||
		    s->record.mounts.at[i].generation > INT64_MAX)
			return "volumes";
	if (s->record.started_ms > INT64_MAX / 2 || s->record.ends_ms > INT64_MAX / 2)
		return "times";
	return s->wish && !own_values_are_sound(s->wish) ? "secrets" : NULL;
}

bool travel_vet_private(const struct record *r, struct refusal *obstacle)
{
	return has_no_fault(private_fault_of(r), obstacle);
}
