#include <stdio.h>

#include "init/disks/layout.h"
#include "tests/support/test.h"

#define OURS 1
#define THEIRS 2

static struct inventory inventory;
static struct layout layout;
static struct error err;
static struct disk *own;

static struct disk *add_blank(const char *serial)
{
	struct disk *disk = &inventory.disks[inventory.count];

	*disk = (struct disk){ .bytes = 8 * GIB, .head_is_zeros = true };
	snprintf(disk->path, sizeof(disk->path), "/dev/vd%zu", inventory.count++);
	snprintf(disk->serial, sizeof(disk->serial), "%s", serial);
	return disk;
}

static struct disk *add_state(const char *serial, uint8_t fsid, uint64_t generation,
			      uint64_t devices)
{
	struct disk *disk = add_blank(serial);

	disk->head_is_zeros = false;
	strcpy(disk->table, "gpt");
	disk->partition_count = 1;
	disk->state = (struct partition){ "part", .number = 1, .bytes = 7 * GIB, .guid = { fsid } };
	disk->content = STATE_PRESENT;
	disk->super = (struct superblock){ { fsid }, { inventory.count }, generation, MIB, devices,
					   GIB };
	return disk;
}

static struct disk *add_node(const char *serial, uint8_t fsid)
{
	struct disk *disk = add_state(serial, fsid, 10, 1);

	disk->partition_count = 2;
	disk->identity = (struct partition){ "identity", .number = 2 };
	return disk;
}

static struct disk *add_mirror_half(uint64_t generation)
{
	own->super.devices = 2;
	return add_state("B", OURS, generation, 2);
}

static int start(void **state)
{
	(void)state;
	inventory.count = 0;
	own = add_node("A", OURS);
	return 0;
}

static int decide(const char *first, const char *second)
{
	static struct state_config config;

	config.disk_count = !!first + !!second;
	snprintf(config.disks[0], DISK_NAME_SIZE, "%s", first ?: "");
	snprintf(config.disks[1], DISK_NAME_SIZE, "%s", second ?: "");
	return layout_decide(&inventory, own, &config, &layout, &err);
}

static void assert_only_member(const struct disk *disk)
{
	assert_int_equal(layout.member_count, 1);
	assert_ptr_equal(layout.members[0], disk);
}

static void state_is_found_where_it_moved_among_other_states(void **state)
{
	(void)state;
	add_state("OLD", THEIRS, 99, 1);
	add_node("CLONE", OURS);
	assert_int_equal(decide(NULL, NULL), 0);
	assert_only_member(own);
	assert_int_equal(layout.wanted_count, 0);

	own->content = STATE_EMPTY;
	assert_int_equal(decide(NULL, NULL), -ENODEV);
	assert_true(layout.incomplete);

	struct disk *moved = add_state("B", OURS, 10, 1);

	assert_int_equal(decide(NULL, NULL), 0);
	assert_only_member(moved);
}

static void half_with_read_errors_counts_as_missing(void **state)
{
	struct disk *half = add_mirror_half(10);

	(void)state;
	assert_int_equal(decide("boot", "B"), 0);
	assert_false(layout.degraded);
	half->unreadable = true;
	assert_int_equal(decide("boot", "B"), 0);
	assert_true(layout.degraded);
	assert_only_member(own);
}

static void used_state_is_awaited_before_another_is_taken_over(void **state)
{
	(void)state;
	own->content = STATE_EMPTY;
	add_state("C", THEIRS, 10, 1);
	assert_int_equal(decide("C", NULL), 0);
	assert_true(layout.incomplete);
	own->state.flags = STATE_UNUSED;
	assert_int_equal(decide("C", NULL), 0);
	assert_false(layout.incomplete);
}

static void second_path_to_a_disk_is_known_by_its_wwid(void **state)
{
	struct disk other = *own;

	(void)state;
	assert_false(inventory_has_path_to(&inventory, &other));
	strcpy(own->wwid, "naa.1");
	strcpy(other.wwid, "naa.2");
	assert_false(inventory_has_path_to(&inventory, &other));
	strcpy(other.wwid, "naa.1");
	assert_true(inventory_has_path_to(&inventory, &other));
}

static void named_disk_must_be_blank_or_ours(void **state)
{
	struct disk *blank = add_blank("B");

	(void)state;
	assert_int_equal(decide("b", NULL), 0);
	assert_ptr_equal(layout.wanted[0], blank);
	strcpy(blank->signature, "xfs");
	assert_int_equal(decide("b", NULL), -EEXIST);
	assert_contains(err.text, "/dev/vd1 (B) is not blank: it holds xfs data");

	struct disk *other = add_state("C", THEIRS, 10, 1);

	assert_int_equal(decide("C", NULL), -EEXIST);
	assert_contains(err.text, "a kiln node's state");
	other->content = STATE_EMPTY;
	assert_int_equal(decide("C", NULL), 0);
	other->partition_count = 2;
	assert_int_equal(decide("C", NULL), -EEXIST);

	add_node("D", OURS);
	assert_int_equal(decide("boot", "D"), -EEXIST);
}

static void names_must_mean_one_disk_each(void **state)
{
	(void)state;
	assert_int_equal(decide("boot", "typo"), -ENODEV);
	assert_contains(err.text, "no disk is called typo");
	assert_true(layout.incomplete);
	assert_int_equal(decide("BOOT", "A"), -EINVAL);
	assert_contains(err.text, "twice");
	add_blank("B");
	add_blank("B");
	assert_int_equal(decide("B", NULL), -ENOTUNIQ);
	assert_int_equal(decide("/dev/vd2", NULL), 0);
}

static void disk_must_have_room_for_what_is_stored(void **state)
{
	struct disk *small = add_blank("B");

	(void)state;
	own->super.used_bytes = 3 * GIB;
	small->bytes = 4 * GIB;
	assert_int_equal(decide("B", NULL), 0);
	small->bytes--;
	assert_int_equal(decide("B", NULL), -ENOSPC);
	assert_contains(err.text, "needs 4096 MiB");
}

static void only_a_node_with_nothing_to_lose_takes_over_a_state(void **state)
{
	struct disk *other = add_state("B", THEIRS, 10, 1);

	(void)state;
	assert_int_equal(decide("B", NULL), -EEXIST);
	own->state.flags = STATE_UNUSED;
	assert_int_equal(decide(NULL, NULL), 0);
	assert_only_member(own);
	assert_int_equal(decide("boot", "B"), 0);
	assert_only_member(other);

	own->state.flags = 0;
	own->content = STATE_EMPTY;
	assert_int_equal(decide("B", NULL), 0);
	assert_only_member(other);
	/* The absent disk may be the one with the node's state. */
	assert_int_equal(decide("absent", "B"), -ENODEV);
}

static void failed_half_of_a_mirror_counts_as_missing(void **state)
{
	struct disk *half = add_mirror_half(10);

	(void)state;
	assert_int_equal(decide("boot", "B"), 0);
	assert_false(layout.degraded || layout.incomplete);
	half->content = STATE_DAMAGED;
	assert_int_equal(decide("boot", "B"), 0);
	assert_only_member(own);
	assert_true(layout.degraded);
	assert_string_equal(layout.absent, "B");
	assert_int_equal(layout.wanted_count, 0);
}

static void half_that_missed_more_than_one_commit_is_not_mounted(void **state)
{
	struct disk *half = add_mirror_half(11);

	(void)state;
	assert_int_equal(decide(NULL, NULL), 0);
	assert_int_equal(layout.member_count, 2);
	assert_ptr_equal(layout.members[0], half);

	half->super.generation = 12;
	assert_int_equal(decide(NULL, NULL), 0);
	assert_only_member(half);
	assert_int_equal(layout.wanted_count, 2);
	assert_ptr_equal(layout.wanted[1], own);
}

static void halves_that_both_ran_alone_are_refused(void **state)
{
	struct disk *half = add_mirror_half(10);

	(void)state;
	half->state.flags = STATE_ALONE;
	assert_int_equal(decide("boot", "B"), 0);
	assert_only_member(half);
	own->state.flags = STATE_ALONE;
	assert_int_equal(decide("boot", "B"), -ENOTUNIQ);
	assert_contains(err.text, "each been used without the other");

	/* The other has been mirrored anew since. */
	own->state.flags = 0;
	own->super.generation = 20;
	assert_int_equal(decide("boot", "B"), -ENOTUNIQ);
}

static void copy_of_a_state_disk_is_refused(void **state)
{
	struct disk *half = add_mirror_half(10);

	(void)state;
	add_state("COPY", OURS, 5, 2)->super.device_uuid[0] = half->super.device_uuid[0];
	assert_int_equal(decide(NULL, NULL), -ENOTUNIQ);
	assert_contains(err.text, "(B) and /dev/vd2 (COPY) are copies");
}

static void node_without_a_disk_takes_the_only_state(void **state)
{
	(void)state;
	own = NULL;
	assert_int_equal(decide(NULL, NULL), -ENODEV);

	struct disk *bare = add_state("B", THEIRS, 10, 1);

	bare->state.number = 0;
	assert_int_equal(decide(NULL, NULL), 0);
	assert_only_member(bare);
	add_blank("C");
	assert_int_equal(decide("C", NULL), -ENOTSUP);
	add_state("D", 3, 10, 1);
	assert_int_equal(decide(NULL, NULL), -ENOTUNIQ);
}

static void long_list_of_disks_is_cut_between_two(void **state)
{
	(void)state;
	while (inventory.count < 20)
		add_blank("S3EVNX0K100000");
	fail(&err, 0, "Why.");
	inventory_explain(&inventory, &err);
	assert_contains(err.text, "Why. Disks: /dev/vd0 (A) holds a kiln node; /dev/vd1 (");
	assert_contains(err.text, "holds nothing, and more: see the console");
}

#define layout_test(name) cmocka_unit_test_setup(name, start)

static void only_so_many_disks_may_hold_one_state(void **state)
{
	(void)state;
	for (int i = 1; i < 8; i++)
		add_state("OLD", OURS, 1, 1);
	assert_int_equal(decide(NULL, NULL), 0);
	assert_only_member(own);
	add_state("OLD", OURS, 1, 1);
	assert_int_equal(decide(NULL, NULL), -E2BIG);
	assert_contains(err.text, "over 8 disks");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		layout_test(state_is_found_where_it_moved_among_other_states),
		layout_test(half_with_read_errors_counts_as_missing),
		layout_test(used_state_is_awaited_before_another_is_taken_over),
		layout_test(second_path_to_a_disk_is_known_by_its_wwid),
		layout_test(named_disk_must_be_blank_or_ours),
		layout_test(names_must_mean_one_disk_each),
		layout_test(disk_must_have_room_for_what_is_stored),
		layout_test(only_a_node_with_nothing_to_lose_takes_over_a_state),
		layout_test(failed_half_of_a_mirror_counts_as_missing),
		layout_test(half_that_missed_more_than_one_commit_is_not_mounted),
		layout_test(halves_that_both_ran_alone_are_refused),
		layout_test(copy_of_a_state_disk_is_refused),
		layout_test(node_without_a_disk_takes_the_only_state),
		layout_test(long_list_of_disks_is_cut_between_two),
		layout_test(only_so_many_disks_may_hold_one_state),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
