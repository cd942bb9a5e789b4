/*
 * A vmm between a broker, a depot and an agent, all played here. No vCPU runs. A save blocks, so the
 * depot says its part beforehand, and what it is sent fits in its sockets.
 */
#include "tests/vmm/fake_kvm.h"
#include "tests/vmm/pagemap.h"

#include <sys/socket.h>

#include "lib/clock.h"
#include "lib/file.h"
#include "lib/msg/channel.h"
#include "supervisor/vmm/orders.h"

#define FIRST (&v.machine.vsock.streams.first)

static struct vmm v;
static struct error err;
static int broker, channel, stream, files[SAVE_FILES];
static bool running;

int vcpus_pause(struct vcpus *v, struct error *err)
{
	(void)err;
	running = false;
	v->paused_clock_ns = 77;
	return 0;
}

int vcpus_resume(struct vcpus *v, struct error *err)
{
	(void)v, (void)err;
	running = true;
	return 0;
}

static void end_vmm(void)
{
	vsock_done(&v.machine.vsock);
	pages_done(&v.machine.mem.carried);
	close(v.epoll);
	close(v.machine.disk.fd);
	close(v.saver.root);
	close_fd(&v.door);
	close_fd(&v.delivery.channel);
	close_fd(&v.delivery.stream);
	close_fd(&broker);
}

/* Warm, as after a resume. */
static void new_vmm(bool renamed)
{
	int door[2];

	assert_int_equal(channel_pair(door), 0);
	broker = door[0];
	running = false;
	v = (struct vmm){
		.start.start = { .mode = VMM_RESUME, .renamed = renamed, .sandbox = "copy" },
		.phase = PHASE_WARM,
		.epoll = epoll_create1(0),
		.door = door[1],
		.delivery = DELIVERY_INIT,
		.control.streams = &v.machine.vsock.streams,
		.saver = { -1, scratch_file(0), -1, .agent_version = AGENT_VERSION + 1 },
	};
	fake_machine(&v.machine);
	v.machine.disk.fd = scratch_file(0);
	assert_int_equal(msrs_list(-1, &v.saver.chosen, &err), 0);
	FIRST->phase = STREAM_OPEN;
}

static int advance_by(uint64_t ms)
{
	return orders_advance(&v, monotonic_ms() + ms, &(int){ -1 }, &err);
}

/* Lets the vmm do all that it can, and take from the door only what epoll shows it. */
static int run(void)
{
	struct epoll_event events[8];
	int r = 0;

	for (bool more = true; more && r == 0 && (r = advance_by(0)) == 0;) {
		more = false;
		for (int n = epoll_wait(v.epoll, events, ARRAY_LEN(events), 0); n-- > 0;)
			more |= events[n].data.u64 == SOURCE_DOOR;
		if (more)
			r = orders_take(&v, &err);
	}
	return r;
}

static void tell(int to, enum vmm_msg_type type)
{
	assert_int_equal(channel_send(to, vmm_msg_fields, &(struct vmm_msg){ .type = type }, NULL),
			 0);
}

static void ask_to_save(bool with_memory)
{
	const struct vmm_msg m = { VMM_SAVE, .with_memory = with_memory };
	int channels[2], streams[2];

	close_fd(&channel);
	close_fd(&stream);
	assert_int_equal(channel_pair(channels), 0);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, streams), 0);
	channel = channels[0];
	stream = streams[0];

	cleanup_fds struct channel_fds theirs = { { channels[1], streams[1] }, 2 };

	assert_int_equal(channel_send(broker, vmm_msg_fields, &m, &theirs), 0);
}

/* Returns the holder's end. */
static int ask_to_open(void)
{
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);

	cleanup_fds struct channel_fds theirs = { { ends[1] }, 1 };

	assert_int_equal(channel_send(broker, vmm_msg_fields, &(struct vmm_msg){ .type = VMM_OPEN },
				      &theirs),
			 0);
	return ends[0];
}

/* Takes what the agent was sent, as words. */
static const char *agent_heard(void)
{
	static const char *const names[AGENT_MSG_TYPES] = {
		[AGENT_CLOCK] = "clock ", [AGENT_SEED] = "seed ",     [AGENT_RESEED] = "reseed ",
		[AGENT_THAW] = "thaw ",	  [AGENT_FREEZE] = "freeze ", [AGENT_FINISH] = "finish ",
	};
	static char words[64];
	char *end = stpcpy(words, "");
	struct agent_msg m;

	if (FIRST->phase == STREAM_REQUEST_DUE)
		FIRST->phase = STREAM_OPEN;
	for (int len; (len = agent_take(buf_span(&FIRST->to_guest), &m)) > 0;) {
		end = stpcpy(end, names[m.type]);
		if (m.type == AGENT_SEED)
			assert_string_equal(m.seed.hostname, "copy");
		buf_drop(&FIRST->to_guest, len);
	}
	return words;
}

static int agent_says(enum agent_msg_type type)
{
	const struct agent_msg m = { type, .problem = { .text = "the guest's words",
							.cause = CAUSE_NO_SPACE } };

	assert_int_equal(agent_put(&FIRST->from_guest, &m), 0);
	return run();
}

static void wake(void)
{
	tell(broker, VMM_WAKE);
	assert_int_equal(run(), 0);
	assert_string_equal(agent_heard(), "clock reseed ");
	assert_int_equal(agent_says(AGENT_DONE), 0);
	assert_string_equal(agent_heard(), "clock thaw ");
	assert_int_equal(agent_says(AGENT_DONE), 0);
}

static void freeze(bool with_memory)
{
	ask_to_save(with_memory);
	tell(channel, VMM_SAVE);
	assert_int_equal(run(), 0);
	assert_string_equal(agent_heard(), "freeze ");
}

/* Stores what the depot was sent in files. Returns their names, and how it ended. */
static const char *depot_heard(void)
{
	static char words[2 * ERROR_SIZE];
	static uint8_t bytes[MIB];
	char *end = stpcpy(words, "");
	struct channel_fds fds;
	struct vmm_msg m;

	while (channel_receive(channel, vmm_msg_fields, &m, &fds) == 0) {
		if (m.type == VMM_SAVED || m.type == VMM_FAILED) {
			end = stpcpy(end, m.type == VMM_SAVED ? "saved " : m.problem);
			continue;
		}

		int *file = &files[m.file.which];

		end = stpcpy(stpcpy(end, save_file_names[m.file.which]), " ");
		close_fd(file);
		*file = m.type == VMM_FILE ? fds.fd[0] : scratch_file(0);
		if (m.file.bytes > 0)
			pwrite_all(*file, bytes, recv(stream, bytes, m.file.bytes, MSG_DONTWAIT),
				   0);
	}
	return words;
}

static void assert_goes_on(void)
{
	assert_true(running);
	assert_string_equal(agent_heard(), "clock thaw ");
	assert_int_equal(agent_says(AGENT_DONE), 0);
	assert_int_equal(FIRST->phase, STREAM_CLOSED);
}

static int resume(void)
{
	uint64_t clock_ns = 0;

	end_vmm();
	new_vmm(false);
	v.saver.agent_version = 0;
	assert_int_equal(lseek(files[SAVE_STATE], 0, SEEK_SET), 0);

	int r = save_resume(&v.saver, &v.machine, &clock_ns, files[SAVE_STATE], files[SAVE_MEMORY],
			    &err);

	assert_true(r < 0 || (clock_ns == 77 && v.saver.agent_version == AGENT_VERSION + 1));
	return r;
}

static void pause_with_memory(void)
{
	v.saver.pagemap = pagemap_or_skip();
	freeze(true);
	tell(channel, VMM_FINISH);
	assert_int_equal(agent_says(AGENT_DONE), 1);
	assert_false(running);
	assert_string_equal(depot_heard(), "disk root state memory saved ");
}

static int set_up(void **state)
{
	(void)state;
	channel = stream = -1;
	memset(files, -1, sizeof(files));
	fake_host_reset();
	new_vmm(false);
	fake_kvm_scramble();
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	end_vmm();
	close_fd(&channel);
	close_fd(&stream);
	for (int i = 0; i < SAVE_FILES; i++)
		close_fd(&files[i]);
	return 0;
}

static void paused_guest_resumes_as_it_was_with_its_other_connections_reset(void **state)
{
	struct streams *streams = &v.machine.vsock.streams;

	(void)state;
	wake();

	cleanup_close int open = ask_to_open(), unheard = ask_to_open();

	assert_int_equal(run(), 0);
	streams->reset_count = 0;
	streams->places[1]->phase = STREAM_OPEN;
	assert_non_null(streams_accept(streams, 4321));
	streams_queue_reset(streams, (struct reset){ 8, 9, 0 });
	v.machine.mem.host[MIB] = 42;
	v.machine.bays[BAYS - 1].dev.registers.status = 3;
	pause_with_memory();
	assert_int_equal(file_bytes(files[SAVE_MEMORY]), PAGE_BYTES);

	const struct fake_kvm saved = kvm;
	const uint32_t first_port = FIRST->port, old_port = streams->places[1]->port;

	assert_int_equal(resume(), 0);
	assert_memory_equal(&kvm, &saved, sizeof(kvm));
	assert_true(v.machine.mem.host[MIB] == 42 && !running);
	assert_int_equal(v.machine.bays[BAYS - 1].dev.registers.status, 3);
	assert_true(first_port != STREAMS_FIRST_PORT &&
		    streams_between(streams, first_port, AGENT_PORT) == FIRST);
	assert_int_equal(streams->reset_count, 3);
	assert_memory_equal(streams->resets,
			    ((struct reset[]){ { 8, 9, 0 },
					       { old_port, AGENT_PORT, 0 },
					       { EGRESS_PORT, 4321, 0 } }),
			    3 * sizeof(struct reset));
	wake();

	cleanup_close int later = ask_to_open();

	assert_int_equal(run(), 0);
	assert_true(streams->places[1]->port > old_port);
}

static void other_cpu_is_named_and_nothing_runs(void **state)
{
	(void)state;
	wake();
	kvm.vcpus[0].leaf.ebx = 0x01;
	kvm.vcpus[1].leaf.ebx = 0x81;
	pause_with_memory();
	supported_leaf.ebx = 0x7f;
	assert_int_equal(resume(), -EINVAL);
	assert_contains(err.text, PROBLEM_OTHER_CPU ": this one lacks the features 0x80");
	fake_host_reset();
	tsc_khz *= 2;
	assert_int_equal(resume(), -EINVAL);
	assert_contains(err.text, PROBLEM_OTHER_CPU ": the snapshot's TSC");
	fake_host_reset();
	refused_msr = LSTAR;
	assert_int_equal(resume(), -EINVAL);
	assert_contains(err.text, PROBLEM_OTHER_CPU ": KVM refuses MSR");
	assert_false(running);
	fake_host_reset();
	assert_int_equal(resume(), 0);
}

static void save_that_was_shown_amx_resumes_without_it(void **state)
{
	(void)state;
	wake();
	kvm.vcpus[1].leaf.edx = supported_leaf.edx = 1 << 24 | 1 << 4;
	pause_with_memory();
	assert_int_equal(resume(), 0);
	assert_int_equal(kvm.vcpus[1].leaf.edx, 1 << 4);
}

static void checkpoint_leaves_streams_open_and_what_came_meanwhile_is_done_in_turn(void **state)
{
	struct streams *streams = &v.machine.vsock.streams;

	(void)state;
	wake();

	cleanup_close int before = ask_to_open();

	freeze(false);
	streams->places[1]->phase = STREAM_OPEN;

	cleanup_close int during = ask_to_open();

	tell(broker, VMM_FINISH);
	assert_int_equal(run(), 0);
	shutdown(channel, SHUT_WR);
	assert_int_equal(agent_says(AGENT_DONE), 0);
	assert_string_equal(depot_heard(), "disk root saved ");
	assert_string_equal(agent_heard(), "clock thaw ");
	assert_null(streams->places[2]);
	assert_int_equal(agent_says(AGENT_DONE), 0);
	assert_true(streams->places[1]->phase == STREAM_OPEN && streams->places[2]);
	assert_string_equal(agent_heard(), "finish ");
	assert_int_equal(agent_says(AGENT_DONE), 1);
}

static void guest_is_not_frozen_for_a_depot_that_does_not_ask(void **state)
{
	(void)state;
	ask_to_save(true);
	assert_int_equal(run(), 0);
	assert_string_equal(agent_heard(), "clock reseed ");
	assert_true(agent_says(AGENT_DONE) == 0 && agent_says(AGENT_DONE) == 0);
	assert_int_equal(advance_by(DELIVERY_PATIENCE_MS), 0);
	assert_contains(depot_heard(), "did not ask");
	ask_to_save(true);
	close_fd(&channel);
	assert_int_equal(run(), 0);
	assert_string_equal(agent_heard(), "");
	freeze(true);
}

static void guest_that_does_not_freeze_fails_the_save_and_goes_on(void **state)
{
	const char *const messages[] = { "gave no answer in 50 s", "one of its disks is full",
					 "spoke out of turn", "closed the connection" };

	(void)state;
	wake();
	for (size_t i = 0; i < ARRAY_LEN(messages); i++) {
		freeze(true);
		assert_int_equal(control_hear(&v.control, v.control.deadline_ms - 1, &err), 0);
		if (i == 3)
			stream_close(FIRST);
		if (i == 1 || i == 2)
			assert_int_equal(agent_says(i == 1 ? AGENT_FAILED : AGENT_END), 0);
		assert_int_equal(advance_by(i == 0 ? FREEZE_MAX_MS : 0), 0);

		const char *said = depot_heard();

		assert_contains(said, messages[i]);
		assert_null(strstr(said, "the guest's words"));
		assert_true(running && FIRST->phase == STREAM_CLOSED);
	}
	pause_with_memory();
}

static void depot_that_stalls_or_leaves_does_not_hold_the_guest(void **state)
{
	(void)state;
	wake();
	v.saver.pagemap = pagemap_or_skip();
	v.delivery.patience_ms = 1;
	freeze(false);
	assert_int_equal(agent_says(AGENT_DONE), 0);
	assert_contains(depot_heard(), "saved the state disk took none");
	assert_int_equal(channel_send(channel, vmm_msg_fields,
				      &(struct vmm_msg){ .type = VMM_FINISH }, NULL),
			 -EPIPE);
	assert_goes_on();

	memset(v.machine.mem.host, 1, 2 * MIB);
	freeze(true);
	assert_int_equal(agent_says(AGENT_DONE), 0);
	assert_contains(depot_heard(), "memory the state disk took none");
	assert_goes_on();

	freeze(true);
	shutdown(stream, SHUT_RD);
	assert_int_equal(agent_says(AGENT_DONE), 0);
	assert_contains(depot_heard(), "stopped reading");
	assert_goes_on();
}

static void without_a_pagemap_only_saving_memory_fails(void **state)
{
	(void)state;
	wake();
	freeze(true);
	assert_int_equal(agent_says(AGENT_DONE), 0);
	assert_string_equal(depot_heard(), "its vmm cannot tell which pages have changed");
	assert_goes_on();
	freeze(false);
	tell(channel, VMM_FINISH);
	assert_int_equal(agent_says(AGENT_DONE), 1);
}

static void only_a_copy_ends_for_want_of_a_seed(void **state)
{
	(void)state;
	for (int renamed = 0; renamed <= 1; renamed++) {
		end_vmm();
		new_vmm(renamed);

		cleanup_close int holder = ask_to_open();

		assert_int_equal(run(), 0);
		assert_string_equal(agent_heard(), renamed ? "clock seed " : "clock reseed ");
		assert_int_equal(agent_says(AGENT_FAILED), renamed ? -ENOSPC : 0);
	}
}

static void guest_that_never_woke_is_finished_at_once(void **state)
{
	(void)state;
	tell(broker, VMM_FINISH);
	assert_int_equal(run(), 1);
	assert_false(running);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(paused_guest_resumes_as_it_was_with_its_other_connections_reset),
		TEST(other_cpu_is_named_and_nothing_runs),
		TEST(save_that_was_shown_amx_resumes_without_it),
		TEST(checkpoint_leaves_streams_open_and_what_came_meanwhile_is_done_in_turn),
		TEST(guest_is_not_frozen_for_a_depot_that_does_not_ask),
		TEST(guest_that_does_not_freeze_fails_the_save_and_goes_on),
		TEST(depot_that_stalls_or_leaves_does_not_hold_the_guest),
		TEST(without_a_pagemap_only_saving_memory_fails),
		TEST(only_a_copy_ends_for_want_of_a_seed),
		TEST(guest_that_never_woke_is_finished_at_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
