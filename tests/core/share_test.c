/* What is written for a slot's share, on a sysfs of ordinary files. */
#include "supervisor/core/jail/share.h"

#include "supervisor/core/jail/memory_split.h"
#include "tests/support/temp_dir.h"

#define DEVICES "fs/btrfs/1234/devices/"

static struct error err;

static void add_device(const char *target, const char *name)
{
	write_file(DEVICES "../label", "");
	mkdir(DEVICES, 0755);
	assert_int_equal(symlink(target, name), 0);
}

static void add_partition(void)
{
	write_file("vda/dev", "254:0\n");
	write_file("vda/vda2/dev", "254:2\n");
	write_file("vda/vda2/partition", "2\n");
	add_device("../../../../vda/vda2", DEVICES "vda2");
}

/* Each starts empty, so that it shows the next write alone. */
static int empty_files(void)
{
	static const char *const paths[] = {
		"fs/cgroup/io.cost.model", "fs/cgroup/io.cost.qos", "slot/io.max",
		"slot/memory.min",	   "slot/cpu.idle",	    "slot/cpu.weight",
		"slot/vmm/memory.max",
	};

	for (size_t i = 0; i < ARRAY_LEN(paths); i++)
		write_file(paths[i], "");
	return open("slot/vmm", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static void share(struct disk_share disk)
{
	close(empty_files());
	assert_int_equal(share_disks(".", &disk, &err), 0);
}

static void limits_are_for_the_whole_disk_and_end_with_the_slot(void **state)
{
	cleanup_close int slot = empty_files();

	(void)state;
	add_partition();
	share((struct disk_share){ .bytes_per_s = 1000 });
	assert_int_equal(share_begin(slot, 4096, &err), 0);
	assert_string_equal(text_of("slot/io.max"),
			    "254:0 rbps=1000 wbps=1000 riops=max wiops=max");
	assert_string_equal(text_of("slot/memory.min"), "4096");
	close(empty_files());
	share_end(slot);
	assert_string_equal(text_of("slot/io.max"), "254:0 rbps=max wbps=max riops=max wiops=max");
	assert_string_equal(text_of("slot/memory.min"), "0");

	share((struct disk_share){ 0 });
	assert_int_equal(share_begin(slot, 4096, &err), 0);
	assert_string_equal(text_of("slot/io.max"), "");

	share((struct disk_share){ .operations_per_s = 200 });
	assert_int_equal(unlink("slot/io.max"), 0);
	assert_int_equal(share_begin(slot, 4096, &err), -ENOENT);
	assert_contains(err.text, "limit its use of the disk");
}

static void weights_are_set_only_when_they_change(void **state)
{
	(void)state;
	add_partition();
	share((struct disk_share){ .fair = true });
	assert_contains(text_of("fs/cgroup/io.cost.qos"), "254:0 enable=1 ");
	assert_contains(text_of("fs/cgroup/io.cost.model"), "254:0 ctrl=user ");
	share((struct disk_share){ .fair = true });
	assert_string_equal(text_of("fs/cgroup/io.cost.qos"), "");
	share((struct disk_share){ .fair = false });
	assert_contains(text_of("fs/cgroup/io.cost.qos"), "254:0 enable=0 ");
}

static void an_encrypted_disk_gets_limits_and_no_weights(void **state)
{
	cleanup_close int slot = empty_files();

	(void)state;
	assert_int_equal(share_disks(".", &(struct disk_share){ 0 }, &err), -ENODEV);
	write_file("dm-0/dev", "253:0\n");
	write_file("dm-0/dm/name", "state\n");
	add_device("../../../../dm-0", DEVICES "dm-0");
	share((struct disk_share){ .operations_per_s = 200, .fair = true });
	assert_string_equal(text_of("fs/cgroup/io.cost.qos"), "");
	assert_int_equal(share_limit_disk(slot, &err), 0);
	assert_string_equal(text_of("slot/io.max"), "253:0 rbps=max wbps=max riops=200 wiops=200");
}

static void the_weight_follows_the_cpus_once_it_is_not_idle(void **state)
{
	cleanup_close int slot = empty_files();

	(void)state;
	share_set_cpu(slot, 3, true);
	assert_string_equal(text_of("slot/cpu.idle"), "1");
	assert_string_equal(text_of("slot/cpu.weight"), "");
	share_set_cpu(slot, 3, false);
	assert_string_equal(text_of("slot/cpu.idle"), "0");
	assert_string_equal(text_of("slot/cpu.weight"), "300");
}

static void from_3_gib_the_parts_fit_the_machine(void **state)
{
	(void)state;
	for (uint64_t machine = 3 * GIB; machine < 64 * KIB * GIB; machine += machine / 7) {
		uint32_t gateways = MIN(MAX(machine / (16 * GIB), 1), GATEWAYS_MAX);

		for (uint64_t budget = machine - node_reserve_bytes(machine); budget >= 64 * MIB;
		     budget /= 2) {
			struct memory_split s = memory_split(machine, budget, gateways);

			assert_true(s.node_bytes + s.pool_bytes + memory_for_kernel(machine) <=
				    machine);
			assert_true(s.pool_bytes >= budget + 64 * MIB);
			assert_true(memory_for_gateway(s.node_bytes, gateways) * gateways <
				    s.node_bytes);
		}
	}
}

static void a_small_machine_still_holds_its_slots_and_the_largest_request(void **state)
{
	struct memory_split s = memory_split(GIB, 704 * MIB, 1);

	(void)state;
	assert_int_equal(s.pool_bytes, 768 * MIB);
	assert_int_equal(memory_for_gateway(s.node_bytes, 4), 192 * MIB);
	assert_int_equal(memory_for_gateway(64 * GIB, 4), 512 * MIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		temp_dir_test(limits_are_for_the_whole_disk_and_end_with_the_slot),
		temp_dir_test(weights_are_set_only_when_they_change),
		temp_dir_test(an_encrypted_disk_gets_limits_and_no_weights),
		temp_dir_test(the_weight_follows_the_cpus_once_it_is_not_idle),
		cmocka_unit_test(from_3_gib_the_parts_fit_the_machine),
		cmocka_unit_test(a_small_machine_still_holds_its_slots_and_the_largest_request),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
