#include "supervisor/broker/authorise.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "lib/clock.h"
#include "lib/json_bytes.h"
#include "lib/log.h"

#define TROUBLE_GAP_MS 10000

static const struct {
	const char *name;
	bool changes; /* its record reaches the disk first */
	bool recovers;
} actions[ADMIN_ACTIONS] = {
	[ADMIN_CONFIG_GET] = { "config.get", .recovers = true },
	[ADMIN_CONFIG_APPLY] = { "config.apply", .changes = true, .recovers = true },
	[ADMIN_CONFIG_CONFIRM] = { "config.confirm", .changes = true, .recovers = true },
	[ADMIN_CERTIFICATE_GET] = { "certificate.get", .recovers = true },
	[ADMIN_CERTIFICATE_SET] = { "certificate.set", .changes = true, .recovers = true },
	[ADMIN_REVOCATIONS_GET] = { "revocations.get", .recovers = true },
	[ADMIN_REVOKE] = { "revoke", .changes = true, .recovers = true },
	[ADMIN_REBOOT] = { "reboot", .changes = true, .recovers = true },
	[ADMIN_POWEROFF] = { "poweroff", .changes = true, .recovers = true },
	[ADMIN_SELFTEST] = { "selftest", .changes = true },
	[ADMIN_LOGS] = { "logs", .recovers = true },
	[ADMIN_SUPPORT] = { "support", .recovers = true },
};

static const struct {
	const char *name;
	bool plain; /* it changes nothing, and shows no file */
} uses[SANDBOX_ACTIONS] = {
	[USE_INFO] = { "info", .plain = true },
	[USE_HEALTH] = { "health", .plain = true },
	[USE_CONNECT] = { .name = "connect" },
	[USE_TIMEOUT] = { .name = "timeout" },
	[USE_KILL] = { .name = "kill" },
	[USE_NETWORK] = { "network.get", .plain = true },
	[USE_NETWORK_SET] = { .name = "network.set" },
	[USE_METRICS] = { "metrics", .plain = true },
	[USE_LOGS] = { "log", .plain = true },
	[USE_EXEC] = { .name = "exec" },
	[USE_PROCESS_LIST] = { "process.list", .plain = true },
	[USE_PROCESS_ATTACH] = { .name = "process.attach" },
	[USE_PROCESS_INPUT] = { .name = "process.input" },
	[USE_PROCESS_SIGNAL] = { .name = "process.signal" },
	[USE_PROCESS_RESIZE] = { .name = "process.resize" },
	[USE_FILE_READ] = { .name = "file.read" },
	[USE_FILE_WRITE] = { .name = "file.write" },
	[USE_FILE_STAT] = { .name = "file.stat" },
	[USE_FILE_LIST] = { .name = "file.list" },
	[USE_FILE_MKDIR] = { .name = "file.mkdir" },
	[USE_FILE_MOVE] = { .name = "file.move" },
	[USE_FILE_REMOVE] = { .name = "file.remove" },
	[USE_FILE_WATCH] = { .name = "file.watch" },
	[USE_PORT] = { .name = "port" },
};

static const char *const kinds[] = {
	[OPERATION_NODE] = "node",
	[OPERATION_RUN] = "run",
	[OPERATION_CREATE] = "create",
	[OPERATION_LIST] = "list",
	[OPERATION_EXPIRE] = "expire",
	[OPERATION_END] = "end",
	[OPERATION_EGRESS] = "egress",
	[OPERATION_ASSUME] = "role.assume",
	[OPERATION_PAUSE] = "expire.pause",
	[OPERATION_RESUME] = "resume",
	[OPERATION_PUBLISH] = "template.publish",
	[OPERATION_BUILD_FAILED] = "build.fail",
};

static const struct {
	const char *name;
	bool plain, removes;
	bool has_kind; /* the request's kind counts */
} storage_actions[STORAGE_ACTIONS] = {
	[STORAGE_PAUSE] = { .name = "pause" },
	[STORAGE_CHECKPOINT] = { .name = "checkpoint" },
	[STORAGE_ROLLBACK] = { .name = "rollback" },
	[STORAGE_FORK] = { .name = "fork" },
	[STORAGE_RETAIN] = { .name = "retention" },
	[STORAGE_LIST] = { "storage.list", .plain = true, .has_kind = true },
	[STORAGE_SHOW] = { "storage.get", .plain = true, .has_kind = true },
	[STORAGE_REMOVE] = { "storage.delete", .removes = true, .has_kind = true },
	[STORAGE_MAKE_VOLUME] = { .name = "volume.create" },
	[STORAGE_READ] = { .name = "volume.read" },
	[STORAGE_WRITE] = { .name = "volume.write" },
	[STORAGE_PUSH] = { .name = "volume.push" },
	[STORAGE_COMMIT] = { .name = "volume.commit" },
	[STORAGE_EXPORT] = { "export", .has_kind = true },
	[STORAGE_IMPORT] = { .name = "import" },
	[STORAGE_USAGE] = { "storage.usage", .plain = true },
	[STORAGE_ERASE] = { "erase", .removes = true },
};

static const struct {
	const char *name;
	bool plain, removes;
	bool has_size;
} template_actions[TEMPLATE_ACTIONS] = {
	[TEMPLATE_LIST] = { "template.list", .plain = true },
	[TEMPLATE_SHOW] = { "template.get", .plain = true },
	[TEMPLATE_RESIZE] = { "template.resize", .has_size = true },
	[TEMPLATE_TAG] = { .name = "template.tag" },
	[TEMPLATE_UNTAG] = { .name = "template.untag" },
	[TEMPLATE_REMOVE] = { "template.delete", .removes = true },
	[TEMPLATE_BUILD_NEW] = { "build.create", .has_size = true },
	[TEMPLATE_BUILD_START] = { .name = "build.start" },
	[TEMPLATE_BUILD_SHOW] = { "build.get", .plain = true },
	[TEMPLATE_BUILD_CANCEL] = { "build.cancel", .removes = true },
	[TEMPLATE_UPLOAD_FIND] = { "upload.get", .plain = true },
	[TEMPLATE_UPLOAD] = { .name = "upload" },
};

static const char *const item_kinds[ITEM_KINDS] = {
	[ITEM_PAUSED] = "sandbox",
	[ITEM_CHECKPOINT] = "checkpoint",
	[ITEM_VOLUME] = "volume",
};

static const char *const volume_modes[VOLUME_MODES] = {
	[VOLUME_READ_ONLY] = "read-only",
	[VOLUME_LAYERED] = "layered",
	[VOLUME_WRITABLE] = "writable",
};

static const char *const secret_actions[SECRET_ACTIONS] = {
	[SECRET_LIST] = "secret.list",	[SECRET_GET] = "secret.get",
	[SECRET_PUT] = "secret.set",	[SECRET_CREATE] = "secret.set",
	[SECRET_UPDATE] = "secret.set", [SECRET_DELETE] = "secret.delete",
};

static const char *const callers[CALLERS] = {
	[CALLER_ANONYMOUS] = "anonymous",
	[CALLER_PREVIEW] = "preview",
};

bool refuse(struct refusal *refusal, enum refusal_reason reason, const char *format, ...)
{
	va_list args;

	refusal->reason = reason;
	va_start(args, format);
	vsnprintf(refusal->message, sizeof(refusal->message), format, args);
	va_end(args);
	return false;
}

bool peer_is_welcome(const struct trust *trust, const struct peer *peer, struct refusal *refusal)
{
	if (!trust)
		return refuse(refusal, REFUSED_NOT_READY,
			      "the node does not know yet which certificates are revoked");
	if (trust_revokes(trust, peer))
		return refuse(refusal, REFUSED_REVOKED, "the client certificate has been revoked");
	/* A connection can outlive the certificate that opened it. */
	if (clock_ns(CLOCK_REALTIME) / NS_PER_S > peer->not_after_s)
		return refuse(refusal, REFUSED_EXPIRED, "the client certificate has expired");
	if (!tenant_name_is_sound(peer->tenant))
		return refuse(refusal, REFUSED_FORBIDDEN,
			      "the client certificate's O must name a tenant, in 1 to %d letters, "
			      "digits, spaces, dots, dashes and underscores",
			      TENANT_NAME_MAX);
	if (strcasecmp(peer->role, "operator") != 0 && strcasecmp(peer->role, "client") != 0)
		return refuse(refusal, REFUSED_FORBIDDEN,
			      "the client certificate's OU must name a role: operator or client");
	return true;
}

bool peer_is_operator(const struct peer *peer)
{
	return strcasecmp(peer->role, "operator") == 0;
}

static bool role_suffices(const struct operation *op, struct refusal *refusal)
{
	return op->kind != OPERATION_ADMIN || peer_is_operator(op->peer) ||
	       refuse(refusal, REFUSED_FORBIDDEN,
		      "this needs the role operator, and the client certificate's OU is %s",
		      op->peer->role);
}

static const char *name_of(const struct operation *op)
{
	if (op->traits)
		return op->traits->name;
	if (op->kind == OPERATION_SECRET)
		return secret_actions[op->secret->action];
	if (op->kind == OPERATION_STORAGE)
		return storage_actions[op->storage->action].name;
	if (op->kind == OPERATION_TEMPLATE)
		return template_actions[op->library->action].name;
	if (op->kind == OPERATION_ADMIN)
		return actions[op->action].name;
	return op->kind == OPERATION_USE ? uses[op->use->action].name : kinds[op->kind];
}

static bool is_own(const struct operation *op)
{
	if (op->traits)
		return op->traits->roles == 0;
	return op->kind == OPERATION_EXPIRE || op->kind == OPERATION_END ||
	       op->kind == OPERATION_PAUSE || op->kind == OPERATION_EGRESS ||
	       op->kind == OPERATION_ASSUME || op->kind == OPERATION_BUILD_FAILED;
}

static bool ends_sandbox(const struct operation *op)
{
	return op->kind == OPERATION_EXPIRE || op->kind == OPERATION_END ||
	       (op->kind == OPERATION_USE && op->use->action == USE_KILL);
}

static bool changes_secret(const struct operation *op)
{
	return op->secret && secret_action_changes(op->secret->action);
}

static bool is_plain_read(const struct operation *op)
{
	if (op->kind == OPERATION_SECRET)
		return !changes_secret(op);
	if (op->kind == OPERATION_STORAGE)
		return storage_actions[op->storage->action].plain;
	if (op->kind == OPERATION_TEMPLATE)
		return template_actions[op->library->action].plain;
	return op->kind == OPERATION_NODE || op->kind == OPERATION_LIST ||
	       (op->kind == OPERATION_USE && uses[op->use->action].plain);
}

bool ration_allows(struct ration *ration)
{
	uint64_t now_ms = monotonic_ms();

	if (now_ms >= ration->until_ms) {
		ration->until_ms = now_ms + RATION_MS;
		ration->used = 0;
	}
	if (ration->used == RATION_RECORDS) {
		ration->omitted++;
		return false;
	}
	ration->used++;
	return true;
}

static bool changes_node(const struct operation *op)
{
	return changes_secret(op) || (op->storage && op->storage->action == STORAGE_ERASE) ||
	       (op->kind == OPERATION_ADMIN && actions[op->action].changes);
}

static bool changes_network(const struct operation *op)
{
	return op->kind == OPERATION_USE && op->use->action == USE_NETWORK_SET;
}

/* Absent text is left out. Returns whether all is well. */
static bool add(json_t *record, const char *name, const char *text)
{
	return !text || json_object_set_new(record, name, json_from_lossy(span_text(text))) == 0;
}

/* So is 0. */
static bool add_number(json_t *record, const char *name, uint64_t number)
{
	return !number || json_object_set_new(record, name, json_integer((json_int_t)number)) == 0;
}

static bool add_holder(json_t *record, const struct peer *peer)
{
	return add(record, "role", peer->role) && add(record, "name", peer->name) &&
	       add(record, "serial", peer->serial) && add(record, "issuer", peer->issuer);
}

static bool add_use(json_t *record, const struct sandbox_use *use)
{
	return add(record, "caller", callers[use->pass.caller]) &&
	       add_number(record, "port", use->port);
}

static bool add_secret(json_t *record, const struct operation *op)
{
	return add(record, "secret", op->secret_name) &&
	       add(record, "for_tenant", op->secret->tenant[0] ? op->secret->tenant : NULL);
}

static bool add_storage(json_t *record, const struct storage_request *q)
{
	return add(record, "caller", callers[q->caller]) &&
	       add(record, "kind",
		   storage_actions[q->action].has_kind ? item_kinds[q->kind] : NULL) &&
	       add_number(record, "retention_ms", q->retention_ms) &&
	       add(record, "for_tenant", q->tenant[0] ? q->tenant : NULL);
}

static bool add_tags(json_t *record, struct span tags)
{
	json_t *list = tags.len > 0 ? json_array() : NULL;
	bool whole = tags.len == 0 || json_object_set_new(record, "tags", list) == 0;
	const char *tag;

	for (struct cursor rest = cursor_of(tags); whole && cursor_string(&rest, &tag) == 0;)
		whole = json_array_append_new(list, json_from_lossy(span_text(tag))) == 0;
	return whole;
}

static bool add_size(json_t *record, const struct template_size *size)
{
	return add_number(record, "cpus", size->cpus) &&
	       add_number(record, "memory_bytes", size->memory_bytes) &&
	       add_number(record, "disk_bytes", size->disk_bytes) &&
	       (size->warm == WARM_UNSTATED ||
		json_object_set_new(record, "warm", json_integer(size->warm)) == 0);
}

/* Neither a token nor a recipe's digest is for the log. */
static bool add_library(json_t *record, const struct template_request *q)
{
	return add(record, "caller", callers[q->caller]) &&
	       (!q->shared || json_object_set_new(record, "shared", json_true()) == 0) &&
	       add_tags(record, q->tags) &&
	       (!template_actions[q->action].has_size || add_size(record, &q->size)) &&
	       add(record, "upload", q->upload[0] ? q->upload : NULL) &&
	       add_number(record, "bytes", q->bytes);
}

static bool add_mounts(json_t *record, const struct volume_mounts *mounts)
{
	if (!mounts || mounts->count == 0)
		return true;

	json_t *list = json_array();
	bool whole = json_object_set_new(record, "volumes", list) == 0;

	for (const struct volume_mount *v = mounts->at; whole && v < mounts->at + mounts->count;
	     v++) {
		json_t *one = json_object();

		whole = json_array_append_new(list, one) == 0 && add(one, "name", v->name) &&
			add(one, "path", v->path) && add(one, "mode", volume_modes[v->mode]);
	}
	return whole;
}

static int record(struct audit *audit, const struct operation *op, const struct refusal *refusal,
		  struct error *err)
{
	cleanup_json json_t *r = json_object();
	bool whole =
		add(r, "tenant", is_own(op) && !op->peer->tenant[0] ? NULL : op->peer->tenant) &&
		(is_own(op) || add_holder(r, op->peer)) && add(r, "action", name_of(op)) &&
		add(r, "outcome", refusal ? "refused" : "allowed") &&
		add(r, "sandbox",
		    refusal && !op->use && !op->storage && !is_own(op) ? NULL : op->sandbox) &&
		(!op->secret || add_secret(r, op)) && add(r, "template", op->template) &&
		(!op->use || add_use(r, op->use)) && add_number(r, "timeout_ms", op->life_ms) &&
		add(r, "command", op->command) && add(r, "detail", op->detail) &&
		(!op->storage || add_storage(r, op->storage)) && add(r, "source", op->source) &&
		(!op->library || add_library(r, op->library)) && add(r, "build", op->build) &&
		add(r, "item", op->item) && add(r, "item_name", op->item_name) &&
		add_mounts(r, op->mounts) && add(r, "host", op->host) &&
		add_number(r, "port", op->port) &&
		(refusal || !op->wish || wish_describe(op->wish, r)) &&
		add(r, "reason", refusal ? refusal->message : NULL) &&
		add_number(r, "omitted", op->ration ? op->ration->omitted : 0);

	if (!whole)
		return fail(err, -ENOMEM, "there is no memory for an audit record");
	return !refusal && (changes_node(op) || changes_network(op)) ?
		       audit_record_synced(audit, r, err) :
		       audit_record(audit, r, err);
}

/* The console stands in for the log: for every change, and now and then for the rest. */
static void report_unrecorded(const struct operation *op, bool goes_ahead, const struct error *err)
{
	const char *detail = op->secret_name	 ?:
				     op->item	 ?:
				     op->detail	 ?:
				     op->library ? op->template :
						   NULL;
	static uint64_t next_ms;

	if (!(goes_ahead && (changes_node(op) || ends_sandbox(op) || op->storage || op->library))) {
		if (monotonic_ms() < next_ms)
			return;
		next_ms = monotonic_ms() + TROUBLE_GAP_MS;
	}
	if (goes_ahead && (ends_sandbox(op) || op->kind == OPERATION_PAUSE))
		log_line("%s; the sandbox %s ends unrecorded (%s)", err->text, op->sandbox,
			 name_of(op));
	else if (goes_ahead)
		log_line("%s; %s by the %s %s (serial %s) goes ahead unrecorded%s%s", err->text,
			 name_of(op), op->peer->role, op->peer->name, op->peer->serial,
			 detail ? ": " : "", detail ?: "");
	else
		log_line("%s", err->text);
}

bool authorise(struct audit *audit, const struct trust *trust, const struct operation *op,
	       struct refusal *refusal)
{
	bool allowed = is_own(op) ||
		       (peer_is_welcome(trust, op->peer, refusal) && role_suffices(op, refusal));
	bool recovers =
		ends_sandbox(op) || op->kind == OPERATION_PAUSE ||
		(op->secret && op->secret->action == SECRET_DELETE) ||
		(op->kind == OPERATION_STORAGE && storage_actions[op->storage->action].removes) ||
		(op->kind == OPERATION_TEMPLATE && template_actions[op->library->action].removes) ||
		(op->kind == OPERATION_ADMIN && actions[op->action].recovers);
	struct error err;

	if (allowed && op->obstacle) {
		*refusal = *op->obstacle;
		allowed = false;
	}
	/* To ask after a sandbox that has gone is how a client learns that it has. */
	if (is_plain_read(op) &&
	    (allowed || refusal->reason == REFUSED_NO_SANDBOX ||
	     refusal->reason == REFUSED_NO_SECRET || refusal->reason == REFUSED_NO_CHECKPOINT ||
	     refusal->reason == REFUSED_NO_VOLUME || refusal->reason == REFUSED_PAUSED ||
	     refusal->reason == REFUSED_NO_TEMPLATE || refusal->reason == REFUSED_NO_BUILD))
		return allowed;
	/* While the log is in trouble, an operation that would be omitted must not get by on that. */
	if (op->ration && !audit->trouble.text[0] && !ration_allows(op->ration))
		return allowed;
	if (record(audit, op, allowed ? NULL : refusal, &err) == 0) {
		if (op->ration)
			op->ration->omitted = 0;
		return allowed;
	}
	report_unrecorded(op, allowed && recovers, &err);
	return allowed && (recovers || refuse(refusal, REFUSED_UNRECORDED, "%s", err.text));
}
