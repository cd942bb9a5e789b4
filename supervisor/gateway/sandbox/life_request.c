#include "supervisor/gateway/sandbox/life_request.h"

#include <stdio.h>

#include "lib/msg/agent_msg.h"
#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_digest.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/network/wish_request.h"
#include "supervisor/gateway/policy/own_policy.h"
#include "supervisor/gateway/sandbox/proxy_head.h"
#include "supervisor/gateway/sandbox/save_request.h"
#include "supervisor/gateway/storage/mounts_json.h"
#include "supervisor/gateway/template/template_request.h"

#define LIFE_MAX_S (SANDBOX_LIFE_MAX_MS / 1000)
#define LIFE_DEFAULT_S (SANDBOX_LIFE_DEFAULT_MS / 1000)
/* What E2B's older routes take when they are given no time. */
#define OLD_LIFE_DEFAULT_S 15

/* A field of which kiln can honour one value only. No other type is let through as that. */
struct fixed_field {
	const char *name;
	enum {
		ONLY_ABSENT,
		ONLY_FALSE,
		ONLY_TRUE,
		ONLY_EMPTY
	} value;
	const char *why;
};

static int check_fixed(const json_t *object, const char *prefix, const struct fixed_field *field,
		       struct problem *problem)
{
	for (; field->name; field++) {
		const json_t *value = field_of(object, field->name);
		bool empty = json_is_array(value) ?
				     json_array_size(value) == 0 :
				     json_is_object(value) && !json_object_size(value);

		if (!value || (field->value == ONLY_FALSE && json_is_false(value)) ||
		    (field->value == ONLY_TRUE && json_is_true(value)) ||
		    (field->value == ONLY_EMPTY && empty))
			continue;
		if ((field->value == ONLY_FALSE || field->value == ONLY_TRUE) &&
		    !json_is_boolean(value))
			return problem_invalid(problem, "%s%s must be true or false", prefix,
					       field->name);
		return problem_set(problem, PROBLEM_NOT_SUPPORTED, "%s%s%s is not supported: %s",
				   prefix, field->name, json_is_false(value) ? ": false" : "",
				   field->why);
	}
	return 0;
}

/* The same for the members of a member, which must all be among the names. */
static int check_part(const json_t *body, const char *name, const char *const *names,
		      const struct fixed_field *fixed, struct problem *problem)
{
	json_t *part = field_of(body, name);
	char prefix[32];

	if (part && !json_is_object(part))
		return problem_invalid(problem, "%s must be an object", name);
	snprintf(prefix, sizeof(prefix), "%s.", name);
	return json_check_members(part, names, name, problem) ?:
		       check_fixed(part, prefix, fixed, problem);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int metadata_read(json_t *object, struct buf *out, struct problem *problem)
{
	size_t count = 0;
	int r = 0;

	if (object && !json_is_object(object))
		return problem_invalid(problem, "metadata must be an object of names and strings");

	cleanup_free const char **names = calloc(json_object_size(object) + 1, sizeof(*names));

	if (!names)
		return problem_no_memory(problem);
	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
		names[count++] = json_object_iter_key(at);
	qsort(names, count, sizeof(*names), by_name);
	for (size_t i = 0; r == 0 && i < count; i++) {
		const char *value = field_string(json_object_get(object, names[i]));

		if (!value)
			return problem_invalid(problem,
					       "metadata[\"%.200s\"] must be a string with no NUL",
					       names[i]);
		r = buf_put_string(out, names[i]) ?: buf_put_string(out, value);
	}
	if (r == -EMSGSIZE)
		return problem_invalid(problem, "metadata is over %llu bytes in all",
				       SANDBOX_METADATA_MAX);
	return field_check_room(r, problem);
}

static int read_env(json_t *body, const char *field, struct buf *env, struct problem *problem)
{
	int r = field_env(field_of(body, field), field, env, problem);

	/* field_env() knows only the larger bound of a command's. */
	if (env->len > CREATE_ENV_MAX)
		return problem_invalid(problem, "%s is over %llu bytes in all", field,
				       CREATE_ENV_MAX);
	return r;
}

static int read_v1(struct create_request *request, json_t *body, struct problem *problem)
{
	static const char *const names[] = { "template", "timeout_ms", "env",
					     "metadata", "private",    "network",
					     "secrets",	 "volumes",    LIFECYCLE_V1_FIELDS,
					     "cwd",	 "policy",     NULL };
	struct sandbox_order *order = &request->order;

	order->life_ms = SANDBOX_LIFE_DEFAULT_MS;
	if (json_check_members(body, names, "the request", problem) < 0 ||
	    field_name(body, "template", order->template, sizeof(order->template), problem) < 0 ||
	    field_number(field_of(body, "timeout_ms"), "timeout_ms", 1, SANDBOX_LIFE_MAX_MS,
			 &order->life_ms, problem) < 0 ||
	    field_name(body, "cwd", request->cwd, sizeof(request->cwd), problem) < 0 ||
	    field_flag(body, "private", &order->private_ports, problem) < 0 ||
	    lifecycle_read_v1(body, &order->lifecycle, problem) < 0 ||
	    wish_read_v1(body, &request->wish, problem) < 0)
		return -EINVAL;
	return read_env(body, "env", &request->env, problem);
}

/* It goes into a header. */
static int check_host_mask(const char *mask, struct problem *problem)
{
	while (*(mask += strspn(mask, HOST_CHARACTERS))) {
		if (strncmp(mask, PORT_MARK, strlen(PORT_MARK)) != 0)
			return problem_invalid(problem,
					       "maskRequestHost must be a host, with or without a "
					       "port, in which " PORT_MARK " may stand");
		mask += strlen(PORT_MARK);
	}
	return 0;
}

static int read_network(struct sandbox_order *order, json_t *body, struct problem *problem)
{
	static const char *const names[] = {
		"allowPublicTraffic",
		"maskRequestHost",
		"denyOut",
		"allowOut",
		"rules",
		"egressProxy",
		"dnsServers",
		"httpsPorts",
		"exposeLocalhostPorts",
		NULL,
	};
	static const struct fixed_field fixed[] = {
		{ "httpsPorts", ONLY_EMPTY, "a sandbox's servers are spoken to in plain HTTP" },
		{ "exposeLocalhostPorts", ONLY_TRUE, "every port is reached by loopback" },
		{ 0 },
	};
	json_t *network = field_of(body, "network");
	bool is_public = true;

	if (check_part(body, "network", names, fixed, problem) < 0 ||
	    field_flag(network, "allowPublicTraffic", &is_public, problem) < 0 ||
	    field_name(network, "maskRequestHost", order->host_mask, sizeof(order->host_mask),
		       problem) < 0 ||
	    check_host_mask(order->host_mask, problem) < 0)
		return -EINVAL;
	order->private_ports = !is_public;
	return 0;
}

static int check_e2b_features(json_t *body, struct problem *problem)
{
	static const struct fixed_field fixed[] = {
		{ "mcp", ONLY_ABSENT, "there is no MCP gateway" },
		{ 0 },
	};
	static const struct fixed_field iam[] = {
		{ "tokens", ONLY_EMPTY, "sandboxes have no workload identity" },
		{ 0 },
	};
	bool either;

	/* Some releases always send it. Every sandbox has a token. */
	if (field_flag(body, "secure", &either, problem) < 0 ||
	    check_fixed(body, "", fixed, problem) < 0)
		return -EINVAL;
	return check_part(body, "iam", (const char *[]){ "tokens", NULL }, iam, problem);
}

static int read_e2b(struct create_request *request, uint64_t life_s, json_t *body,
		    struct problem *problem)
{
	static const char *const names[] = {
		"templateID",
		"timeout",
		"metadata",
		"envVars",
		"cpuCount",
		"memoryMB",
		"network",
		"allow_internet_access",
		"secure",
		"autoPause",
		"autoPauseMemory",
		"autoResume",
		"pausedRetentionSeconds",
		"volumeMounts",
		"mcp",
		"iam",
		NULL,
	};
	struct sandbox_order *order = &request->order;
	uint64_t cpus = 0, memory_mb = 0;

	if (json_check_members(body, names, "the request", problem) < 0 ||
	    check_e2b_features(body, problem) < 0 || read_network(order, body, problem) < 0 ||
	    lifecycle_read_e2b(body, &order->lifecycle, problem) < 0 ||
	    wish_read_e2b(body, &request->wish, problem) < 0 ||
	    reference_field(body, "templateID", DIALECT_E2B, order->template, problem) < 0 ||
	    field_number(field_of(body, "timeout"), "timeout", 1, LIFE_MAX_S, &life_s, problem) <
		    0 ||
	    field_number(field_of(body, "cpuCount"), "cpuCount", 1, INT32_MAX, &cpus, problem) <
		    0 ||
	    field_number(field_of(body, "memoryMB"), "memoryMB", 1, INT32_MAX, &memory_mb,
			 problem) < 0)
		return -EINVAL;
	order->life_ms = life_s * 1000;
	order->cpus = cpus;
	order->memory_bytes = memory_mb * MIB;
	return read_env(body, "envVars", &request->env, problem);
}

/* Secret values are left out: whether a repeat conflicts would tell if a guess at one was right. */
static int read_key(struct idempotency *idempotency, const char *key, json_t *body,
		    struct problem *problem)
{
	if (!key)
		return 0;
	if (field_copy(key, "Idempotency-Key", idempotency->key, sizeof(idempotency->key),
		       problem) < 0)
		return -EINVAL;

	cleanup_json json_t *plain = wish_without_values(body);

	return field_check_room(json_digest(plain, idempotency->digest), problem);
}

int create_request_read(struct create_request *request, enum create_api api, json_t *body,
			const char *key, struct problem *problem)
{
	uint64_t life_s = api == CREATE_E2B_OLD ? OLD_LIFE_DEFAULT_S : LIFE_DEFAULT_S;

	*request = (struct create_request){ .metadata = BUF_INIT(SANDBOX_METADATA_MAX),
					    .env = BUF_INIT(SIZE_MAX / 2) };
	if ((api == CREATE_V1 ? read_v1(request, body, problem) :
				read_e2b(request, life_s, body, problem)) < 0 ||
	    mounts_read(body, api == CREATE_V1 ? DIALECT_V1 : DIALECT_E2B, &request->mounts,
			problem) < 0 ||
	    metadata_read(field_of(body, "metadata"), &request->metadata, problem) < 0 ||
	    own_policy_read(body, &request->policy, problem) < 0)
		return -EINVAL;
	request->order.metadata = buf_span(&request->metadata);
	return read_key(&request->order.idempotency, key, body, problem);
}

void create_request_done(struct create_request *request)
{
	buf_done(&request->metadata);
	buf_done(&request->env);
	buf_done(&request->policy);
	buf_wipe(&request->wish);
}

int life_request_read(enum life_api api, json_t *body, struct sandbox_use *use,
		      struct problem *problem)
{
	static const struct {
		const char *names[6];		  /* the time's comes first */
		uint64_t unit_ms, min, otherwise; /* with nothing otherwise, it is required */
	} forms[] = {
		[LIFE_V1_TIMEOUT] = { { "timeout_ms" }, .unit_ms = 1, .min = 1 },
		[LIFE_V1_RESUME] = { { "timeout_ms", "from_disk" },
				     .unit_ms = 1,
				     .min = 1,
				     .otherwise = SANDBOX_LIFE_DEFAULT_MS },
		[LIFE_E2B_TIMEOUT] = { { "timeout" }, .unit_ms = 1000 },
		[LIFE_E2B_CONNECT] = { { "timeout", "memory", "cpuCount", "memoryMB" },
				       .unit_ms = 1000,
				       .otherwise = LIFE_DEFAULT_S },
		[LIFE_E2B_RESUME] = { { "timeout", "memory", "cpuCount", "memoryMB", "autoPause" },
				      .unit_ms = 1000,
				      .otherwise = OLD_LIFE_DEFAULT_S },
		[LIFE_E2B_REFRESH] = { { "duration" },
				       .unit_ms = 1000,
				       .otherwise = OLD_LIFE_DEFAULT_S },
	};
	static const struct fixed_field resume[] = {
		{ "autoPause", ONLY_FALSE, "a sandbox keeps the lifecycle of its create" },
		{ "cpuCount", ONLY_ABSENT, "a sandbox keeps its size" },
		{ "memoryMB", ONLY_ABSENT, "a sandbox keeps its size" },
		{ 0 },
	};
	const char *name = forms[api].names[0];
	uint64_t units = forms[api].otherwise;
	bool from_disk = false, with_memory = true;

	if (json_check_members(body, forms[api].names, "the request", problem) < 0 ||
	    check_fixed(body, "", resume, problem) < 0 ||
	    field_flag(body, "from_disk", &from_disk, problem) < 0 ||
	    field_flag(body, "memory", &with_memory, problem) < 0 ||
	    field_number(field_of(body, name), name, forms[api].min,
			 SANDBOX_LIFE_MAX_MS / forms[api].unit_ms, &units, problem) < 0)
		return -EINVAL;
	if (!field_of(body, name) && !units)
		return problem_invalid(problem, "%s is required", name);
	use->life_ms = units * forms[api].unit_ms;
	use->from_disk = from_disk || !with_memory;
	return 0;
}
