#include "supervisor/gateway/storage/stored_json.h"

#include "lib/policy/labels.h"
#include "lib/text/json_strings.h"
#include "lib/text/json_time.h"

static json_t *own_fields(const struct stored *s)
{
	if (s->kind == ITEM_VOLUME)
		return json_pack("{s:I,s:I,s:o,s:o}", "size_bytes", s->size_bytes, "generation",
				 s->generation, "writer", text_or_null(s->sandbox), "labels",
				 labels_json(s->labels));
	return json_pack("{s:o,s:o,s:b}", "sandbox", text_or_null(s->sandbox), "template",
			 text_or_null(s->template), "disk_only", !s->has_memory);
}

json_t *stored_json(const struct stored *s)
{
	static const char *const kinds[ITEM_KINDS] = {
		[ITEM_PAUSED] = "sandbox",
		[ITEM_CHECKPOINT] = "checkpoint",
		[ITEM_VOLUME] = "volume",
		[ITEM_TEMPLATE] = "template",
	};
	/* A paused sandbox is known by its own id, whichever save it is in. */
	const char *id = s->kind == ITEM_PAUSED && s->sandbox[0] ? s->sandbox : s->id;
	cleanup_json json_t *object =
		json_pack("{s:s,s:s,s:o,s:o,s:I,s:o}", "kind", kinds[s->kind], "id", id, "name",
			  text_or_null(s->name), "created_at", json_time(s->created_ms),
			  "stored_bytes", s->stored_bytes, "problem", text_or_null(s->problem));

	return json_object_update_new(object, own_fields(s)) == 0 ? json_incref(object) : NULL;
}

static json_t *transit_json(const struct transit *t)
{
	if (t->stage == TRANSIT_NONE)
		return json_null();
	return json_pack("{s:s,s:o,s:I}", "stage", transit_stage_names[t->stage], "node",
			 text_or_null(t->node), "ticket", t->ticket);
}

json_t *holding_json(const struct holding *h)
{
	cleanup_json json_t *volumes = json_array();
	struct stored stored = h->stored;

	stored.kind = h->kind;
	for (uint32_t i = 0; i < h->volume_count; i++)
		if (json_array_append_new(volumes, text_or_null(h->volumes[i])) < 0)
			return NULL;

	cleanup_json json_t *object = stored_json(&stored);
	json_t *more = json_pack("{s:s,s:I,s:o,s:O,s:o,s:o}", "item", stored.id, "resume_ms",
				 h->resume_ms, "tenant", text_or_null(h->tenant), "volumes",
				 volumes, "stamp", text_or_null(h->stamp), "transit",
				 transit_json(&h->transit));

	return json_object_update_new(object, more) == 0 ? json_incref(object) : NULL;
}

json_t *e2b_snapshot_json(const struct stored *s)
{
	return json_pack("{s:s,s:[s*]}", "snapshotID", s->id, "names", s->name[0] ? s->name : NULL);
}

json_t *e2b_volume_json(const struct stored *s)
{
	return json_pack("{s:s,s:s}", "volumeID", s->id, "name", s->name);
}

static json_t *share_json(const struct storage_usage *u, enum item_kind kind)
{
	return json_pack("{s:I,s:I}", "count", (json_int_t)u->kinds[kind].count, "stored_bytes",
			 u->kinds[kind].stored_bytes);
}

json_t *usage_json(const struct storage_usage *u)
{
	json_t *quota = u->quota_bytes > INT64_MAX ? json_null() :
						     json_integer((json_int_t)u->quota_bytes);

	return json_pack("{s:s,s:o,s:I,s:o,s:o,s:o,s:o,s:o,s:o}", "tenant", u->tenant,
			 "quota_bytes", quota, "charged_bytes", u->charged_bytes, "paused",
			 share_json(u, ITEM_PAUSED), "checkpoints", share_json(u, ITEM_CHECKPOINT),
			 "volumes", share_json(u, ITEM_VOLUME), "templates",
			 share_json(u, ITEM_TEMPLATE), "layers", share_json(u, ITEM_LAYER),
			 "uploads", share_json(u, ITEM_UPLOAD));
}
