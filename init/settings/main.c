/*
 * kiln-settings: turns the configuration and the stored templates into a plan. See lib/msg/plan.h.
 */
#include <fcntl.h>

#include "init/settings/guest_trust.h"
#include "init/settings/planner.h"
#include "lib/file.h"
#include "lib/linux/confine.h"
#include "lib/log.h"

static const struct syscall_rule rules[] = {
	ALLOW_HEAP,
	ALLOW_IF(open, 1, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY),
	ALLOW_IF(openat, 2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY),
	ALLOW_IF(fcntl, 1, UINT32_MAX, F_SETFD),
	ALLOW(getdents64),
	ALLOW(newfstatat),
	ALLOW(read),
	ALLOW(write),
	ALLOW(close),
	ALLOW(exit_group),
};

static int make(struct plan *plan, struct buf *ceiling, struct buf *storage,
		struct buf heralds[HERALDS], const struct machine *machine, struct error *err)
{
	static struct node_config config;
	static struct catalog catalog;
	cleanup_buf struct buf text = BUF_INIT(CONFIG_BYTES_MAX + 1);
	int r = read_all(STDIN_FILENO, &text);

	/* What was read of a file that is too large is enough for the parser to name its limit. */
	if (r < 0 && r != -EMSGSIZE)
		return fail(err, r, "cannot read the configuration: %s", strerror(-r));
	r = node_config_parse(buf_span(&text), &config, err);
	if (r < 0)
		return fail(err, r, "configuration: %s", err->text);
	r = egress_config_encode(&config.egress, ceiling);
	if (r < 0)
		return fail(err, r, "encode the egress section: %s", strerror(-r));
	r = storage_config_encode(&config.storage, storage);
	if (r < 0)
		return fail(err, r, "encode the storage section: %s", strerror(-r));
	for (size_t i = 0; i < HERALDS; i++) {
		heralds[i] = BUF_INIT(HERALD_ORDER_MAX);
		if ((r = herald_config_encode(&config.heralds[i], config.name, &heralds[i])) < 0)
			return fail(err, r, "encode a herald's order: %s", strerror(-r));
	}
	r = catalog_load(&catalog, ".", err);
	return r ?: plan_make(plan, &config, &catalog, machine, err);
}

int main(int argc, char **argv)
{
	static struct plan plan;
	static struct buf heralds[HERALDS];
	cleanup_buf struct buf encoded = BUF_INIT(PLAN_MAX), ceiling = BUF_INIT(CEILING_BYTES_MAX);
	cleanup_buf struct buf scripts = BUF_INIT(PLAN_MAX), storage = BUF_INIT(STORAGE_RULES_MAX);
	uint64_t memory_bytes, cpus;
	struct error err;

	log_init("kiln-settings");
	if (argc < 3 || argc > 4 || units_parse(UNITS_COUNT, argv[1], &memory_bytes) < 0 ||
	    units_parse(UNITS_COUNT, argv[2], &cpus) < 0 || cpus > UINT32_MAX) {
		log_line("usage: kiln-settings MEMORY_BYTES CPUS [CA] <CONFIGURATION >PLAN");
		return EXIT_FAILURE;
	}
	if (confine_syscalls(rules, ARRAY_LEN(rules), &err) < 0) {
		log_line("%s", err.text);
		return EXIT_FAILURE;
	}
	if (make(&plan, &ceiling, &storage, heralds, &(struct machine){ memory_bytes, cpus },
		 &err) < 0 ||
	    (argc == 4 && plan_add_trust(&plan, span_text(argv[3]), &scripts, &err) < 0))
		memcpy(plan.problem, err.text, sizeof(plan.problem));
	plan.ceiling = buf_span(&ceiling);
	plan.storage = buf_span(&storage);
	for (size_t i = 0; i < HERALDS; i++)
		plan.heralds[i] = buf_span(&heralds[i]);

	int r = wire_encode(plan_fields, &plan, &encoded);

	r = r ?: write_all(STDOUT_FILENO, encoded.data, encoded.len);
	if (r < 0)
		log_line("cannot write the plan: %s", strerror(-r));
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
