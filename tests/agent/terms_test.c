/*
 * Commands and files under terms, with this machine's Landlock. What needs the guest's overlay, its
 * accounts or its volumes is tested on the booted image.
 */
#include <sys/syscall.h>

#include <linux/landlock.h>

#include "guest/agent/confine/fence.h"
#include "guest/agent/confine/origin.h"
#include "guest/agent/confine/pinning.h"
#include "guest/agent/file/file_path.h"
#include "lib/policy/place.h"
#include "tests/agent/rig.h"

#define LANDLOCK_ABI_MIN 3
#define SUCCESS "exit 0 0\ndone"
#define SYSTEM STRINGS("/usr\0/bin\0/lib\0/lib64")

static void tell_terms(const struct terms *terms)
{
	rig_reconnect();
	assert_int_equal(agent_put_family(&rig.unsent, AGENT_TERMS, terms_fields, terms), 0);
}

static void need_landlock(void)
{
	if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) >=
	    LANDLOCK_ABI_MIN)
		return;
	print_message("this kernel has no Landlock of Linux 6.2 or later\n");
	skip();
}

/* The home has in/ to read, out/ to write, and the file "secret". */
static struct terms confined(void)
{
	need_landlock();
	rig_run("mkdir -p in out; echo a >in/a; echo s >secret; cp /bin/true out", NO_STRINGS);
	return (struct terms){
		.feeds = FEEDS_ALL,
		.layer_count = 1,
		.layers = { { { STRINGS("~/in\0/proc"), STRINGS("~/out\0~/new/file"), SYSTEM } } },
	};
}

static void commands_reach_only_what_every_layer_names(void **state)
{
	static const char script[] =
		"for try in 'cat in/a' 'cat secret' 'cp in/a in/b' 'cp in/a out/b' out/true"
		" 'ln -sf ../secret out/l' 'cat out/l' 'ln -f secret out/h' 'truncate -s 2 secret';"
		" do $try >/dev/null 2>&1 && printf y || printf n; done";
	struct terms terms = confined();

	(void)state;
	tell_terms(&terms);
	assert_string_equal(rig_run(script, NO_STRINGS), SUCCESS);
	assert_stdout("ynnynynnn");
	/* They hold for the rest of the connection. */
	rig_run(script, NO_STRINGS);
	assert_stdout("ynnynynnn");
	terms.layers[terms.layer_count++] = (struct terms_layer){ { STRINGS("/"), {}, SYSTEM } };
	tell_terms(&terms);
	rig_run(script, NO_STRINGS);
	assert_stdout("ynnnnnnnn");
	rig_reconnect();
	rig_run(script, NO_STRINGS);
	assert_stdout("yyyyyyyyy");
}

static void confined_command_has_a_filter_and_no_new_privileges(void **state)
{
	static const char script[] = "grep NoNewPrivs /proc/self/status; unshare --user true";
	struct terms terms = confined();

	(void)state;
	tell_terms(&terms);
	assert_string_equal(rig_run(script, NO_STRINGS), "exit 1 0\ndone");
	assert_stdout("NoNewPrivs:\t1\n");
	assert_contains((const char *)rig.err.data, "Operation not permitted");
}

static void puts_and_collects_are_fenced_too(void **state)
{
	struct terms terms = confined();

	(void)state;
	assert_int_equal(symlink("../secret", "out/link"), 0);
	tell_terms(&terms);
	rig_put("out/deep/b", 0644, span_text("b"));
	rig_put("new/file", 0644, span_text("c"));
	assert_string_equal(rig_run("true", STRINGS("out/deep/b\0new/file\0secret\0out/link")),
			    "exit 0 0\nfile out/deep/b 644\nfile new/file 644\n"
			    "skipped secret: Permission denied\n"
			    "skipped out/link: Permission denied\ndone");
	for (const char *const *path = (const char *[]){ "out/link", "new/other", NULL }; *path;
	     path++) {
		tell_terms(&terms);
		rig_put(*path, 0644, span_text("x"));
		assert_contains(rig_finish(), "Permission denied");
	}
	tell_terms(&terms);
	rig_send(&(struct agent_msg){ AGENT_CONTEXT, .context.cwd = "elsewhere" });
	assert_contains(rig_finish(), "Permission denied");
	assert_int_equal(access("elsewhere", F_OK), -1);
}

static void put_that_is_cut_removes_nothing_outside_the_fence(void **state)
{
	struct terms terms = confined();

	(void)state;
	for (int swapped = 0; swapped < 2; swapped++) {
		tell_terms(&terms);
		rig_send(&(struct agent_msg){ AGENT_PUT, .file = { "out/d/secret", 0644 } });
		rig_until(rig.session->upload.fd >= 0);
		if (swapped)
			assert_int_equal(rename("out/d", "out/moved") ?: symlink("..", "out/d"), 0);
		rig_reconnect();
		assert_int_equal(access("out/d/secret", F_OK), swapped ? 0 : -1);
	}
	assert_string_equal(text_of("secret"), "s\n");
}

static void approved_file_is_not_put_through_a_link(void **state)
{
	(void)state;
	rig_run("touch other; ln -s other code", NO_STRINGS);
	tell_terms(&(struct terms){ .approved = true });
	rig_put("code", 0644, span_text("x"));
	assert_contains(rig_finish(), "symbolic links");
	tell_terms(&(struct terms){ .approved = false });
	rig_put("code", 0644, span_text("x"));
	rig_run("cat other", NO_STRINGS);
	assert_stdout("x");
}

static void files_make_nothing_where_pinning_lets_nothing_be_written(void **state)
{
	char dir[] = "/var/tmp/kiln-test-XXXXXX", path[sizeof(dir) + sizeof("/new")];
	struct charter charter = { .terms.layer_count = 1, .home = "/home/nobody" };
	struct context c = { .account = { .uid = getuid(), .gid = getgid() }, .charter = &charter };
	bool made[2];

	(void)state;
	assert_non_null(mkdtemp(dir));
	snprintf(path, sizeof(path), "%s/new", dir);
	charter.terms.layers[0].paths[MAY_WRITE] = span_of(path, strlen(path) + 1);
	for (int pinned = 0; pinned < 2; pinned++) {
		charter.terms.pinned = pinned;
		fence_prepare(&c, path, FENCE_FILE);
		made[pinned] = unlink(path) == 0;
	}
	rmdir(dir);
	assert_true(made[false] && !made[true]);
}

/* As the overlay would have it after a change. */
static void mark_changed(const char *name)
{
	char script[PATH_MAX];

	snprintf(script, sizeof(script), "mkdir -p upper$PWD && touch upper$PWD/%s", name);
	rig_reconnect();
	assert_string_equal(rig_run(script, NO_STRINGS), SUCCESS);
}

static void planted_link_does_not_carry_a_rule_elsewhere(void **state)
{
	cleanup_close int disk = open(".", O_PATH | O_CLOEXEC);
	struct terms terms = confined();

	(void)state;
	assert_int_equal(symlink(".", "link"), 0);
	terms.layers[0].paths[MAY_READ] = STRINGS("~/link");
	mark_changed("link");
	origin_init(disk);
	tell_terms(&terms);
	assert_string_equal(rig_run("cat secret", NO_STRINGS), "exit 1 0\ndone");
	origin_init(-1);
}

static const char *run_pinned(struct terms terms, struct span env)
{
	terms.pinned = true;
	tell_terms(&terms);
	rig_send(&(struct agent_msg){ AGENT_CONTEXT, .context.env = env });
	return rig_run("echo the shell ran", NO_STRINGS);
}

static void pinned_command_gets_only_the_variables_that_pass(void **state)
{
	struct span env = STRINGS("PATH=.\0PAGER=evil\0LD_PRELOAD=x\0BASH_ENV=x\0GIT_DIR=x\0CI=1\0"
				  "A_TOKEN=theirs");
	struct terms terms = { .argv = STRINGS("printenv\0PATH\0PAGER\0CI\0A_TOKEN\0LD_PRELOAD\0"
					       "BASH_ENV\0GIT_DIR"),
			       .passed = STRINGS("CI"),
			       .variables = STRINGS("A_TOKEN=ours") };

	(void)state;
	assert_string_equal(run_pinned(terms, env), "exit 1 0\ndone");
	assert_stdout(AGENT_DEFAULT_PATH "\ncat\n1\nours\n");
	rig_reconnect();
	rig_send(&(struct agent_msg){ AGENT_CONTEXT, .context.env = STRINGS("PAGER=evil") });
	rig_run("printenv PAGER", NO_STRINGS);
	assert_stdout("evil\n");
}

static void pinned_program_must_be_the_images(void **state)
{
	cleanup_close int disk = open(".", O_PATH | O_CLOEXEC);

	(void)state;
	rig_run("cp /bin/true planted; ln -s /bin/true link", NO_STRINGS);
	mark_changed("planted");
	mark_changed("link");
	origin_init(disk);
	assert_contains(run_pinned((struct terms){ .argv = STRINGS("./planted") }, NO_STRINGS),
			"./planted was added or changed");
	assert_contains(run_pinned((struct terms){ .argv = STRINGS("./link") }, NO_STRINGS),
			"./link was added or changed");
	assert_string_equal(run_pinned((struct terms){ .argv = STRINGS("planted") },
				       STRINGS("PATH=.")),
			    "exit 127 0\ndone");
	assert_string_equal(run_pinned((struct terms){ .argv = STRINGS("true") }, NO_STRINGS),
			    SUCCESS);
	origin_init(-1);
}

static void system_is_where_programs_load_from(void **state)
{
	static const char *const system[] = { "/",	    "/etc", "/usr/lib/x", "/opt/x",
					      "/nix/lib/x", "/nix", "/lib64",	  "/root/.local" };
	static const char *const other[] = { "/home/user/bin", "/opt/app/x", "/usr/src/x",
					     "/project",       "/tmp",	     "/etcetera" };
	struct charter charter = { .home = "/home/user",
				   .cwd = "/opt/app",
				   .env = STRINGS("PATH=/home/user/bin:/nix/bin:/usr/bin:/bin") };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(system); i++)
		assert_true(pinning_is_system(&charter, system[i]));
	for (size_t i = 0; i < ARRAY_LEN(other); i++)
		assert_false(pinning_is_system(&charter, other[i]));
}

static void host_and_guest_read_a_path_alike(void **state)
{
	static const char home[] = "/no-such/home";
	int known = 0;

	(void)state;
	for (int round = 0; round < 5000; round++) {
		char path[12] = "", place[PATH_MAX], guests[PATH_MAX], hosts[2 * PATH_MAX];

		for (size_t i = 0, len = random_below(sizeof(path)); i < len; i++)
			path[i] = "//..~q"[random_below(6)];
		if (!place_parse(path, place))
			continue;
		known++;
		assert_int_equal(path_resolve(home, path, guests, &(struct error){ "" }), 0);
		snprintf(hosts, sizeof(hosts), "%s%s", place[0] == '~' ? home : "",
			 place + (place[0] == '~'));
		assert_string_equal(hosts, guests);
	}
	assert_in_range(known, 1000, 4000);
}

static uint32_t start_cat(const struct terms *terms)
{
	const struct process_msg m = { PROCESS_START, .start.argv = STRINGS("cat") };

	if (terms)
		tell_terms(terms);
	rig.pid = 0;
	assert_int_equal(process_msg_put(&rig.unsent, &m), 0);
	rig_until(rig.pid);
	return rig.pid;
}

static const char *feed(uint32_t pid, uint32_t feeds)
{
	tell_terms(&(struct terms){ .pinned = true, .feeds = feeds, .feeds_rule = "the rule" });
	process_msg_put(&rig.unsent, &(struct process_msg){ PROCESS_SELECT, .select.pid = pid });
	rig_data(span_text("x"));
	process_msg_put(&rig.unsent, &(struct process_msg){ .type = PROCESS_SYNC });
	return rig_finish();
}

static void input_goes_only_to_the_commands_that_the_terms_name(void **state)
{
	uint32_t older = start_cat(NULL), pinned = start_cat(&(struct terms){ .pinned = true });
	uint32_t approved = start_cat(&(struct terms){ .pinned = true, .approved = true });

	(void)state;
	assert_string_equal(feed(pinned, FEEDS_PIPE), "done");
	assert_contains(feed(pinned, FEEDS_TERMINAL), "may get no input: the rule");
	assert_string_equal(feed(older, FEEDS_ALL), "done");
	assert_contains(feed(older, FEEDS_PIPE), "older than the rules");
	assert_contains(feed(approved, FEEDS_ALL), "was approved as it was");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(commands_reach_only_what_every_layer_names),
		rig_test(confined_command_has_a_filter_and_no_new_privileges),
		rig_test(puts_and_collects_are_fenced_too),
		rig_test(put_that_is_cut_removes_nothing_outside_the_fence),
		rig_test(approved_file_is_not_put_through_a_link),
		cmocka_unit_test(files_make_nothing_where_pinning_lets_nothing_be_written),
		rig_test(planted_link_does_not_carry_a_rule_elsewhere),
		rig_test(pinned_command_gets_only_the_variables_that_pass),
		rig_test(pinned_program_must_be_the_images),
		cmocka_unit_test(system_is_where_programs_load_from),
		cmocka_unit_test(host_and_guest_read_a_path_alike),
		rig_test(input_goes_only_to_the_commands_that_the_terms_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
