/* No reply names a domain: that would override E2B_DOMAIN, and only the tunnel knows the right one. */
#include "supervisor/gateway/sandbox/life_json.h"

#include "lib/policy/labels.h"
#include "lib/text/json_time.h"
#include "supervisor/gateway/json/json_join.h"
#include "supervisor/gateway/network/network_json.h"
#include "supervisor/gateway/sandbox/save_request.h"
#include "supervisor/gateway/storage/mounts_json.h"

static const char *unless_empty(const char *text)
{
	return text[0] ? text : NULL;
}

json_t *metadata_json(struct span metadata)
{
	cleanup_json json_t *object = json_object();
	struct cursor rest = cursor_of(metadata);
	const char *name, *value;

	while (metadata_next(&rest, &name, &value))
		if (json_object_set_new(object, name, json_string(value)) < 0)
			return NULL;
	return json_incref(object);
}

static const char *state_of(const struct sandbox_record *r)
{
	return r->paused ? "paused" : "running";
}

static json_t *retention_json(const struct sandbox_record *r, uint64_t unit_ms)
{
	uint64_t units = (r->lifecycle.retention_ms + unit_ms - 1) / unit_ms;

	return units ? json_integer((json_int_t)units) : json_null();
}

static json_t *expiry_json(const struct sandbox_record *r)
{
	return r->expires_ms ? json_time(r->expires_ms) : json_null();
}

static json_t *lifecycle_json(const struct sandbox_record *r)
{
	return json_pack("{s:s,s:b,s:o,s:o}", "on_timeout",
			 on_timeout_names[r->lifecycle.on_timeout], "auto_resume",
			 r->lifecycle.auto_resume, "retention_ms", retention_json(r, 1),
			 "expires_at", expiry_json(r));
}

json_t *sandbox_json(const struct sandbox_record *r)
{
	json_t *object = json_pack("{s:s,s:s,s:s,s:o,s:o,s:i,s:I,s:I,s:o,s:b,s:s*,s:s*}", "id",
				   r->id, "template", r->template, "state", state_of(r),
				   "started_at", json_time(r->started_ms), "ends_at",
				   json_time(r->ends_ms), "cpus", r->cpus, "memory_bytes",
				   r->memory_bytes, "disk_bytes", r->disk_bytes, "metadata",
				   metadata_json(r->metadata), "private", r->private_ports,
				   "access_token", unless_empty(r->access_token), "traffic_token",
				   unless_empty(r->traffic_token));

	object = json_joined(object,
			     json_pack("{s:o,s:o}", "volumes", mounts_json(&r->mounts, DIALECT_V1),
				       "labels", labels_json(r->labels)));
	return json_joined(object, lifecycle_json(r));
}

static json_t *e2b_common(const struct sandbox_record *r)
{
	size_t len = strlen(r->id), node_len = len - MIN(len, SANDBOX_ID_RANDOM);

	return json_pack("{s:s,s:s,s:s,s:s%,s:s,s:i,s:I,s:s*}", "sandboxID", r->id, "templateID",
			 r->template, "alias", r->template, "clientID", r->id, node_len,
			 "envdVersion", ENVD_VERSION, "cpuCount", r->cpus, "memoryMB",
			 r->memory_bytes / MIB, "envdAccessToken", unless_empty(r->access_token));
}

json_t *e2b_sandbox_json(const struct sandbox_record *r)
{
	return json_joined(e2b_common(r),
			   json_pack("{s:s}", "trafficAccessToken", r->traffic_token));
}

/* The Python SDK needs the two that are about paused sandboxes, even as null. */
json_t *e2b_listed_json(const struct sandbox_record *r)
{
	return json_joined(e2b_common(r),
			   json_pack("{s:s,s:o,s:o,s:I,s:o,s:o,s:o,s:o}", "state", state_of(r),
				     "startedAt", json_time(r->started_ms), "endAt",
				     json_time(r->ends_ms), "diskSizeMB", r->disk_bytes / MIB,
				     "metadata", metadata_json(r->metadata), "volumeMounts",
				     mounts_json(&r->mounts, DIALECT_E2B), "pausedRetentionSeconds",
				     retention_json(r, 1000), "expiresAt", expiry_json(r)));
}

json_t *e2b_detail_json(const struct sandbox_record *r, struct span view)
{
	json_t *inbound = json_pack("{s:b,s:b,s:s*}", "allowPublicTraffic", !r->private_ports,
				    "exposeLocalhostPorts", true, "maskRequestHost",
				    unless_empty(r->host_mask));
	bool has_internet = false;
	json_t *network = json_joined(inbound, e2b_network_json(view, &has_internet));

	return json_joined(e2b_listed_json(r),
			   json_pack("{s:b,s:o,s:{s:s,s:b}}", "allowInternetAccess", has_internet,
				     "network", network, "lifecycle", "onTimeout",
				     r->lifecycle.on_timeout == TIMEOUT_KILL ? "kill" : "pause",
				     "autoResume", r->lifecycle.auto_resume));
}
