#include "guest/agent/freeze.h"

#include "guest/agent/boot/boot_record.h"
#include "guest/agent/boot/ext4.h"
#include "guest/agent/boot/root.h"
#include "guest/agent/boot/services.h"
#include "guest/agent/journal.h"
#include "guest/agent/net/interface.h"
#include "guest/agent/process/cgroup.h"
#include "guest/agent/report.h"
#include "guest/agent/usage.h"
#include "guest/agent/volume/volumes.h"

/* One that is deep in a system call may take longer. The disks' freeze waits for it if need be. */
#define COMMANDS_WAIT_MS 2000

static bool commands_frozen, disks_frozen, mounts_due;

static int write_record(const struct context *defaults, struct error *err)
{
	const struct boot_record *found = boot_record_found();
	struct boot_record record = {
		.identity = *identity_now(),
		.kept = report_has_begun(),
		.account = defaults->account,
		.env = buf_span(&defaults->env),
		.trust_variables = trust_variables(),
		.mounts = *volumes_mounted(),
	};

	memcpy(record.cwd, defaults->cwd, sizeof(record.cwd));
	/* A volume that this boot could not mount is tried again at the next. */
	if (found && found->mounts.count > record.mounts.count)
		record.mounts = found->mounts;
	return boot_record_write(&record, err);
}

/* The disk has no journal, so this is the only moment at which it is sure to be consistent. */
static int freeze_disk(const struct context *defaults, struct error *err)
{
	int r = write_record(defaults, err);

	if (r == 0 && ioctl(root_disk(), FS_FREEZE, 0) < 0)
		return fail(err, -errno, "write out the disk: %m");
	return r;
}

int freeze_begin(const struct context *defaults, bool ending, struct error *err)
{
	cgroups_freeze(COMMANDS_WAIT_MS);
	commands_frozen = disks_frozen = true;

	int r = volumes_freeze(err);

	if (r == 0 && !ending)
		r = freeze_disk(defaults, err);
	if (r < 0)
		freeze_end();
	return r;
}

int freeze_recall(struct context *defaults, struct error *err)
{
	const struct boot_record *record = boot_record_found();
	int r;

	if (!record)
		return 0;
	defaults->account = record->account;
	memcpy(defaults->cwd, record->cwd, sizeof(defaults->cwd));
	defaults->env.len = 0;
	if (buf_put(&defaults->env, record->env.data, record->env.len) < 0)
		return fail(err, -ENOMEM, "the agent is out of memory");
	trust_recall(record->trust_variables);
	if ((r = identity_assume(&record->identity, err)) < 0 ||
	    (r = interface_make_unique(record->identity.machine_id, err)) < 0 ||
	    (record->kept && (r = report_begin(err)) < 0))
		return r;
	mounts_due = true;
	return 1;
}

void freeze_release_disks(void)
{
	if (!disks_frozen)
		return;
	ioctl(root_disk(), FS_THAW, 0);
	volumes_thaw();
	disks_frozen = false;
}

int freeze_rename(const struct agent_msg *m, struct context *defaults, struct error *err)
{
	const struct identity was = *identity_now();
	int r = identity_rename(m, err);

	if (r < 0)
		return r;
	if (context_rename(defaults, was.hostname, m->seed.hostname) < 0)
		return fail(err, -ENOMEM, "the agent is out of memory");
	/* Root may have removed the interface. */
	interface_make_unique(m->seed.machine_id, &(struct error){ "" });
	usage_forget();
	journal_say(LOG_EVENT, 0, "the sandbox is a copy of %s", was.hostname);
	return 0;
}

/* To fail here would cost the sandbox its own disk too. */
static void mount_again(const struct volume_mounts *mounts)
{
	struct error err;
	int r = 0;

	for (uint32_t bay = 0; r == 0 && bay < mounts->count; bay++)
		r = volumes_mount(bay, &mounts->at[bay], &err);
	if (r < 0)
		journal_say(LOG_WARNING, 0, "%s", err.text);
}

void freeze_end(void)
{
	freeze_release_disks();
	if (mounts_due) {
		mount_again(&boot_record_found()->mounts);
		services_revive();
	}
	if (commands_frozen)
		cgroups_thaw();
	commands_frozen = mounts_due = false;
}
