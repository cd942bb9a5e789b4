/* Plans for the shipped templates, from a scratch copy of a state disk's templates directory. */
#include "tests/support/test.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>

#include "init/settings/guest_trust.h"
#include "init/settings/planner.h"
#include "lib/file.h"
#include "lib/msg/agent_msg.h"

#define ROOT_ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static char top[32];
static int top_fd;
static struct catalog catalog;
static struct plan plan;
static struct error err;

static void store(const char *name, const char *shipped)
{
	cleanup_buf struct buf text = BUF_INIT(CONFIG_BYTES_MAX);

	assert_int_equal(mkdirat(top_fd, name, 0700), 0);

	cleanup_close int dir = openat(top_fd, name, O_RDONLY | O_CLOEXEC);

	assert_int_equal(file_read(AT_FDCWD, shipped, &text), 0);
	assert_int_equal(file_write(dir, "template.yaml", buf_span(&text), 0600), 0);
	assert_int_equal(file_write(dir, "root.id", span_text(ROOT_ID "\n"), 0600), 0);
	assert_int_equal(file_write(dir, "root.erofs", span_text("root"), 0600), 0);
}

static int set_up(void **state)
{
	(void)state;
	snprintf(top, sizeof(top), "/tmp/kiln-test-XXXXXX");
	top_fd = open(mkdtemp(top), O_RDONLY | O_CLOEXEC);
	store("tiny", "guest/templates/tiny/template.yaml");
	store("base", "guest/templates/base/template.yaml");
	return mkdirat(top_fd, ".unfinished", 0700);
}

static int remove_entry(const char *path, const struct stat *st, int kind, struct FTW *where)
{
	(void)st, (void)kind, (void)where;
	return remove(path);
}

static int tear_down(void **state)
{
	(void)state;
	catalog_done(&catalog);
	close(top_fd);
	return nftw(top, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* On a machine of two CPUs. Every plan must keep the promises of lib/msg/plan.h. */
static int make(uint64_t machine_mib, const char *text)
{
	static struct node_config config;
	cleanup_buf struct buf encoded = BUF_INIT(PLAN_MAX);
	struct machine machine = { machine_mib * MIB, 2 };
	uint64_t warm_bytes = 0;

	catalog_done(&catalog);
	memset(&catalog, 0, sizeof(catalog));
	assert_int_equal(catalog_load(&catalog, top, &err), 0);
	assert_int_equal(node_config_parse(span_text(text), &config, &err), 0);

	int r = plan_make(&plan, &config, &catalog, &machine, &err);

	if (r < 0)
		return r;
	assert_int_equal(wire_encode(plan_fields, &plan, &encoded), 0);
	for (const struct template_plan *t = plan.templates;
	     t < plan.templates + plan.template_count; t++) {
		assert_true(t->problem[0] ? t->warm == 0 :
					    slot_cost_bytes(&t->spec) <= plan.pool_bytes);
		warm_bytes += t->warm * slot_cost_bytes(&t->spec);
	}
	assert_true(warm_bytes <= plan.pool_bytes);
	assert_true(plan.pool_bytes + node_reserve_bytes(machine.memory_bytes) <=
		    machine.memory_bytes);
	return 0;
}

static void assert_template(size_t index, const char *name, uint32_t warm, uint64_t memory_mib,
			    uint64_t disk_gib)
{
	const struct template_plan *t = &plan.templates[index];

	assert_string_equal(t->name, name);
	assert_string_equal(t->problem, "");
	assert_string_equal(t->root_id, ROOT_ID);
	assert_int_equal(t->warm, warm);
	assert_int_equal(t->spec.memory_bytes, memory_mib * MIB);
	assert_int_equal(t->spec.disk_bytes, disk_gib * GIB);
}

static void no_configuration_gives_the_documented_defaults(void **state)
{
	(void)state;

	assert_int_equal(make(4096, ""), 0);
	assert_int_equal(plan.pool_bytes, 3584 * MIB);
	assert_int_equal(plan.template_count, 2);
	assert_int_equal(plan.default_template, 0);
	assert_template(0, "base", 2, 512, 10);
	assert_template(1, "tiny", 4, 64, 1);
	assert_true(plan.templates[0].snapshot);
}

static void derived_template_takes_the_adjusted_sizes_but_not_warm(void **state)
{
	(void)state;

	assert_int_equal(
		make(4096,
		     "default_template: cold\ntemplates:\n cold: {from: tiny, snapshot: false}\n tiny: {memory: 128M}"),
		0);
	assert_template(1, "tiny", 4, 128, 1);
	assert_template(2, "cold", 0, 128, 1);
	assert_string_equal(plan.templates[2].source, "tiny");
	assert_false(plan.templates[2].snapshot);
	assert_int_equal(plan.default_template, 2);
}

static void default_warm_counts_shrink_around_stated_ones(void **state)
{
	(void)state;

	assert_int_equal(make(4096, "pool: {memory: 700M}"), 0);
	assert_template(0, "base", 1, 512, 10);
	assert_template(1, "tiny", 2, 64, 1);
	assert_int_equal(make(4096, "pool: {memory: 700M}\ntemplates: {tiny: {warm: 8}}"), 0);
	assert_template(0, "base", 0, 512, 10);
	assert_template(1, "tiny", 8, 64, 1);
}

static void what_cannot_be_is_refused_with_the_cure(void **state)
{
	(void)state;

	static const char *const cases[][2] = {
		{ "pool: {memory: 3585M}", "line 1: pool.memory: 3585M is more than the 3584M" },
		{ "pool: {memory: 532M}",
		  "base needs 533M with its overhead, and the pool has 532M; lower templates.base.memory, or raise pool.memory" },
		{ "templates:\n base: {warm: 7}",
		  "line 2: templates.base.warm: 7 slots need 3731M, and the pool of 3584M has 3584M left; lower it to 6" },
		{ "templates:\n tiny: {memory: 5G}",
		  "line 2: too little memory: one sandbox of tiny" },
		{ "templates:\n tiny: {cpus: 3}",
		  "line 2: templates.tiny.cpus: 3 is more than the machine's 2" },
		{ "templates: {wide: {}}", "add \"from:\" with one of base, tiny" },
		{ "templates: {a: {from: tiny}, b: {from: a}}",
		  "no template \"a\"; use one of base, tiny" },
		{ "templates: {base: {from: tiny}}", "remove \"from\"" },
		{ "default_template: Base",
		  "line 1: default_template: there is no template \"Base\"; use one of base, tiny" },
	};

	assert_int_equal(make(4096, "pool: {memory: 3584M}\ntemplates: {base: {warm: 6, cpus: 2}}"),
			 0);
	assert_int_equal(make(4096, "pool: {memory: 533M}"), 0);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_true(make(4096, cases[i][0]) < 0);
		assert_contains(err.text, cases[i][1]);
	}
	assert_int_equal(make(256, ""), -ENOMEM);
	assert_contains(err.text, "too little memory: the machine has 256M");
	assert_int_equal(make(1 << 20, "templates: {tiny: {warm: 4096}}"), 0);
	assert_int_equal(plan.templates[0].warm, 0);
	assert_int_equal(make(1 << 20, "templates: {base: {warm: 1}, tiny: {warm: 4096}}"), -E2BIG);
}

static void large_template_that_nobody_asked_for_does_not_stop_the_node(void **state)
{
	(void)state;

	assert_int_equal(make(512, "default_template: tiny\ntemplates: {base: {warm: 0}}"), 0);
	assert_contains(plan.templates[0].problem, "too little memory");
	assert_template(1, "tiny", 2, 64, 1);
}

static void damaged_template_fails_alone_with_those_derived_from_it(void **state)
{
	(void)state;

	assert_int_equal(
		file_write(top_fd, "tiny/template.yaml", span_text("format: 1\nformat: 1"), 0), 0);
	assert_int_equal(make(4096, "templates: {cold: {from: tiny, warm: 1}}"), 0);
	assert_template(0, "base", 2, 512, 10);
	assert_contains(plan.templates[1].problem,
			"tiny is damaged (template.yaml: line 2: duplicate key");
	assert_string_equal(plan.templates[2].problem, plan.templates[1].problem);

	assert_int_equal(file_write(top_fd, "base/root.id", span_text("../x\n"), 0), 0);
	assert_int_equal(make(4096, ""), -EINVAL);
	assert_contains(err.text, "root.id is not a SHA-256 digest");
	assert_int_equal(unlinkat(top_fd, "base/root.id", 0), 0);
	assert_int_equal(mkfifoat(top_fd, "base/root.id", 0600), 0);
	assert_int_equal(make(4096, ""), -EINVAL);
	assert_contains(err.text, "not a regular file");
}

static void random_wishes_are_met_exactly_or_refused(void **state)
{
	(void)state;

	int met = 0;

	for (int round = 0; round < 300; round++) {
		uint32_t warm = random_below(12), memory_mib = 48 + 2 * random_below(400);
		char text[128];

		snprintf(text, sizeof(text), "templates: {x: {from: tiny, warm: %u, memory: %uM}}",
			 warm, memory_mib);
		if (make(200 + random_below(8000), text) < 0) {
			assert_contains(err.text, "more memory");
			continue;
		}
		assert_template(2, "x", warm, memory_mib, 1);
		met++;
	}
	assert_in_range(met, 50, 299);
}

static void selftest_is_planned_where_it_can_run(void **state)
{
	(void)state;
	assert_int_equal(make(4096, ""), 0);
	assert_string_equal(plan.selftest.problem, "");
	assert_string_equal(plan.selftest.source, "tiny");
	assert_int_equal(plan.selftest.spec.cpus, 2);
	assert_true(plan.selftest.spec.prepare.len > 0);

	assert_int_equal(make(4096, "default_template: tiny\npool: {memory: 100M}"), 0);
	assert_contains(plan.selftest.problem, "needs a pool of 115M");

	assert_int_equal(unlinkat(top_fd, "tiny/root.erofs", 0), 0);
	assert_int_equal(make(4096, ""), 0);
	assert_contains(plan.selftest.problem, "missing or damaged");
}

static void every_setup_starts_with_the_egress_ca(void **state)
{
	static const uint8_t certificate[AGENT_TRUST_MAX + 1] = "certificate";
	cleanup_buf struct buf scripts = BUF_INIT(PLAN_MAX), encoded = BUF_INIT(PLAN_MAX);
	const struct span largest = span_of(certificate, AGENT_TRUST_MAX);
	struct agent_msg m;

	(void)state;
	assert_int_equal(make(4096, "templates: {cold: {from: tiny, snapshot: false}}"), 0);
	assert_int_equal(plan_add_trust(&plan, largest, &scripts, &err), 0);
	assert_int_equal(wire_encode(plan_fields, &plan, &encoded), 0);
	assert_int_equal(plan.template_count, 3);
	for (uint32_t i = 0; i <= plan.template_count; i++) {
		struct span setup = (i < 3 ? plan.templates[i] : plan.selftest).spec.setup;
		int len = agent_take(setup, &m);

		assert_true(len > 0 && m.type == AGENT_TRUST && span_equal(m.data, largest));
		assert_int_equal(agent_take(span_of(setup.data + len, setup.len - len), &m),
				 setup.len - len);
		assert_int_equal(m.type, AGENT_SETUP);
	}
	assert_int_equal(plan_add_trust(&plan, span_of(certificate, sizeof(certificate)), &scripts,
					&err),
			 -EMSGSIZE);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static void gateways_follow_the_machine_unless_they_are_stated(void **state)
{
	static const uint32_t cases[][3] = {
		{ 2, 512, 1 }, { 15, 512, 1 }, { 16, 64, 2 }, { 64, 32, 2 }, { 256, 1024, 16 }
	};
	static struct node_config config;

	(void)state;
	assert_int_equal(make(4096, "gateways: 3"), 0);
	assert_int_equal(plan.gateways, 3);
	assert_int_equal(node_config_parse(span_text(""), &config, &err), 0);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct machine machine = { cases[i][1] * GIB, cases[i][0] };

		assert_int_equal(plan_make(&plan, &config, &catalog, &machine, &err), 0);
		assert_int_equal(plan.gateways, cases[i][2]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(gateways_follow_the_machine_unless_they_are_stated),
		TEST(every_setup_starts_with_the_egress_ca),
		TEST(no_configuration_gives_the_documented_defaults),
		TEST(derived_template_takes_the_adjusted_sizes_but_not_warm),
		TEST(default_warm_counts_shrink_around_stated_ones),
		TEST(what_cannot_be_is_refused_with_the_cure),
		TEST(large_template_that_nobody_asked_for_does_not_stop_the_node),
		TEST(damaged_template_fails_alone_with_those_derived_from_it),
		TEST(selftest_is_planned_where_it_can_run),
		TEST(random_wishes_are_met_exactly_or_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
