#include "supervisor/broker/access/operation.h"

static const struct operation_traits kinds[] = {
	[OPERATION_NODE] = { "node", .plain = true },
	[OPERATION_RUN] = { .name = "run" },
	[OPERATION_CREATE] = { .name = "create" },
	[OPERATION_LIST] = { "list", .plain = true },
	[OPERATION_EXPIRE] = { "expire", .recovers = true },
	[OPERATION_END] = { "end", .recovers = true },
	[OPERATION_EGRESS] = { "egress", .metered = true },
	[OPERATION_ASSUME] = { .name = "role.assume" },
	[OPERATION_PAUSE] = { "expire.pause", .recovers = true },
	[OPERATION_RESUME] = { .name = "resume" },
	[OPERATION_PUBLISH] = { .name = "template.publish" },
	[OPERATION_BUILD_FAILED] = { .name = "build.fail" },
};

static const struct operation_traits admin_actions[ADMIN_ACTIONS] = {
	[ADMIN_CONFIG_GET] = { "config.get", .recovers = true },
	[ADMIN_CONFIG_APPLY] = { "config.apply", .synced = true, .recovers = true },
	[ADMIN_CONFIG_CONFIRM] = { "config.confirm", .synced = true, .recovers = true },
	[ADMIN_CERTIFICATE_GET] = { "certificate.get", .recovers = true },
	[ADMIN_CERTIFICATE_SET] = { "certificate.set", .synced = true, .recovers = true },
	[ADMIN_REVOCATIONS_GET] = { "revocations.get", .recovers = true },
	[ADMIN_REVOKE] = { "revoke", .synced = true, .recovers = true },
	[ADMIN_REBOOT] = { "reboot", .synced = true, .recovers = true },
	[ADMIN_POWEROFF] = { "poweroff", .synced = true, .recovers = true },
	[ADMIN_SELFTEST] = { "selftest", .synced = true },
	[ADMIN_UPDATE_START] = { "update.start", .synced = true, .recovers = true },
	[ADMIN_ROLLBACK] = { "update.rollback", .synced = true, .recovers = true },
	[ADMIN_DRAIN_GET] = { "drain.get", .recovers = true },
	[ADMIN_DRAIN] = { "drain", .synced = true, .recovers = true },
	[ADMIN_DRAIN_END] = { "drain.end", .synced = true, .recovers = true },
	[ADMIN_UPDATE] = { "update.write", .synced = true, .recovers = true },
	[ADMIN_UNLOCK] = { "unlock", .synced = true, .recovers = true },
	[ADMIN_CHANGE_KEY] = { "disk_key.change", .synced = true, .recovers = true },
	[ADMIN_LOGS] = { "logs", .recovers = true },
	[ADMIN_SUPPORT] = { "support", .recovers = true },
};

static const struct operation_traits uses[SANDBOX_ACTIONS] = {
	[USE_INFO] = { "info", .plain = true },
	[USE_HEALTH] = { "health", .plain = true },
	[USE_CONNECT] = { "connect", .routine = true },
	[USE_TIMEOUT] = { .name = "timeout" },
	[USE_KILL] = { "kill", .recovers = true },
	[USE_NETWORK] = { "network.get", .plain = true },
	[USE_NETWORK_SET] = { "network.set", .synced = true },
	[USE_NARROW] = { "policy.narrow", .synced = true },
	[USE_METRICS] = { "metrics", .plain = true },
	[USE_LOGS] = { "log", .plain = true },
	[USE_EXEC] = { "exec", .routine = true },
	[USE_PROCESS_LIST] = { "process.list", .plain = true },
	[USE_PROCESS_ATTACH] = { "process.attach", .routine = true },
	[USE_PROCESS_INPUT] = { "process.input", .routine = true },
	[USE_PROCESS_SIGNAL] = { "process.signal", .routine = true },
	[USE_PROCESS_RESIZE] = { "process.resize", .routine = true },
	[USE_FILE_READ] = { "file.read", .routine = true },
	[USE_FILE_WRITE] = { "file.write", .routine = true },
	[USE_FILE_STAT] = { "file.stat", .routine = true },
	[USE_FILE_LIST] = { "file.list", .routine = true },
	[USE_FILE_MKDIR] = { "file.mkdir", .routine = true },
	[USE_FILE_MOVE] = { "file.move", .routine = true },
	[USE_FILE_REMOVE] = { "file.remove", .routine = true },
	[USE_FILE_WATCH] = { "file.watch", .routine = true },
	[USE_PORT] = { "port", .routine = true },
};

static const struct operation_traits storage_actions[STORAGE_ACTIONS] = {
	[STORAGE_PAUSE] = { .name = "pause" },
	[STORAGE_CHECKPOINT] = { .name = "checkpoint" },
	[STORAGE_ROLLBACK] = { .name = "rollback" },
	[STORAGE_FORK] = { .name = "fork" },
	[STORAGE_RETAIN] = { .name = "retention" },
	[STORAGE_LIST] = { "storage.list", .plain = true },
	[STORAGE_SHOW] = { "storage.get", .plain = true },
	[STORAGE_REMOVE] = { "storage.delete", .recovers = true },
	[STORAGE_MAKE_VOLUME] = { .name = "volume.create" },
	[STORAGE_READ] = { "volume.read", .routine = true },
	[STORAGE_WRITE] = { "volume.write", .routine = true },
	[STORAGE_PUSH] = { .name = "volume.push" },
	[STORAGE_COMMIT] = { .name = "volume.commit" },
	[STORAGE_EXPORT] = { .name = "export" },
	[STORAGE_IMPORT] = { .name = "import" },
	[STORAGE_USAGE] = { "storage.usage", .plain = true },
	[STORAGE_ERASE] = { "erase", .synced = true, .recovers = true },
	[STORAGE_INVENTORY] = { "item.list", .plain = true },
	[STORAGE_COPY_OUT] = { .name = "item.copy_out" },
	[STORAGE_COPY_IN] = { .name = "item.copy_in" },
	[STORAGE_MARK] = { .name = "item.transit" },
	[STORAGE_DISCARD] = { "item.discard", .recovers = true },
};

static const struct operation_traits template_actions[TEMPLATE_ACTIONS] = {
	[TEMPLATE_LIST] = { "template.list", .plain = true },
	[TEMPLATE_SHOW] = { "template.get", .plain = true },
	[TEMPLATE_RESIZE] = { .name = "template.resize" },
	[TEMPLATE_TAG] = { .name = "template.tag" },
	[TEMPLATE_UNTAG] = { .name = "template.untag" },
	[TEMPLATE_REMOVE] = { "template.delete", .recovers = true },
	[TEMPLATE_BUILD_NEW] = { .name = "build.create" },
	[TEMPLATE_BUILD_START] = { .name = "build.start" },
	[TEMPLATE_BUILD_SHOW] = { "build.get", .plain = true },
	[TEMPLATE_BUILD_CANCEL] = { "build.cancel", .recovers = true },
	[TEMPLATE_UPLOAD_FIND] = { "upload.get", .plain = true },
	[TEMPLATE_UPLOAD] = { .name = "upload" },
};

static const struct operation_traits secret_actions[SECRET_ACTIONS] = {
	[SECRET_LIST] = { "secret.list", .plain = true },
	[SECRET_GET] = { "secret.get", .plain = true },
	[SECRET_PUT] = { "secret.set", .synced = true },
	[SECRET_CREATE] = { "secret.set", .synced = true },
	[SECRET_UPDATE] = { "secret.set", .synced = true },
	[SECRET_DELETE] = { "secret.delete", .synced = true, .recovers = true },
};

const struct operation_traits *operation_traits(const struct operation *op)
{
	if (op->traits)
		return op->traits;
	switch (op->kind) {
	case OPERATION_ADMIN:
		return &admin_actions[op->action];
	case OPERATION_USE:
		return &uses[op->use->action];
	case OPERATION_STORAGE:
		return &storage_actions[op->storage->action];
	case OPERATION_TEMPLATE:
		return &template_actions[op->library->action];
	case OPERATION_SECRET:
		return &secret_actions[op->secret->action];
	default:
		return &kinds[op->kind];
	}
}

bool operation_is_own(const struct operation *op)
{
	if (op->traits)
		return op->traits->roles == 0;
	return op->kind == OPERATION_EXPIRE || op->kind == OPERATION_END ||
	       op->kind == OPERATION_PAUSE || op->kind == OPERATION_EGRESS ||
	       op->kind == OPERATION_ASSUME || op->kind == OPERATION_BUILD_FAILED;
}

bool operation_ends_sandbox(const struct operation *op)
{
	return op->kind == OPERATION_EXPIRE || op->kind == OPERATION_END ||
	       (op->kind == OPERATION_USE && op->use->action == USE_KILL);
}
