#include "supervisor/gateway/template/template_json.h"

#include "lib/text/json_strings.h"
#include "lib/text/json_time.h"
#include "supervisor/gateway/json/json_join.h"
#include "supervisor/gateway/sandbox/life_json.h"
#include "supervisor/gateway/template/template_request.h"

/* The SDKs need a UUID even for a template of the configuration, which has no version. */
#define NIL_UUID "00000000-0000-0000-0000-000000000000"

json_t *version_json(const struct template_version *v)
{
	static const char *const owners[TEMPLATE_OWNERS] = {
		[OWNER_TENANT] = "tenant",
		[OWNER_SHARED] = "shared",
		[OWNER_NODE] = "node",
	};

	return json_pack("{s:s,s:o,s:s,s:o,s:i,s:I,s:I,s:i,s:o,s:I,s:o}", "name", v->name,
			 "version", text_or_null(v->version), "owner", owners[v->owner], "tags",
			 json_from_strings(v->tags), "cpus", v->size.cpus, "memory_bytes",
			 v->size.memory_bytes, "disk_bytes", v->size.disk_bytes, "warm",
			 v->size.warm, "created_at",
			 v->created_ms ? json_time(v->created_ms) : json_null(), "root_bytes",
			 v->root_bytes, "problem", text_or_null(v->problem));
}

json_t *build_json(const struct build_status *b)
{
	static const char *const states[BUILD_STATES] = {
		[BUILD_WAITING] = "waiting",
		[BUILD_RUNNING] = "running",
		[BUILD_READY] = "ready",
		[BUILD_FAILED] = "failed",
	};

	return json_pack("{s:s,s:s,s:o,s:s,s:o,s:o,s:o}", "id", b->id, "name", b->name, "tags",
			 json_from_strings(b->tags), "state", states[b->state], "version",
			 text_or_null(b->version), "problem", text_or_null(b->problem), "step",
			 b->state == BUILD_FAILED ? json_integer(b->step) : json_null());
}

void family_add(struct template_family *f, const struct template_version *v)
{
	bool is_default = v->owner == OWNER_NODE || tags_have(v->tags, DEFAULT_TAG);

	if (f->count == 0 || is_default) {
		f->main = *v;
		f->main.tags = span_of(NULL, 0);
	}
	f->has_default |= is_default;
	f->first_ms = f->count == 0 ? v->created_ms : MIN(f->first_ms, v->created_ms);
	f->last_ms = MAX(f->last_ms, v->created_ms);
	f->count++;
}

static const char *e2b_build_id(const struct template_version *v)
{
	return v->version[0] ? v->version : NIL_UUID;
}

const char *e2b_version_status(const struct template_version *v)
{
	return v->problem[0] ? "error" : "ready";
}

json_t *e2b_alias_json(const struct template_version *v)
{
	return json_pack("{s:s,s:b}", "templateID", v->name, "public", v->owner != OWNER_TENANT);
}

/* The node does not count a template's sandboxes, but the Python SDK needs those fields. */
static json_t *e2b_family_common(const struct template_family *f)
{
	const struct template_version *v = &f->main;

	return json_joined(e2b_alias_json(v),
			   json_pack("{s:[s],s:b,s:o,s:o,s:i,s:s,s:n,s:n,s:i}", "names", v->name,
				     "isDefault", v->owner == OWNER_NODE, "createdAt",
				     json_time(f->first_ms), "updatedAt", json_time(f->last_ms),
				     "buildCount", f->count, "buildStatus", e2b_version_status(v),
				     "createdBy", "lastSpawnedAt", "spawnCount", 0));
}

static json_t *e2b_size_json(const struct template_version *v)
{
	return json_pack("{s:s,s:i,s:I,s:I,s:s}", "buildID", e2b_build_id(v), "cpuCount",
			 v->size.cpus, "memoryMB", v->size.memory_bytes / MIB, "diskSizeMB",
			 v->size.disk_bytes / MIB, "envdVersion", ENVD_VERSION);
}

json_t *e2b_family_json(const struct template_family *f)
{
	return json_joined(json_joined(e2b_family_common(f), e2b_size_json(&f->main)),
			   json_pack("{s:[s]}", "aliases", f->main.name));
}

static json_t *e2b_untagged_json(const struct template_version *v)
{
	return json_joined(e2b_size_json(v),
			   json_pack("{s:s,s:o,s:o,s:o}", "status", e2b_version_status(v),
				     "createdAt", json_time(v->created_ms), "updatedAt",
				     json_time(v->created_ms), "finishedAt",
				     json_time(v->created_ms)));
}

json_t *e2b_family_detail_json(const struct template_family *f)
{
	if (!f->has_default)
		return e2b_family_common(f);
	return json_joined(e2b_family_common(f),
			   json_pack("{s:o}", "defaultBuild", e2b_untagged_json(&f->main)));
}

json_t *e2b_version_json(const struct template_version *v)
{
	return json_joined(e2b_untagged_json(v),
			   json_pack("{s:o}", "tags", json_from_strings(v->tags)));
}

json_t *e2b_tag_json(const struct template_version *v, const char *tag)
{
	return json_pack("{s:s,s:s,s:o}", "tag", tag, "buildID", e2b_build_id(v), "createdAt",
			 json_time(v->created_ms));
}

json_t *e2b_new_build_json(const struct build_status *b)
{
	return json_pack("{s:s,s:s,s:b,s:[s],s:[s],s:o}", "templateID", b->name, "buildID", b->id,
			 "public", false, "names", b->name, "aliases", b->name, "tags",
			 json_from_strings(b->tags));
}

/* The SDKs keep a stack trace for the source, for each step, and last for the start command. */
static json_t *e2b_step_json(const struct build_status *b)
{
	if (b->step == 0)
		return json_string("base");
	return b->step > b->step_count ? json_string("finalize") : json_sprintf("%u", b->step);
}

json_t *e2b_build_json(const struct build_status *b)
{
	static const char *const states[BUILD_STATES] = {
		[BUILD_WAITING] = "waiting",
		[BUILD_RUNNING] = "building",
		[BUILD_READY] = "ready",
		[BUILD_FAILED] = "error",
	};
	json_t *object = json_pack("{s:s,s:s,s:s}", "templateID", b->name, "buildID", b->id,
				   "status", states[b->state]);

	if (b->state != BUILD_FAILED)
		return object;
	return json_joined(object, json_pack("{s:{s:o,s:o}}", "reason", "message",
					     text_json(b->problem), "step", e2b_step_json(b)));
}
