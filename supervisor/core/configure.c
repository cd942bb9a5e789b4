#include "supervisor/core/configure.h"

#include <fcntl.h>
#include <stdio.h>

#include "init/machine.h"
#include "lib/egress/grant.h"
#include "lib/linux/fd_path.h"
#include "lib/linux/sealed.h"
#include "lib/log.h"
#include "lib/msg/agent_msg.h"
#include "lib/msg/disks_msg.h"
#include "supervisor/core/boot.h"
#include "supervisor/core/core.h"
#include "supervisor/core/files.h"
#include "supervisor/core/jail/cgroup.h"
#include "supervisor/core/jail/memory_split.h"
#include "supervisor/core/jail/share.h"
#include "supervisor/core/lock.h"
#include "supervisor/core/service/console.h"
#include "supervisor/core/service/gateways.h"
#include "supervisor/core/service/heralds.h"

#define NETWORK_WAIT_MS 30000
/* A mount that takes longer is a move, or a bad disk, and operators must be able to look. */
#define MOUNT_PATIENCE_MS 5000

struct order {
	struct config_order config;
	int text; /* -1 if there is no order */
	bool awaited;
	bool ceiling_set;
	uint64_t begun_ms;
	enum {
		AT_NETWORK,
		AT_MOUNT,
		AT_OTHER
	} stage;
};

/* A plan, and the bytes that its scripts borrow. */
struct held_plan {
	struct plan plan;
	struct buf bytes;
};

static struct order waiting = { .text = -1 }, running = { .text = -1 };
/* The last that was to mount the state, for as long as that is locked. */
static struct order held = { .text = -1 };
static struct job job;
static struct held_plan *in_force, *planned;
static int network_text = -1, ceiling = -1, storage = -1, sealed_plan = -1;
static uint32_t network_unanswered;
static struct config_order mounted_by;
static char egress_ca[AGENT_TRUST_MAX + 1]; /* its certificate, if there is one */

static void plan_free(struct held_plan *held)
{
	if (held)
		buf_done(&held->bytes);
	free(held);
}

static void tell_rules(enum core_msg_type type, int sealed)
{
	static struct core_msg m;

	m.type = type;
	if (sealed >= 0)
		service_send(&core.broker, &m, &(struct channel_fds){ { sealed }, 1 });
}

void configure_tell_broker(void)
{
	tell_rules(CORE_CEILING, ceiling);
	tell_rules(CORE_STORAGE, storage);
	tell_rules(CORE_PLAN, sealed_plan);
}

static int set_rules(enum core_msg_type type, int *sealed, struct span encoded)
{
	int fd = sealed_new(encoded);

	if (fd < 0)
		return fd;
	close_fd(sealed);
	*sealed = fd;
	tell_rules(type, fd);
	return 0;
}

static int set_ceiling(struct span encoded)
{
	int r = set_rules(CORE_CEILING, &ceiling, encoded);

	running.ceiling_set |= r == 0;
	return r;
}

/* The ceiling of a configuration that is no longer in force must not stay. */
static void close_ceiling(void)
{
	static const struct egress_ceiling closed = {
		.limits = { EGRESS_CONNECTIONS_MAX, EGRESS_OPENS_PER_S_DEFAULT, 0, 0 },
	};
	cleanup_buf struct buf encoded = BUF_INIT(CEILING_BYTES_MAX);

	log_line("sandboxes have no network until a configuration can be read");
	if (wire_encode(egress_ceiling_fields, &closed, &encoded) < 0 ||
	    set_ceiling(buf_span(&encoded)) < 0) {
		close_fd(&ceiling);
		service_restart(&core.broker);
	}
}

static void finish(const char *problem)
{
	static struct core_msg m = { .type = CORE_DONE, .done.type = CORE_CONFIG };

	if ((running.config.mode == CONFIG_APPLY || running.config.mode == CONFIG_NETWORK_ONLY) &&
	    ceiling >= 0 && !running.ceiling_set)
		close_ceiling();
	if (running.config.mode == CONFIG_APPLY && (!core.pool.plan || !problem[0]))
		fail(&core.unfit, 0, "%s", problem);
	if (running.config.mode == CONFIG_ON_TRIAL && core.pool.plan)
		core.unfit.text[0] = '\0';
	if (running.config.mode == CONFIG_APPLY && core.pool.plan && problem[0]) {
		fail(&core.stale_pool, 0, "the pool is not that of the configuration in force: %s",
		     problem);
		log_line("%s", core.stale_pool.text);
	}
	/* Without a state disk the broker still lets an operator in, to mend that. */
	core.broker.wanted = core.changed = true;
	/* Not before now: it holds up no step of the boot, and nothing is stored without the quotas. */
	core.depot.wanted = core.state.disks > 0;
	snprintf(m.done.problem, sizeof(m.done.problem), "%s", problem);
	m.done.reboot_needed = core.state.disks > 0 && running.config.state_id[0] &&
			       strcmp(running.config.state_id, mounted_by.state_id) != 0;
	if (running.awaited)
		service_send(&core.keeper, &m, NULL);
	close_fd(&running.text);
	plan_free(planned);
	planned = NULL;
}

static void run_on_text(struct jail *jail, size_t output_max,
			void (*done)(struct job *job, struct buf *output, const struct error *err))
{
	/* Opened anew, for an offset of its own. */
	cleanup_close int text = open(fd_path(running.text).text, O_RDONLY | O_CLOEXEC);

	if (text < 0) {
		done(&job, NULL, &(struct error){ "it cannot be handed the configuration" });
		return;
	}
	jail->fds[STDIN_FILENO] = text;
	job.output_max = output_max;
	job.done = done;
	job_start(&job, jail);
}

static void on_planned(struct job *ended, struct buf *output, const struct error *err)
{
	struct error problem = { "" };

	(void)ended;
	planned = output ? calloc(1, sizeof(*planned)) : NULL;
	if (!planned) {
		fail(&problem, 0, "read the configuration: %s",
		     output ? strerror(ENOMEM) : err->text);
		finish(problem.text);
		return;
	}
	planned->bytes = *output;
	*output = BUF_INIT(0);
	if (wire_decode(plan_fields, &planned->plan, buf_span(&planned->bytes)) < 0)
		finish("kiln-settings gave a bad answer");
	else if (running.config.mode != CONFIG_TRY && planned->plan.ceiling.len > 0 &&
		 set_ceiling(planned->plan.ceiling) < 0)
		finish("the egress section cannot be handed to the broker");
	else if (running.config.mode != CONFIG_TRY && planned->plan.storage.len > 0 &&
		 set_rules(CORE_STORAGE, &storage, planned->plan.storage) < 0)
		finish("the storage section cannot be handed to the broker");
	else if (running.config.mode != CONFIG_TRY && planned->plan.ceiling.len > 0 &&
		 heralds_order(planned->plan.heralds) < 0)
		finish("there is no memory for the audit and approvals sections");
	else if (planned->plan.problem[0])
		finish(planned->plan.problem);
	else if (templates_have_room(&core.pool.templates, &planned->plan, &problem) < 0 ||
		 running.config.mode == CONFIG_TRY)
		finish(problem.text);
}

static void make_plan(void)
{
	char memory[24], cpus[12];
	const char *const argv[] = { "/sbin/kiln-settings", memory, cpus,
				     egress_ca[0] ? egress_ca : NULL, NULL };
	struct jail jail = job_jail(argv, USER_SETTINGS);

	snprintf(memory, sizeof(memory), "%llu", (unsigned long long)core.machine.memory_bytes);
	snprintf(cpus, sizeof(cpus), "%u",
		 machine_cpus_with_smt(&core.machine, running.config.smt));
	running.stage = AT_OTHER;
	jail.root = TEMPLATES_DIR;
	run_on_text(&jail, PLAN_MAX, on_planned);
}

/* Without it, all else still works. */
static void on_egress_ca(struct job *ended, struct buf *output, const struct error *err)
{
	char *warning = core.state.warning;
	size_t said = strlen(warning);

	(void)ended;
	if (!output) {
		log_line("%s", err->text);
		snprintf(warning + said, sizeof(core.state.warning) - said, "%s%s",
			 said ? "; " : "", err->text);
		core.changed = true;
	} else if (output->len > 0) {
		memcpy(egress_ca, output->data, output->len);
	}
	make_plan();
}

static void find_egress_ca(void)
{
	static const char *const argv[] = { "/sbin/kiln-broker", "egress-ca", NULL };
	struct jail jail = job_jail(argv, USER_BROKER);

	jail.root = STATE_SECRETS_DIR;
	jail.root_writable = true;
	job.output_max = AGENT_TRUST_MAX;
	job.done = on_egress_ca;
	job_start(&job, &jail);
}

static void on_mounted(struct job *ended, struct buf *output, const struct error *err)
{
	struct state_answer answer;
	struct error problem;

	(void)ended;
	running.stage = AT_OTHER;
	core.state.warning[0] = '\0';
	if (!output || wire_decode(state_answer_fields, &answer, buf_span(output)) < 0) {
		fail(&problem, 0, "mount the state disk: %s",
		     output ? "kiln-disks gave a bad answer" : err->text);
		lock_note(NULL);
		finish(problem.text);
		return;
	}
	lock_note(&answer);
	close_fd(&held.text);
	if (answer.locked) {
		held = (struct order){ running.config, take_fd(&running.text), .stage = AT_OTHER };
		finish(answer.wrong_key ? core.unfit.text : answer.problem);
		return;
	}
	if (answer.problem[0] || files_init(&problem) < 0) {
		finish(answer.problem[0] ? answer.problem : problem.text);
		return;
	}
	core.unfit.text[0] = '\0';
	mounted_by = running.config;
	core.state.disks = MAX(answer.disks, 1);
	memcpy(core.state.warning, answer.warning, sizeof(core.state.warning));
	if (answer.warning[0])
		log_line("%s", answer.warning);
	console_state_mounted();
	service_restart(&core.broker); /* for its audit log and secrets */
	core.broker.wanted = true;
	find_egress_ca();
}

bool configure_is_busy(void)
{
	return running.text >= 0 || waiting.text >= 0;
}

void configure_unlock(int stream)
{
	struct jail jail = boot_disks_jail("unlock");

	running = held;
	running.text = fcntl(held.text, F_DUPFD_CLOEXEC, 0);
	jail.fds[DISKS_FD_STREAM] = stream;
	run_on_text(&jail, DISKS_ANSWER_MAX, on_mounted);
}

static void tell_network(void)
{
	static const struct core_msg m = { .type = CORE_CONFIG };

	if (network_text >= 0)
		network_unanswered += service_send(&core.net, &m,
						   &(struct channel_fds){ { network_text }, 1 });
}

void configure_network_serving(void)
{
	network_unanswered = 0;
	tell_network();
}

void configure_network_done(void)
{
	network_unanswered -= network_unanswered > 0;
}

static void set_network(int text)
{
	if (text < 0) {
		log_line("the network cannot be given its configuration");
		return;
	}
	close_fd(&network_text);
	network_text = text;
	core.net.wanted = true;
	tell_network();
}

void configure_default_network(void)
{
	set_network(sealed_new(span_text("")));
}

static void set_machine(void)
{
	struct error err;

	set_network(fcntl(running.text, F_DUPFD_CLOEXEC, 0));
	if (machine_set_smt(running.config.smt, &err) < 0)
		log_line("%s", err.text);
	machine_describe(&core.machine);
	if (!core.pool.plan)
		memcpy(core.name, running.config.name, sizeof(core.name));
	core.changed = true;
}

static void go_on(void)
{
	enum config_mode mode = running.config.mode;

	if (mode == CONFIG_TRY && core.state.disks > 0 &&
	    running.config.encrypted != core.state.encrypted) {
		finish(core.state.encrypted ? STATE_STAYS_ENCRYPTED : STATE_IS_PLAIN);
	} else if (mode != CONFIG_NETWORK_ONLY && core.state.disks > 0) {
		make_plan();
	} else if (mode == CONFIG_APPLY && !core.no_disk.text[0]) {
		struct jail jail = boot_disks_jail("state");

		running.stage = AT_MOUNT;
		run_on_text(&jail, DISKS_ANSWER_MAX, on_mounted);
	} else {
		finish("");
	}
}

/* After a failure the slots still have their own limits on memory, so the node goes on. */
static void set_shares(const struct plan *plan)
{
	static struct memory_split split;
	struct error err;

	/* Sandboxes go on beyond a pool that has shrunk, so their limit stays until the next boot. */
	struct memory_split next = memory_split(core.machine.memory_bytes, plan->pool_bytes,
						plan->gateways);

	if (next.pool_bytes > split.pool_bytes)
		split = next;
	gateways_want(plan->gateways, split.node_bytes);
	if (cgroup_divide_memory(split.node_bytes, split.pool_bytes, &err) < 0)
		log_line("%s", err.text);
	if (share_disks("/sys", &plan->disk, &err) < 0)
		log_line("%s", err.text);
}

static void take_plan(void)
{
	const struct plan *plan = &planned->plan;
	struct error err;

	/* A self-test may have taken an index since the plan was made. */
	if (templates_have_room(&core.pool.templates, plan, &err) < 0) {
		finish(err.text);
		return;
	}
	if (!core.no_kvm.text[0] &&
	    set_rules(CORE_PLAN, &sealed_plan, buf_span(&planned->bytes)) < 0) {
		finish("the templates cannot be handed to the broker");
		return;
	}
	memcpy(core.name, plan->name, sizeof(core.name));
	set_shares(plan);
	if (!core.no_kvm.text[0]) {
		log_line("node %s has a pool of %llu MiB and %u CPUs", plan->name,
			 plan->pool_bytes / MIB, core.machine.cpus);
		pool_set_plan(&core.pool, plan, core.machine.cpus);
		plan_free(in_force);
		in_force = planned;
		planned = NULL;
		core.stale_pool.text[0] = '\0';
	}
	finish("");
}

/* A trial must not be confirmed over an address that is about to go. */
static uint64_t await_network(uint64_t now_ms)
{
	if (running.config.mode != CONFIG_ON_TRIAL || (core.net.serving && !network_unanswered))
		go_on();
	else if (now_ms >= running.begun_ms + NETWORK_WAIT_MS)
		finish("the network did not take the change in time");
	else
		return running.begun_ms + NETWORK_WAIT_MS;
	return now_ms;
}

static uint64_t await_mount(uint64_t now_ms)
{
	if (now_ms < running.begun_ms + MOUNT_PATIENCE_MS)
		return running.begun_ms + MOUNT_PATIENCE_MS;
	snprintf(core.state.warning, sizeof(core.state.warning),
		 "the state is still being mounted or moved; `kiln node logs` says more");
	core.broker.wanted = core.changed = true;
	running.stage = AT_OTHER;
	return NEVER;
}

uint64_t configure_tend(uint64_t now_ms)
{
	/* The store's answer would be for a template that is no longer the same. */
	if (planned && !job_running(&core.pool.templates.store))
		take_plan();
	if (running.text < 0 && waiting.text >= 0) {
		running = waiting;
		waiting.text = -1;
		running.begun_ms = now_ms;
		if (running.config.mode != CONFIG_TRY)
			set_machine();
	}
	if (running.text < 0 || running.stage == AT_OTHER)
		return NEVER;
	return running.stage == AT_NETWORK ? await_network(now_ms) : await_mount(now_ms);
}

void configure_order(const struct config_order *order, int text)
{
	close_fd(&waiting.text);
	waiting = (struct order){ *order, text, .awaited = true, .stage = AT_NETWORK };
}

void configure_keeper_ended(void)
{
	close_fd(&waiting.text);
	running.awaited = false;
}
