#include "supervisor/core/service/services.h"

#include "lib/msg/admin.h"
#include "supervisor/core/boot.h"
#include "supervisor/core/configure.h"
#include "supervisor/core/core.h"
#include "supervisor/core/files.h"
#include "supervisor/core/lock.h"
#include "supervisor/core/pool/cache.h"
#include "supervisor/core/pool/losses.h"
#include "supervisor/core/service/builds.h"
#include "supervisor/core/service/depot.h"
#include "supervisor/core/service/gateways.h"
#include "supervisor/core/service/net_jail.h"
#include "supervisor/core/service/reports.h"
#include "supervisor/core/service/sts.h"
#include "supervisor/core/shutdown.h"
#include "supervisor/core/status.h"
#include "supervisor/core/update/update.h"

/* The keeper's last word, for a broker or gateway that starts again. */
static struct channel_fds trust;

static void tell_broker_trust(void)
{
	static const struct core_msg m = { .type = CORE_TRUST };

	if (trust.count > 0)
		service_send(&core.broker, &m, &(struct channel_fds){ { trust.fd[0] }, 1 });
}

static void describe_broker(struct jail *jail)
{
	static const char *const argv[] = { "/sbin/kiln-broker", NULL };
	static const struct jail_bind lasting[] = {
		{ PASSING_AUDIT_DIR, "/passing", true }, /* only if the state was locked */
		{ AUDIT_DIR, "/audit", true },		 { OUTPUT_DIR, "/output", true },
		{ STATE_SECRETS_DIR, "/secrets", true }, {},
	};
	static const struct jail_bind passing[] = { { PASSING_AUDIT_DIR, "/audit", true }, {} };

	jail->argv = argv;
	jail->user = USER_BROKER;
	jail->binds = core.state.disks > 0 ? lasting + !core.state.encrypted : passing;
}

static bool heard_broker(struct service *s, const struct core_msg *m, struct channel_fds *fds)
{
	if (m->type == CORE_ADMIN && fds->count == 1) {
		/* If nobody takes the stream, the gateway sees it close. */
		if (m->admin.action >= ADMIN_LOGS)
			reports_start(m->admin.action, fds->fd[0]);
		else if (m->admin.action == ADMIN_UPDATE)
			update_take_file(fds->fd[0], trust.count > 0 ? trust.fd[0] : -1);
		else if (m->admin.action == ADMIN_UNLOCK || m->admin.action == ADMIN_CHANGE_KEY)
			lock_serve(m, fds->fd[0]);
		else
			service_send(&core.keeper, m, fds);
	} else if (m->type == CORE_SERVING) {
		status_send(s, 0);
		tell_broker_trust();
		configure_tell_broker();
		pool_broker_started(&core.pool);
		depot_link();
		gateways_link();
		losses_tell(s);
	} else if (m->type == CORE_ASK_STATUS) {
		status_send(s, m->status.token);
	} else if (m->type == CORE_ASSUME && fds->count == 2) {
		sts_enqueue(fds);
	} else if (m->type == CORE_BUILD && fds->count == BUILD_FDS) {
		builds_start(fds);
	} else if (m->type == CORE_DRAINED) {
		update_heard_broker(&m->drain);
	} else if (m->type == CORE_TRIM) {
		cache_trim_soon();
	} else {
		return pool_heard(&core.pool, m, fds);
	}
	return true;
}

static void broker_ended(void)
{
	pool_broker_ended(&core.pool);
}

static void begin_selftest(void)
{
	static struct core_msg done = { .type = CORE_DONE, .done.type = CORE_SELFTEST };
	struct error err = { "" };

	if (core.ready)
		pool_begin_selftest(&core.pool, &err);
	else
		fail(&err, 0, "the node is not ready; `kiln status` says why");
	memcpy(done.done.problem, err.text, sizeof(done.done.problem));
	/* The broker hears first, so that whoever is told of the template finds it. */
	status_send(&core.broker, 0);
	service_send(&core.keeper, &done, NULL);
}

static bool heard_keeper(struct service *s, const struct core_msg *m, struct channel_fds *fds)
{
	static const struct core_msg trusted = { .type = CORE_DONE, .done.type = CORE_TRUST };

	if (m->type == CORE_TRUST && fds->count == 2) {
		channel_fds_done(&trust);
		trust = *fds;
		fds->count = 0;
		tell_broker_trust();
		gateways_trust(&trust);
		service_send(s, &trusted, NULL);
	} else if (m->type == CORE_CONFIG && fds->count == 1) {
		configure_order(&m->config, take_fd(&fds->fd[0]));
	} else if (m->type == CORE_IDENTITY) {
		core.identity = m->identity;
		core.changed = true;
	} else if (m->type == CORE_SELFTEST) {
		begin_selftest();
	} else if (m->type == CORE_UPDATE && fds->count == 1) {
		update_take_order(&m->update, fds->fd[0]);
	} else if (m->type == CORE_REBOOT || m->type == CORE_POWEROFF) {
		shutdown_begin(m->type == CORE_REBOOT);
	} else {
		return m->type == CORE_SERVING;
	}
	return true;
}

static bool heard_net(struct service *s, const struct core_msg *m, struct channel_fds *fds)
{
	(void)s;
	(void)fds;
	if (m->type == CORE_SERVING) {
		configure_network_serving();
	} else if (m->type == CORE_DONE) {
		configure_network_done();
	} else if (m->type == CORE_NETWORK) {
		core.network = m->network;
		core.changed = true;
	} else {
		return false;
	}
	return true;
}

static const struct service_kind broker_kind = {
	.name = "broker",
	/* SLOTS_MAX records of the largest size take 160 MiB: each in its heap, and sealed for core. */
	.memory_bytes = 256 * MIB,
	.tasks = 4,
	.describe = describe_broker,
	.heard = heard_broker,
	.ended = broker_ended,
};

static const struct service_kind keeper_kind = {
	.name = "keeper",
	.memory_bytes = 128 * MIB,
	.tasks = 1,
	.describe = boot_describe_keeper,
	.heard = heard_keeper,
	.ended = configure_keeper_ended,
};

static const struct service_kind net_kind = {
	.name = "network",
	.memory_bytes = NET_MEMORY_BYTES,
	.tasks = NET_TASKS,
	.describe = net_describe,
	.heard = heard_net,
};

void services_init(void)
{
	core.broker = (struct service)SERVICE_INIT(&broker_kind);
	core.keeper = (struct service)SERVICE_INIT(&keeper_kind);
	core.net = (struct service)SERVICE_INIT(&net_kind);
}
