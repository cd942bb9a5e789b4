/* `kiln dev`, with a shell script for QEMU and the test as the node. */
#include "tests/support/test.h"

#include <dirent.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "cli/dev/dev_state.h"
#include "cli/dev/qemu.h"
#include "cli/node/config_file.h"
#include "cli/node/dev_ceiling.h"
#include "lib/util.h"
#include "tests/cli/mock_node.h"
#include "tests/cli/scratch.h"

#define TEN "0123456789"
#define NODE "a b,c'd/" TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN
#define SCRIPT(lines) "#!/bin/sh\nprintf '%s\\n' \"$@\" >args\n" lines "\n"
#define IDLE "; exec sleep 120"

static struct dev_dir dir;
static struct error err;
static char port[8], first_run[PATH_MAX];

static int set_up(void **state)
{
	assert_int_equal(scratch_enter(state) ?: mkdir("image", 0700), 0);
	scratch_write("image/kernel", "", 0600);
	scratch_write("image/initramfs", "", 0600);
	scratch_write("image/state.img", "seed", 0400);
	scratch_write("image/state.id", "one\n", 0600);
	setenv("KILN_IMAGE", "image", 1);
	setenv("KILN_QEMU", "./qemu", 1);

	/* A port that was free a moment ago. */
	dir = DEV_DIR_INIT;
	assert_int_equal(dev_dir_open(&dir, "spare", true, &err) ?:
								   dev_state_certificates(&dir, &err),
			 0);
	snprintf(port, sizeof(port), "%d", mock_listen("spare", 0));
	mock_close();
	dev_dir_done(&dir);
	return dev_dir_open(&dir, NODE, true, &err);
}

static int tear_down(void **state)
{
	qemu_stop(&dir, 0, &err);
	dev_dir_done(&dir);
	mock_close();
	return scratch_leave(state);
}

static int up_with(const char *script)
{
	scratch_write("qemu", script, 0700);
	return RUN(command_dev_up, "--dir", NODE, "--port", port);
}

static void answer_probe(const char *body)
{
	assert_contains(mock_accept(), "GET /v1/node");
	mock_document(200, body);
}

/* Listens where QEMU's monitor would, and ends the script once the button has been pressed. */
static int obey_power_button(pid_t command)
{
	cleanup_close int monitor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct pollfd called = { .fd = monitor, .events = POLLIN };
	char text[256] = "";

	/* Any sooner, and `up` would take the socket for a file of the user's. */
	for (int waited_ms = 0; !qemu_running(&dir); waited_ms++) {
		assert_true(waited_ms < 60000);
		poll(NULL, 0, 1);
	}
	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" DEV_MONITOR,
		 dir.fd);
	assert_int_equal(bind(monitor, (struct sockaddr *)&address, sizeof(address)) ?:
				 listen(monitor, 1),
			 0);
	assert_int_equal(poll(&called, 1, 60000), 1);

	cleanup_close int caller = accept(monitor, NULL, NULL);

	assert_true(read(caller, text, sizeof(text) - 1) > 0);
	assert_contains(text, "system_powerdown");
	assert_true(qemu_running(&dir));
	kill((pid_t)strtol(scratch_read(NODE "/qemu.pid"), NULL, 10), SIGTERM);
	return scratch_wait(command);
}

static void node_comes_up_once_outlives_the_command_and_goes_down(void **state)
{
	(void)state;

	struct stat st;
	int ends[2];
	char text[256] = "";

	scratch_write("node.yaml", "name: a\n", 0600);
	scratch_write(
		"qemu",
		SCRIPT("echo >../../started; read x <../../go; printf 'noise\\033\\r\\nkiln: ready now\\r\\n' >console.log" IDLE),
		0700);
	assert_int_equal(pipe(ends) ?: mkfifo("started", 0600) ?: mkfifo("go", 0600), 0);

	pid_t child = scratch_start(&command_dev_up, -1, ends[1],
				    WORDS("--dir", NODE, "--port", port, "--memory", "1.5G",
					  "--config", "node.yaml"));

	close(ends[1]);
	scratch_read("started");
	mock_listen(NODE, (int)strtol(port, NULL, 10));
	scratch_write("go", "\n", 0);
	answer_probe("{\"ready\":false}");
	answer_probe("{\"ready\":true}");
	assert_int_equal(scratch_wait(child), 0);
	assert_err("kiln: ready now\n");
	assert_null(strstr(scratch_read("err"), "noise"));
	assert_true(read(ends[0], text, sizeof(text) - 1) > 0);
	assert_contains(text, port);
	assert_int_equal(poll(&(struct pollfd){ .fd = ends[0] }, 1, 0), 1);
	close(ends[0]);
	assert_true(qemu_running(&dir));
	assert_contains(scratch_read(NODE "/args"), "-m\n1536M\n");
	assert_contains(scratch_read(NODE "/args"), "name=opt/kiln/config,file=boot.config\n");
	assert_string_equal(scratch_read(NODE "/boot.config"), "name: a\n");
	assert_int_equal(stat(NODE "/state.img", &st), 0);
	assert_int_equal(st.st_size, 64 * GIB);
	assert_true(st.st_blocks < 1000);

	child = scratch_start(&command_dev_up, -1, -1, WORDS("--dir", NODE, "--memory", "2048"));
	answer_probe("{\"ready\":true}");
	assert_int_equal(scratch_wait(child), 0);
	assert_err("already running");
	assert_err("--memory 1536, not 2048");
	assert_null(strstr(scratch_read("err"), "different image"));

	assert_int_equal(RUN(command_dev_logs, "--dir", NODE), 0);
	assert_string_equal(scratch_read("out"), "noise\\x1b\nkiln: ready now\n");
	assert_int_equal(RUN(command_dev_env, "--dir", NODE), 0);
	assert_int_equal(
		system(". ./out && test -f \"$KILN_CA\" -a -f \"$KILN_CERT\" -a -f \"$KILN_KEY\""),
		0);

	assert_int_equal(obey_power_button(
				 scratch_start(&command_dev_down, -1, -1, WORDS("--dir", NODE))),
			 0);
	assert_false(qemu_running(&dir));

	mock_close();
	up_with(SCRIPT(""));
	assert_contains(scratch_read(NODE "/args"), "name=opt/kiln/config,file=boot.config\n");
	assert_string_equal(scratch_read(NODE "/boot.config"), "# The defaults.\n");
}

static void node_that_cannot_start_is_quoted_and_stopped(void **state)
{
	(void)state;

	scratch_write("qemu",
		      SCRIPT("echo 'kiln: cannot start: no KVM; do this' >console.log" IDLE), 0700);
	assert_int_equal(obey_power_button(scratch_start(&command_dev_up, -1, -1,
							 WORDS("--dir", NODE, "--port", port))),
			 1);
	assert_err("kiln: cannot start: no KVM; do this\n");
	assert_false(qemu_running(&dir));

	assert_int_equal(up_with(SCRIPT("echo '[  1.5] Kernel panic - oops' >>console.log")), 1);
	assert_err("Kernel panic - oops");
	assert_int_equal(up_with(SCRIPT("echo 'bad option' >&2")), 1);
	assert_err("qemu.log: bad option");
	assert_null(strstr(scratch_read("err"), "oops"));
	setenv("KILN_QEMU", "./none", 1);
	assert_int_equal(up_with(""), 1);
	assert_err("install QEMU");
}

static void qemu_is_open_only_for_a_boot_whose_ceiling_has_a_rule(void **state)
{
	(void)state;

	scratch_write("qemu", SCRIPT(""), 0700);
	RUN(command_dev_up, "--dir", NODE, "--port", port, "--allow", "*.A.test:443", "--allow",
	    "get,put b.test/it's");
	assert_contains(scratch_read(NODE "/args"), "restrict=off");
	assert_string_equal(scratch_read(NODE "/boot.config"),
			    "egress: {allow: ['*.a.test:443', 'GET,PUT b.test/it''s']}\n");
	up_with(SCRIPT(""));
	assert_contains(scratch_read(NODE "/args"), "restrict=on");
	assert_string_equal(scratch_read(NODE "/boot.config"), "# The defaults.\n");

	scratch_write("node.yaml", "name: a\negress:\n  allow: [a.test]\n", 0600);
	RUN(command_dev_up, "--dir", NODE, "--port", port, "--config", "node.yaml");
	assert_contains(scratch_read(NODE "/args"), "restrict=off");
	assert_int_equal(RUN(command_dev_up, "--dir", NODE, "--config", "node.yaml", "--allow",
			     "b.test"),
			 1);
	assert_err("node.yaml: line 3: it has its own egress.allow; add the rules there");
}

static void rule_that_is_wrong_or_for_this_machine_is_told_its_cure(void **state)
{
	static const char *const cases[][2] = {
		{ "localhost:8000", "write --allow 10.0.2.2:8000," },
		{ "http://127.0.0.1:8000", "write --allow 10.0.2.2:8000," },
		{ "[::1]:5432", "write --allow 10.0.2.2:5432," },
		{ "app.LOCALHOST", "write --allow 10.0.2.2," },
		{ "a.test:0", "--allow \"a.test:0\": a port is 1 to 65535" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(RUN(command_dev_up, "--dir", NODE, "--allow", cases[i][0]), 2);
		assert_err(cases[i][1]);
	}
}

static void rules_find_their_place_in_any_layout(void **state)
{
	static const char *const cases[][2] = {
		{ "# none", "# none\negress: {allow: ['a']}\n" },
		{ "---\n", "---\n\negress: {allow: ['a']}\n" },
		{ "name: a", "name: a\negress: {allow: ['a']}\n" },
		{ " name: a\r\n...\r\n", " name: a\r\n egress: {allow: ['a']}\n...\r\n" },
		{ "\xef\xbb\xbf{name: a}", "\xef\xbb\xbf{egress: {allow: ['a']}, name: a}" },
		{ "egress: # later\nname: a\n", "egress: {allow: ['a']} # later\nname: a\n" },
		{ "egress: ~\n", "egress:  {allow: ['a']}\n" },
		{ "{ca: \u00e9, egress: {}}", "{ca: \u00e9, egress: {allow: ['a'], }}" },
		{ "egress:\n   aws:\nname: a\n", "egress:\n   aws:\n   allow: ['a']\nname: a\n" },
		{ " egress:\n  aws: {}\n name: a",
		  " egress:\n  aws: {}\n  allow: ['a']\n name: a" },
		{ "egress:\n  ca: |\n    x\n", "egress:\n  ca: |\n    x\n  allow: ['a']\n" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		cleanup_buf struct buf text = CONFIG_TEXT_INIT;

		assert_int_equal(buf_put(&text, cases[i][0], strlen(cases[i][0])), 0);
		if (dev_ceiling_add(&text, DEV_ALLOW, span_of("a", 2), &err) < 0)
			fail_msg("%s: %s", cases[i][0], err.text);
		assert_int_equal(buf_put(&text, "", 1), 0);
		assert_string_equal((const char *)text.data, cases[i][1]);
	}
}

static void taken_port_or_bad_configuration_boots_nothing(void **state)
{
	(void)state;

	scratch_write("qemu", SCRIPT(""), 0700);
	scratch_write("node.yaml", "\nnmae: a\n", 0600);
	assert_int_equal(
		RUN(command_dev_up, "--dir", NODE, "--port", port, "--config", "node.yaml"), 1);
	assert_err("node.yaml: line 2: unknown key \"nmae\"");
	mock_listen("spare", (int)strtol(port, NULL, 10));
	assert_int_equal(up_with(SCRIPT("")), 1);
	assert_err(port);
	assert_false(dev_dir_has(&dir, "args"));
	mock_close();
	up_with(SCRIPT(""));
	assert_true(dev_dir_has(&dir, "args"));
}

static void interrupted_or_outdated_state_is_mended_or_kept(void **state)
{
	(void)state;

	assert_int_equal(dev_dir_mark(&dir, &err), 0);
	scratch_write(NODE "/ca.key", "from a run that was interrupted", 0600);
	scratch_write(NODE "/.kiln-draft", "likewise", 0600);
	up_with(SCRIPT(""));
	assert_null(strstr(scratch_read("err"), "templates have changed"));

	cleanup_free char *ca = strdup(scratch_read(NODE "/ca.pem"));

	assert_int_equal(unlink(NODE "/node.pem"), 0);
	scratch_write(NODE "/state.img", "the user's work", 0);
	scratch_write("image/state.id", "two\n", 0);
	up_with(SCRIPT(""));
	assert_err("templates have changed");
	assert_string_equal(scratch_read(NODE "/state.img"), "the user's work");
	assert_string_equal(scratch_read(NODE "/ca.pem"), ca);
	mock_listen(NODE, 0);
}

static void only_the_holder_of_the_lock_is_ever_killed(void **state)
{
	(void)state;

	char own_pid[16];

	snprintf(own_pid, sizeof(own_pid), "%d\n", getpid());
	scratch_write(NODE "/qemu.pid", own_pid, 0600);
	assert_int_equal(RUN(command_dev_down, "--dir", NODE), 0);
	assert_out("not running");
	assert_int_equal(RUN(command_dev_down, "--dir", "nowhere"), 0);

	scratch_write("qemu", SCRIPT("sleep 120"), 0700);
	assert_int_equal(qemu_start(&dir, &(struct qemu_machine){ .image = "" }, &err), 0);

	pid_t qemu = (pid_t)strtol(scratch_read(NODE "/qemu.pid"), NULL, 10);

	scratch_write(NODE "/qemu.pid", own_pid, 0);
	assert_int_equal(qemu_stop(&dir, 0, &err), 0);
	assert_int_equal(scratch_wait(qemu), 128 + SIGKILL);
}

static void no_file_of_the_user_is_overwritten(void **state)
{
	(void)state;

	int refused = 0;

	scratch_write(NODE "/config.yaml", "name: a\n", 0600);
	up_with(SCRIPT(""));
	assert_true(dev_dir_has(&dir, "args"));
	assert_string_equal(scratch_read(NODE "/config.yaml"), "name: a\n");

	/* Each name that this boot wrote, alone in a directory of the user's. */
	DIR *listing = opendir(NODE);

	assert_non_null(listing);
	assert_int_equal(mkdir("mine", 0700), 0);
	for (struct dirent *entry; (entry = readdir(listing));) {
		const char *name = entry->d_name;
		char path[PATH_MAX];

		if (name[0] == '.' || strcmp(name, "args") == 0 || strcmp(name, "config.yaml") == 0)
			continue;
		snprintf(path, sizeof(path), "mine/%s", name);
		scratch_write(path, "precious", 0600);
		assert_int_equal(RUN(command_dev_up, "--dir", "mine", "--port", port), 1);
		assert_err("would overwrite");
		assert_err(name);
		assert_string_equal(scratch_read(path), "precious");
		assert_int_equal(unlink(path), 0);
		refused++;
	}
	closedir(listing);
	assert_true(refused > 10);
	assert_int_equal(rmdir("mine"), 0);
}

/* Which commands image/first-run gives a kiln whose `dev up` says what the file "err" holds. */
static const char *first_run_calls(void)
{
	setenv("FIRST_RUN", first_run, 1);
	scratch_write("calls", "", 0600);
	assert_int_equal(system("mkdir -p build/bin"), 0);
	scratch_write("build/bin/kiln", "#!/bin/sh\necho \"$1 $2\" >>calls; cat err >&2\n", 0700);
	assert_int_equal(system("\"$FIRST_RUN\" >/dev/null 2>&1"), 0);
	return scratch_read("calls");
}

static void up_again(void)
{
	pid_t child = scratch_start(&command_dev_up, -1, -1, WORDS("--dir", NODE));

	answer_probe("{\"ready\":true}");
	assert_int_equal(scratch_wait(child), 0);
}

static void running_node_is_left_alone_but_another_image_is_noticed(void **state)
{
	(void)state;

	up_with(SCRIPT(""));
	scratch_write("qemu", SCRIPT("exec sleep 120"), 0700);
	assert_int_equal(qemu_start(&dir, &(struct qemu_machine){ .image = "" }, &err), 0);
	mock_listen(NODE, (int)strtol(port, NULL, 10));

	scratch_write("image/kernel", "rebuilt", 0);
	up_again();
	assert_string_equal(first_run_calls(), "dev up\ndev down\ndev up\nrun --\n");
	scratch_write("image/kernel", "", 0);
	up_again();
	assert_string_equal(first_run_calls(), "dev up\nrun --\n");
	scratch_write("image/initramfs", "rebuilt", 0);
	up_again();
	assert_err("different image");

	cleanup_free char *key = strdup(scratch_read(NODE "/ca.key"));

	assert_int_equal(unlink(NODE "/ca.pem"), 0);
	assert_int_equal(RUN(command_dev_up, "--dir", NODE), 1);
	assert_err("ca.pem");
	assert_false(dev_dir_has(&dir, DEV_CA));
	assert_string_equal(scratch_read(NODE "/ca.key"), key);
	assert_true(qemu_running(&dir));
}

static void only_the_present_boot_counts_and_a_panic_is_not_waited_for(void **state)
{
	(void)state;

	up_with(SCRIPT(""));
	assert_null(strstr(scratch_read(NODE "/args"), "-no-reboot"));
	assert_contains(scratch_read(NODE "/args"), " panic=0");
	scratch_write("qemu", SCRIPT("exec sleep 120"), 0700);
	assert_int_equal(qemu_start(&dir, &(struct qemu_machine){ .image = "" }, &err), 0);
	mock_listen(NODE, (int)strtol(port, NULL, 10));

	scratch_write(NODE "/console.log", "kiln: cannot start: x\nkiln: rebooting\n", 0);
	up_again();
	scratch_write(NODE "/console.log", "kiln: cannot start: x\nkiln: ready after\n", 0);
	up_again();
	scratch_write(NODE "/console.log",
		      "kiln: ready after\nkiln: version 1 starting\nkiln: cannot start: y\n", 0);
	assert_int_equal(RUN(command_dev_up, "--dir", NODE), 1);
	assert_err("cannot start: y");

	scratch_write(NODE "/console.log", "kiln: ready after\nKernel panic - z\n", 0);
	assert_int_equal(RUN(command_dev_up, "--dir", NODE), 1);
	assert_err("Kernel panic - z");
	assert_int_equal(RUN(command_dev_down, "--dir", NODE), 0);
	assert_err("kernel has stopped; killing QEMU");
	assert_false(qemu_running(&dir));
}

static uint32_t backlog_of(int listener)
{
	struct tcp_info info;

	assert_int_equal(getsockopt(listener, IPPROTO_TCP, TCP_INFO, &info,
				    &(socklen_t){ sizeof(info) }),
			 0);
	return info.tcpi_sacked;
}

static void backlog_of_the_forwarded_port_is_raised(void **state)
{
	(void)state;

	cleanup_close int listener = socket(AF_INET, SOCK_STREAM, 0);
	uint16_t number = strtoul(port, NULL, 10);
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(number),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int ends[2];
	char byte;

	assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof(address)), 0);
	assert_int_equal(listen(listener, 1) ?: pipe(ends), 0);
	if (fork() == 0) {
		struct flock whole = { .l_type = F_WRLCK };

		setsid();
		fcntl(creat(NODE "/qemu.pid", 0600), F_SETLK, &whole);
		close(ends[1]);
		sleep(120);
		_exit(0);
	}
	close(ends[1]);
	assert_int_equal(read(ends[0], &byte, 1), 0);
	close(ends[0]);
	qemu_widen_backlog(&dir, number + 1);
	assert_int_equal(backlog_of(listener), 1);
	qemu_widen_backlog(&dir, number);
	assert_true(backlog_of(listener) > 50);
	assert_true(qemu_running(&dir));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(node_comes_up_once_outlives_the_command_and_goes_down),
		TEST(node_that_cannot_start_is_quoted_and_stopped),
		TEST(qemu_is_open_only_for_a_boot_whose_ceiling_has_a_rule),
		TEST(rule_that_is_wrong_or_for_this_machine_is_told_its_cure),
		TEST(rules_find_their_place_in_any_layout),
		TEST(taken_port_or_bad_configuration_boots_nothing),
		TEST(interrupted_or_outdated_state_is_mended_or_kept),
		TEST(no_file_of_the_user_is_overwritten),
		TEST(running_node_is_left_alone_but_another_image_is_noticed),
		TEST(only_the_present_boot_counts_and_a_panic_is_not_waited_for),
		TEST(backlog_of_the_forwarded_port_is_raised),
		TEST(only_the_holder_of_the_lock_is_ever_killed),
	};

	if (!realpath("image/first-run", first_run)) {
		perror("image/first-run");
		return 1;
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
