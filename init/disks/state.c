#include "init/disks/state.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>

#include "init/disks/format.h"
#include "init/disks/lock.h"
#include "init/disks/move.h"
#include "init/disks/table.h"
#include "init/disks/volume.h"
#include "lib/config/node_config.h"
#include "lib/file.h"
#include "lib/linux/mounts.h"
#include "lib/log.h"

static bool is_about_key(int code)
{
	return code == -ENOKEY || code == -EKEYREJECTED;
}

static int await_layout(struct inventory *inventory, struct disk *own,
			const struct state_config *config, struct keyring *ring,
			struct layout *layout, struct state_answer *answer, struct error *err)
{
	int r;

	do
		r = lock_decide(ring, inventory, own, config, layout, answer, err);
	while ((layout->incomplete || (layout->degraded && !inventory_settled(inventory))) &&
	       inventory_wait(inventory, DISK_WAIT_MS));
	if (r < 0 && !is_about_key(r))
		inventory_explain(inventory, err);
	return r;
}

static int prepare_members(const struct layout *layout, const struct disk *own, struct error *err)
{
	int r;

	for (size_t i = 0; i < layout->member_count; i++)
		if (layout->members[i] != own && layout->members[i]->state.number > 0 &&
		    (r = table_prepare(layout->members[i], err)) < 0)
			return r;
	return 0;
}

static int mount_members(const struct layout *layout, struct error *err)
{
	/* The count of disks can mislead after a power cut, so the kernel is asked what is missing. */
	char options[MEMBERS_MAX * (DEVICE_PATH_SIZE + 8) + 32];
	const struct disk *first = layout->members[0];
	const struct mount_point point = { disk_state_device(first), STATE_DIR, "btrfs",
					   MS_NOATIME | MOUNT_INERT, options };
	int len = snprintf(options, sizeof(options), "skip_balance%s",
			   first->super.devices > 1 ? ",degraded" : "");

	for (size_t i = 1; i < layout->member_count; i++)
		len += snprintf(options + len, sizeof(options) - len, ",device=%s",
				disk_state_device(layout->members[i]));

	int r = mount_all(&point, 1, err);

	if (r < 0 && layout->degraded)
		return fail(err, r,
			    "%s holds only a part of the state, which is not a finished mirror. "
			    "Attach the other disk.",
			    disk_title(first).text);
	if (r < 0)
		return fail(err, r, "%s. Repair the state disk with btrfs check, or replace it.",
			    err->text);
	return 0;
}

/*
 * btrfs cannot tell when both halves of a mirror have gone their own ways. Only a disk that has
 * mounted without the other is known to have all of the state.
 */
static int note_solitude(const struct layout *layout, struct error *err)
{
	struct disk *disk = layout->members[0];

	if (!layout->degraded || layout->member_count > 1)
		return 0;
	return table_mark(disk, disk->state.flags | STATE_ALONE, disk->state.guid, err);
}

/* Makes the node's own disk say which state is the node's, before anything is stored in it. */
static int claim(struct disk *own, const struct layout *layout, struct error *err)
{
	int r = 0;

	if (uuid_compare(own->content == STATE_PRESENT ? own->super.fsid : own->state.guid,
			 layout->fsid) != 0)
		log_line("taking over the state on %s", disk_title(layout->members[0]).text);
	if (own->content == STATE_PRESENT && uuid_compare(own->super.fsid, layout->fsid) != 0) {
		r = disk_wipe_state(own, err);
		own->content = STATE_EMPTY;
	}
	return r ?: table_mark(own, own->state.flags & ~STATE_UNUSED, layout->fsid, err);
}

static int grow(int dir, struct error *err)
{
	struct volume volume;
	int r = volume_cancel_balance(dir) ?: volume_list(dir, &volume);

	for (size_t i = 0; r == 0 && i < volume.count; i++)
		if (!volume.devices[i].missing)
			r = volume_grow(dir, volume.devices[i].id);
	if (r < 0)
		return fail(err, r, "grow the state's file system: %s. Check the disk.",
			    strerror(-r));
	return 0;
}

/* A warning that is there already is the more telling one. */
static int describe(int dir, const struct layout *layout, uint32_t *disks, struct error *warning,
		    struct error *err)
{
	struct volume volume;
	struct statvfs fs;

	if (volume_list(dir, &volume) < 0 || fstatvfs(dir, &fs) < 0 || (fs.f_flag & ST_RDONLY))
		return fail(
			err, -EIO,
			"the state's file system has failed. Check its disks, and boot again. %s",
			warning->text);
	for (size_t i = 0; i < volume.count; i++)
		*disks += !volume.devices[i].missing;

	if (warning->text[0])
		return 0;
	if (*disks < volume.count)
		fail(warning, 0,
		     "the state's mirror has lost a disk%s%s, and is only on %s. Attach that disk "
		     "again, or name a blank one in its place in state.disks, and reboot.",
		     layout->absent ? ", " : "", layout->absent ?: "",
		     disk_title(layout->members[0]).text);
	else if (layout->absent)
		fail(warning, 0, "state.disks: no sound disk is called %s.", layout->absent);
	else if (volume.count > 1 && volume_has_profile(dir, true) != 1)
		fail(warning, 0,
		     "the state is spread over %zu disks and is not mirrored. Name one or two in "
		     "state.disks, and reboot.",
		     volume.count);
	return 0;
}

static int arrange(const struct layout *layout, struct disk *own, const struct keyring *ring,
		   struct state_answer *answer, struct error *err)
{
	cleanup_close int dir = open(STATE_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct error warning = { "" }, why;
	int r;

	if ((r = format_open(dir, err)) < 0 || (r = note_solitude(layout, err)) < 0 ||
	    (own && (r = claim(own, layout, err)) < 0) || (r = grow(dir, err)) < 0)
		return r;
	/* The state is whole after a move that failed, so the node can serve. */
	if (layout->wanted_count > 0 && move_state(dir, layout, own, ring, &why) < 0)
		fail(&warning, 0,
		     "the state is not yet as state.disks has it, and the next boot tries again: %s",
		     why.text);
	if ((r = describe(dir, layout, &answer->disks, &warning, err)) == 0)
		memcpy(answer->warning, warning.text, sizeof(answer->warning));
	return r;
}

static int mount_state(struct inventory *inventory, struct disk *own, struct span config_text,
		       struct keyring *ring, struct state_answer *answer, struct error *err)
{
	static struct node_config config;
	struct layout layout;
	int r;

	if ((r = node_config_parse(config_text, &config, err)) < 0)
		return fail(err, r, "the configuration: %s", err->text);
	if ((r = await_layout(inventory, own, &config.state, ring, &layout, answer, err)) < 0)
		return r;
	answer->encrypted = layout.members[0]->encrypted;
	if (!answer->encrypted)
		ring = NULL;
	else if ((r = keyring_settle(ring, layout.members, layout.member_count, err)) < 0)
		return r;
	if (ring)
		ring->accepted();
	if ((r = prepare_members(&layout, own, err)) < 0 ||
	    (r = lock_open_members(&layout, err)) < 0 || (r = mount_members(&layout, err)) < 0)
		return r;
	if ((r = arrange(&layout, own, ring, answer, err)) < 0)
		umount(STATE_DIR);
	else if (ring && !config.state.encrypted && !answer->warning[0])
		snprintf(answer->warning, sizeof(answer->warning), STATE_STAYS_ENCRYPTED);
	return r;
}

int state_run(struct inventory *inventory, struct disk *own, struct span config_text,
	      struct keyring *ring, struct state_answer *answer, struct error *err)
{
	int r = mount_state(inventory, own, config_text, ring, answer, err);

	lock_tidy(inventory, r == 0);
	if (r == 0)
		answer->locked = answer->needs_first_key = false;
	else if (!is_about_key(r))
		memcpy(answer->problem, err->text, sizeof(answer->problem));
	return r;
}
