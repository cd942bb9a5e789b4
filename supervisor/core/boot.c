#include "supervisor/core/boot.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>

#include "lib/linux/fw_cfg.h"
#include "lib/linux/sealed.h"
#include "lib/log.h"
#include "lib/msg/disks_msg.h"
#include "supervisor/core/configure.h"
#include "supervisor/core/core.h"
#include "supervisor/core/update/system_slots.h"

#define ASK_AGAIN_MS 30000

static struct {
	struct job job;
	char identity[sizeof(((struct survey *)0)->identity)];
	int config; /* sealed */
	enum config_source source;
	const char *cloud; /* set only if the provider is to be asked */
	uint64_t ask_ms;
} boot = { .config = -1, .ask_ms = NEVER };

/* The kernel hands PID 1 the words of its command line that it does not know, as variables. */
struct jail boot_disks_jail(const char *command)
{
	static const char *argv[4] = { "/sbin/kiln-disks" };
	struct jail jail = job_jail(argv, 0);

	argv[1] = command;
	argv[2] = getenv("kiln_boot");
	jail.node_mounts = true;
	jail.capabilities = 1U << CAP_SYS_ADMIN | 1U << CAP_DAC_OVERRIDE;
	return jail;
}

static bool is_known(struct span text)
{
	cleanup_buf struct buf known = BUF_INIT(CONFIG_BYTES_MAX + 1);

	return boot.config >= 0 && sealed_read(boot.config, &known) == 0 &&
	       span_equal(buf_span(&known), text);
}

static void keep_config(struct span text, enum config_source source)
{
	int fd = sealed_new(text);

	if (fd < 0) {
		fail(&core.no_disk, fd, "keep the boot configuration: %s", strerror(-fd));
		return;
	}
	close_fd(&boot.config);
	boot.config = fd;
	boot.source = source;
}

static void on_fetched(struct job *job, struct buf *output, const struct error *err)
{
	(void)job;
	core.changed = true;
	core.no_user_data.text[0] = '\0';
	if (!output) {
		fail(&core.no_user_data, 0, "the provider's user-data cannot be had: %s",
		     err->text);
		log_line("%s", core.no_user_data.text);
	} else if (output->len > 0 && !is_known(buf_span(output))) {
		keep_config(buf_span(output), SOURCE_USER_DATA);
		service_restart(&core.keeper);
	}
	core.keeper.wanted = true;
	boot.ask_ms = monotonic_ms() + ASK_AGAIN_MS;
}

static void on_surveyed(struct job *job, struct buf *output, const struct error *err)
{
	struct survey survey;

	(void)job;
	if (!output || wire_decode(survey_fields, &survey, buf_span(output)) < 0) {
		fail(&core.no_disk, 0, "look at the disks: %s",
		     output ? "kiln-disks gave a bad answer" : err->text);
		core.keeper.wanted = true;
		return;
	}
	memcpy(core.no_disk.text, survey.problem, sizeof(core.no_disk.text));
	system_slots_found(&survey.slots);
	memcpy(boot.identity, survey.identity, sizeof(boot.identity));
	if (survey.source != SOURCE_NONE)
		keep_config(survey.config, survey.source);
	else
		boot.cloud = getenv("kiln_cloud");
	if (boot.cloud) {
		configure_default_network();
		boot.ask_ms = 0;
	} else {
		core.keeper.wanted = true;
	}
}

void boot_begin(void)
{
	struct jail jail = boot_disks_jail("survey");

	boot.job.output_max = DISKS_ANSWER_MAX;
	boot.job.done = on_surveyed;
	job_start(&boot.job, &jail);
}

uint64_t boot_tend(uint64_t now_ms)
{
	if ((core.identity.trusts_ca && !core.no_user_data.text[0]) || job_running(&boot.job))
		return NEVER;
	if (now_ms < boot.ask_ms)
		return boot.ask_ms;

	const char *const argv[] = { "/sbin/kiln-fetch", boot.cloud, NULL };
	struct jail jail = job_jail(argv, USER_FETCH);

	jail.node_network = true;
	boot.job.output_max = CONFIG_BYTES_MAX + 1;
	boot.job.done = on_fetched;
	job_start(&boot.job, &jail);
	return job_running(&boot.job) ? NEVER : now_ms;
}

static int open_keepers_files(struct jail *jail, struct error *err)
{
	jail->fds[KEEPER_FD_GIVEN_CA] = fw_cfg_open("ca.pem");
	jail->fds[KEEPER_FD_GIVEN_CERT] = fw_cfg_open("node.pem");
	jail->fds[KEEPER_FD_GIVEN_KEY] = fw_cfg_open("node.key");
	if (!boot.identity[0])
		return 0;
	jail->fds[KEEPER_FD_IDENTITY] = open(boot.identity, O_RDWR | O_CLOEXEC);
	if (jail->fds[KEEPER_FD_IDENTITY] < 0)
		return fail(err, -errno, "open the identity partition %s: %m", boot.identity);
	return 0;
}

void boot_describe_keeper(struct jail *jail)
{
	static char source[12];
	static const char *const argv[] = { "/sbin/kiln-keeper", source, NULL };

	snprintf(source, sizeof(source), "%d", boot.source);
	jail->argv = argv;
	jail->user = USER_KEEPER;
	jail->fds[KEEPER_FD_BOOT_CONFIG] = boot.config;
	jail->open_files = open_keepers_files;
}
