#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "cli/api/endpoint.h"
#include "cli/command.h"
#include "cli/dev/dev_image.h"
#include "cli/dev/dev_state.h"
#include "cli/dev/dev_wait.h"
#include "cli/dev/qemu.h"
#include "cli/node/config_file.h"
#include "cli/node/dev_ceiling.h"
#include "cli/terminal/text.h"
#include "lib/config/units.h"
#include "lib/egress/rule.h"
#include "lib/file.h"

#define MEMORY_DEFAULT_MIB 4096
#define MEMORY_MIN_MIB 64
#define MEMORY_MAX_MIB (1024 * 1024)
#define CPUS_DEFAULT_MAX 4
#define CPUS_MAX 255
#define FAILED_NODE_PATIENCE_S 10
#define SETTING_SIZE 64

/* Zero or NULL where the user said nothing. */
struct wishes {
	const char *dir;
	const char *config;
	uint32_t port;
	uint32_t memory_mib;
	uint32_t cpus;
};

static uint32_t memory_option(void)
{
	uint64_t mib = 0, bytes;

	if (units_parse(UNITS_COUNT, optarg, &mib) < 0 &&
	    units_parse(UNITS_BYTES, optarg, &bytes) == 0)
		mib = bytes / MIB;
	if (mib < MEMORY_MIN_MIB || mib > MEMORY_MAX_MIB)
		usage_error(
			"--memory takes a size from %dM to %dG, such as 4G or 4096M, not \"%s\"",
			MEMORY_MIN_MIB, MEMORY_MAX_MIB / 1024, optarg);
	return mib;
}

static struct wishes read_options(int argc, char **argv, struct buf *const rules[DEV_LISTS])
{
	struct wishes wishes = {};

	for (int option; (option = option_next(argc, argv));) {
		if (option == 'd')
			wishes.dir = optarg;
		else if (option == 'f')
			wishes.config = optarg;
		else if (option == 'a')
			dev_ceiling_option(DEV_ALLOW, rules[DEV_ALLOW]);
		else if (option == 'b')
			dev_ceiling_option(DEV_ALLOW_BUILD, rules[DEV_ALLOW_BUILD]);
		else if (option == 'p')
			wishes.port = option_number("--port", 1, UINT16_MAX);
		else if (option == 'c')
			wishes.cpus = option_number("--cpus", 1, CPUS_MAX);
		else if (option == 'm')
			wishes.memory_mib = memory_option();
	}
	return wishes;
}

static int choose_port(uint32_t given, uint32_t *chosen, struct error *err)
{
	int port = qemu_try_port(given ?: NODE_PORT);

	if (port == -EADDRINUSE && !given) {
		port = qemu_try_port(0);
		if (port > 0)
			say("port %d is taken; using port %d", NODE_PORT, port);
	}
	if (port < 0)
		return fail(err, port,
			    "cannot listen on port %u of 127.0.0.1: %s; choose another with --port",
			    given ?: NODE_PORT, strerror(-port));
	*chosen = port;
	return 0;
}

static int record_setting(const struct dev_dir *dir, const char *name, uint32_t value,
			  struct error *err)
{
	char text[SETTING_SIZE];

	snprintf(text, sizeof(text), "%u\n", value);
	return dev_dir_write(dir, name, span_text(text), err);
}

static void compare_setting(const struct dev_dir *dir, const char *name, const char *option,
			    uint32_t wished)
{
	char text[SETTING_SIZE];

	if (wished && file_read_line(dir->fd, name, text, sizeof(text)) == 0 &&
	    strtoul(text, NULL, 10) != wished)
		say("it was started with %s %s, not %u; to change that, run `kiln dev down%s` first",
		    option, text, wished, dir->option);
}

static void compare_wishes(const struct dev_dir *dir, const struct wishes *wishes,
			   struct span config)
{
	cleanup_buf struct buf old = BUF_INIT(CONFIG_BYTES_MAX);

	compare_setting(dir, DEV_PORT, "--port", wishes->port);
	compare_setting(dir, DEV_MEMORY, "--memory", wishes->memory_mib);
	compare_setting(dir, DEV_CPUS, "--cpus", wishes->cpus);
	if (wishes->config && file_read(dir->fd, DEV_CONFIG, &old) == 0 &&
	    !span_equal(buf_span(&old), config))
		say("it was started with a different --config or --allow; to change that, run `kiln dev down%s` first",
		    dir->option);
}

/* A running node needs no image, so a missing one is no fault. image/first-run reads these words. */
static void compare_image(const struct dev_dir *dir)
{
	char booted[2 * DIGEST_SIZE];
	struct dev_image image;
	struct error ignored;

	if (file_read_line(dir->fd, DEV_IMAGE, booted, sizeof(booted)) == 0 &&
	    dev_image_find(&image, &ignored) == 0 && strcmp(booted, image.id) != 0)
		say("it runs a different image from the one now in %s; to boot that, run `kiln dev down%s` first",
		    image.path, dir->option);
}

/* A node that is given no configuration keeps its last, so that one is replaced in so many words. */
static struct span config_to_give(const struct dev_dir *dir, struct span wished)
{
	struct stat last;

	if (wished.len == 0 && fstatat(dir->fd, DEV_CONFIG, &last, 0) == 0 && last.st_size > 0)
		return span_text("# The defaults.\n");
	return wished;
}

static int boot(const struct dev_dir *dir, const struct wishes *wishes, struct span config,
		struct error *err)
{
	const char *why_not_kvm = qemu_why_not_kvm();
	long host_cpus = sysconf(_SC_NPROCESSORS_ONLN);
	struct dev_image image;
	struct qemu_machine machine = {
		.image = image.path,
		.memory_mib = wishes->memory_mib ?: MEMORY_DEFAULT_MIB,
		.cpus = wishes->cpus ?: (uint32_t)MIN(MAX(host_cpus, 1), CPUS_DEFAULT_MAX),
		.has_config = config.len > 0,
		.open = dev_ceiling_is_open(config),
		.kvm = !why_not_kvm,
	};
	int r = dev_image_find(&image, err);

	r = r ?: choose_port(wishes->port, &machine.port, err);
	r = r ?: dev_dir_mark(dir, err);
	r = r ?: dev_state_certificates(dir, err);
	r = r ?: dev_state_disk(dir, image.path, err);
	r = r ?: record_setting(dir, DEV_PORT, machine.port, err);
	r = r ?: record_setting(dir, DEV_MEMORY, machine.memory_mib, err);
	r = r ?: record_setting(dir, DEV_CPUS, machine.cpus, err);
	r = r ?: dev_dir_write(dir, DEV_CONFIG, config, err);
	r = r ?: dev_dir_write(dir, DEV_IMAGE, span_text(image.id), err);
	/* The last boot's lines must not be taken for this one's. */
	r = r ?: dev_dir_write(dir, DEV_CONSOLE, span_text(""), err);
	if (r < 0)
		return r;
	if (why_not_kvm)
		say("booting under emulation (TCG), which is slow: %s", why_not_kvm);
	else
		say("booting with hardware nesting (KVM)");
	return qemu_start(dir, &machine, err);
}

static int dev_up(int argc, char **argv, struct error *err)
{
	cleanup_buf struct buf allow = BUF_INIT(RULES_BYTES_MAX), build = BUF_INIT(RULES_BYTES_MAX);
	struct buf *const rules[DEV_LISTS] = { [DEV_ALLOW] = &allow, [DEV_ALLOW_BUILD] = &build };
	struct wishes wishes = read_options(argc, argv, rules);
	cleanup_buf struct buf config = CONFIG_TEXT_INIT;
	cleanup_dev_dir struct dev_dir dir = DEV_DIR_INIT;
	struct endpoint endpoint;
	int r = wishes.config ? config_file_check(wishes.config, &config, err) : 0;

	for (int list = 0; r == 0 && list < DEV_LISTS; list++)
		if (rules[list]->len > 0 &&
		    (r = dev_ceiling_add(&config, list, buf_span(rules[list]), err)) < 0)
			return fail(err, r, "%s: %s", wishes.config ?: "the configuration",
				    err->text);
	r = r ?: dev_dir_open(&dir, wishes.dir, true, err);
	if (r < 0)
		return r;
	/* Of two that start at once, one boots the node and the other finds it running. */
	if (flock(dir.fd, LOCK_EX) < 0)
		return fail(err, -errno, "cannot lock %s: %m", dir.path);
	r = dev_dir_check(&dir, err);
	if (r < 0)
		return r;

	bool was_running = qemu_running(&dir);

	if (was_running) {
		say("the dev node in %s is already running", dir.path);
		compare_wishes(&dir, &wishes, buf_span(&config));
		compare_image(&dir);
	} else {
		r = boot(&dir, &wishes, config_to_give(&dir, buf_span(&config)), err);
	}
	flock(dir.fd, LOCK_UN);
	if (r < 0)
		return r;

	r = dev_wait_ready(&dir, was_running, err);
	r = r ?: endpoint_of_dev(&endpoint, &dir, err);
	if (r == 0) {
		if (!was_running)
			qemu_widen_backlog(&dir, strtoul(endpoint.port, NULL, 10));
		for (int list = 0; list < DEV_LISTS; list++)
			if (rules[list]->len > 0)
				dev_ceiling_compare(&endpoint, &dir, list, buf_span(rules[list]));
		printf("The dev node is ready at %s\n", endpoint.url);
		return 0;
	}
	say("%s", err->text);
	if (was_running)
		say("`kiln dev down%s` stops the node", dir.option);
	else if (qemu_stop(&dir, FAILED_NODE_PATIENCE_S, err) < 0)
		say("%s", err->text);
	return fail(err, r, "`kiln dev logs%s` prints the whole console", dir.option);
}

const struct command command_dev_up = {
	.name = "dev up",
	.summary = "boot a node in QEMU on this machine, and wait until it is ready",
	.help = "[--dir D] [--port P] [--memory M] [--cpus N] [--config F] [--allow RULE]...\n"
		"       [--allow-build RULE]...\n\n" DEV_DIR_HELP
		"  --port P      its port on 127.0.0.1 (default: 8443, or a free one if that is taken)\n"
		"  --memory M    its memory: 4G, 4096M or a number of MiB (default: 4G)\n"
		"  --cpus N      its CPUs (default: this machine's, at most 4)\n"
		"  --config F    its configuration, in YAML\n"
		"  --allow RULE  what its sandboxes may ask to reach, such as example.com:443 (default:\n"
		"                nothing); to them, this machine is 10.0.2.2\n"
		"  --allow-build RULE\n"
		"                what builds of templates reach, such as a registry (default: nothing)\n\n"
		"The first boot makes a CA, certificates and a state disk in the directory.\n"
		"KILN_IMAGE names another image directory, and KILN_QEMU another QEMU.\n"
		"\n  kiln dev up --memory 6G --allow preset:pypi\n",
	.options =
		(const struct option[]){
			DEV_DIR_OPTION,
			{ "port", required_argument, NULL, 'p' },
			{ "memory", required_argument, NULL, 'm' },
			{ "cpus", required_argument, NULL, 'c' },
			{ "config", required_argument, NULL, 'f' },
			{ "allow", required_argument, NULL, 'a' },
			{ "allow-build", required_argument, NULL, 'b' },
			OPTIONS_END,
		},
	.run = dev_up,
};
