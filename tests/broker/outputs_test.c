/* Output that outlasts its sandbox: the store, and following an agent. */
#include "supervisor/broker/audit/outputs.h"

#include "lib/msg/outcome_msg.h"
#include "supervisor/broker/audit/allowance.h"
#include "tests/broker/charter.h"
#include "tests/broker/output_laws.h"

#define outputs_test(name) cmocka_unit_test_setup_teardown(name, start_outputs, stop_outputs)

static struct buf frames = { .max = 4 * MIB }, kept = { .max = MIB };
static struct output_store store;
static int dir;

static int start_outputs(void **state)
{
	if (start_charter(state) < 0 || mkdir("output", 0700) < 0)
		return -1;
	dir = open("output", O_RDONLY | O_CLOEXEC);
	outputs_open(&broker, dir);
	frames.len = 0;
	return output_store_open(&store, dir);
}

static int stop_outputs(void **state)
{
	output_store_close(&store);
	close(dir);
	return stop_charter(state);
}

static void put(const char *tenant, int number, size_t len)
{
	static const uint8_t zeros[LOG_KEPT_BYTES];
	struct kept_output output = { .frames = span_of(zeros, len) };

	sprintf(output.sandbox, "n%d", number);
	assert_int_equal(output_store_put(&store, tenant, &output), 0);
}

/* Its length, or a negative errno. */
static int get(const char *tenant, const char *sandbox)
{
	cleanup_buf struct buf bytes = BUF_INIT(0);
	struct kept_output out;

	return output_store_get(&store, tenant, sandbox, &bytes, &out) ?: (int)out.frames.len;
}

static void tenant_pushes_out_only_its_own(void **state)
{
	(void)state;
	store.file_bytes_max = 64 * KIB;
	put("quiet", 1, 5);
	put("quiet", 1, 7);
	for (int i = 0; i < 100; i++)
		put("loud", i, 10 * KIB);
	assert_true(stat_of("output/loud.new").st_size + stat_of("output/loud.old").st_size <=
		    (off_t)(128 * KIB));
	output_store_close(&store);
	assert_int_equal(output_store_open(&store, dir), 0);
	assert_int_equal(get("loud", "n1"), -ENOENT);
	assert_int_equal(get("loud", "n93"), 10 * KIB);
	assert_int_equal(get("quiet", "N1"), 7);
	assert_int_equal(get("quiet", "n99"), -ENOENT);
	assert_int_equal(output_store_erase(&store, "loud"), 0);
	assert_int_equal(count_entries("output"), 1);
}

static void past_the_nodes_total_the_largest_tenant_gives_way(void **state)
{
	(void)state;
	store.file_bytes_max = 512 * KIB;
	store.node_bytes_max = MIB;
	put("quiet", 1, 5);
	for (int i = 0; i < 8; i++)
		put("loud", i, 100 * KIB);
	assert_int_equal(get("loud", "n0"), 100 * KIB);
	put("third", 1, 200 * KIB);
	assert_int_equal(get("loud", "n0"), -ENOENT);
	assert_true(get("loud", "n7") > 0 && get("quiet", "n1") > 0 && get("third", "n1") > 0);
}

static void file_that_is_torn_or_damaged_gives_nothing_false(void **state)
{
	(void)state;
	assert_int_equal(output_store_put(&store, "acme",
					  &(struct kept_output){ "a",
								 .frames = span_text("first") }),
			 0);
	assert_int_equal(file_read(dir, "acme.new", &frames), 0);
	assert_int_equal(check_output_file(dir, buf_span(&frames)), 0);
	for (size_t i = 0; i < frames.len; i++) {
		uint8_t change = 1 + random_below(255);

		assert_int_equal(check_output_file(dir, span_of(frames.data, i)), -ENOENT);
		frames.data[i] ^= change;
		assert_true(check_output_file(dir, buf_span(&frames)) < 0);
		frames.data[i] ^= change;
	}
}

static void add_entries(size_t count, size_t len)
{
	static const uint8_t text[LOG_TEXT_MAX];
	static struct report_msg m = { .type = REPORT_ENTRY };

	for (m.entry.text = span_of(text, len); count > 0; count--, m.entry.seq++)
		assert_int_equal(agent_put_family(&frames, AGENT_REPORT, report_msg_fields, &m), 0);
}

/* Returns the agent's end, or -1 if the broker opens none. */
static int follow_as(const char *id, uint64_t serial)
{
	struct sandbox s = *sandboxes_find(&broker.sandboxes, "acme", id);
	cleanup_fds struct channel_fds fds = { .count = 0 };
	struct vmm_msg m;
	char request[64];

	s.serial = serial;
	outputs_follow(&broker, &s);
	if (channel_receive(core.slots[slot_of(id)].fd[OFFER_FD_DOOR], vmm_msg_fields, &m, &fds) <
	    0)
		return -1;
	assert_true(m.type == VMM_OPEN && read(fds.fd[0], request, sizeof(request)) > 0);
	return take_fd(&fds.fd[0]);
}

static int follow(const char *id)
{
	return follow_as(id, slot_of(id));
}

static bool broker_hears(void)
{
	bool readable = poll(&(struct pollfd){ outputs_epoll(&broker), POLLIN, 0 }, 1, 0) == 1;

	outputs_hear(&broker);
	return readable;
}

/* Returns how much of the frames from that offset on the broker takes, without time passing. */
static size_t agent_sends(int agent, size_t from)
{
	size_t at = from;

	for (bool heard = true; heard; heard = broker_hears()) {
		ssize_t n = send(agent, frames.data + at, frames.len - at, MSG_NOSIGNAL);

		at += n > 0 ? n : 0;
	}
	return at - from;
}

/* Then it is in kept. */
static bool has_output(const char *id)
{
	cleanup_buf struct buf body = BUF_INIT(KIB);
	struct output_question q = { .caller = CALLER_HOLDER };

	strcpy(q.sandbox, id);
	assert_int_equal(wire_encode(output_question_fields, &q, &body), 0);
	ask_with(&(struct broker_msg){ BROKER_ASK_OUTPUT, .body = buf_span(&body) });
	assert_int_equal(hear(), 0);
	kept.len = 0;
	if (answer.type == BROKER_REFUSAL)
		assert_int_equal(answer.refusal.reason, REFUSED_NO_SANDBOX);
	return answer.type == BROKER_REPLY && sealed_read(granted.fd[0], &kept) == 0;
}

static void kill_waits_for_nothing_and_the_last_of_the_log_stays(void **state)
{
	struct sandbox_record made = create();
	uint64_t serial = slot_of(made.id);
	cleanup_close int agent = follow(made.id);

	(void)state;
	assert_int_equal(follow(made.id), -1);
	add_entries(100, LOG_TEXT_MAX);
	assert_int_equal(agent_sends(agent, 0), frames.len);

	size_t heard = frames.len;

	add_entries(1, 10);
	assert_int_equal(write_all(agent, frames.data + heard, frames.len - heard), 0);
	expect_sandbox(use(made.id, USE_KILL));
	assert_int_equal(core.ended, serial);
	for (int stored = 0; stored < 2; stored++) {
		assert_true(has_output(made.id));
		assert_true(kept.len <= LOG_KEPT_BYTES &&
			    kept.len > LOG_KEPT_BYTES - 2 * LOG_TEXT_MAX);
		assert_memory_equal(kept.data, frames.data + frames.len - kept.len, kept.len);
		assert_int_equal(count_entries("output"), stored);
		close_fd(&agent);
		broker_hears();
		turn();
	}
}

static void guest_that_floods_or_babbles_is_held_back_or_cut_off(void **state)
{
	struct sandbox_record made = create();
	cleanup_close int agent = follow(made.id);
	char byte;

	(void)state;
	add_entries(900, LOG_TEXT_MAX);

	size_t taken = agent_sends(agent, 0);

	assert_true(taken < 3 * MIB / 2 && agent_sends(agent, taken) < 256 * KIB);
	wait_ms(250);
	assert_true(broker_hears());
	close_fd(&agent);
	while (broker_hears())
		continue;
	wait_ms(1000);
	assert_int_equal(count_entries("output"), 0);

	agent = follow(made.id);
	memset(frames.data, 0xff, frames.len);
	agent_sends(agent, 0);
	assert_true(read(agent, &byte, 1) == 0 || errno == ECONNRESET);
}

static const char *run_with_output(void)
{
	cleanup_buf struct buf body = BUF_INIT(BODY_BYTES_MAX);
	uint64_t serial = begin_run();
	static struct outcome o;

	o = (struct outcome){ last_id, .is_run = true, .action = USE_EXEC,
			      .output = span_text("out") };
	strcpy(o.sandbox, answer.grant.sandbox);
	finish_run(serial);
	assert_int_equal(wire_encode(outcome_fields, &o, &body), 0);
	ask_with(&(struct broker_msg){ BROKER_OUTCOME, .body = buf_span(&body) });
	return o.sandbox;
}

static void output_is_seen_by_those_who_saw_its_sandbox(void **state)
{
	struct key elder = mint('a', "cpus: 1"), sibling = mint('b', "cpus: 1");

	(void)state;
	show_key(&elder);

	struct key maker = mint('c', "cpus: 1");

	show_key(&maker);

	const char *id = run_with_output();

	assert_true(has_output(id));
	show_key(&elder);
	assert_true(has_output(id));
	show_key(&sibling);
	assert_false(has_output(id));
	show_key(NULL);
	assert_true(has_output(id));
	strcpy(caller.tenant, "other");
	assert_false(has_output(id));
}

static void none_is_kept_under_a_light_level_or_on_a_full_disk(void **state)
{
	(void)state;
	apply("acme", "audit: light");
	assert_false(has_output(run_with_output()));
	assert_int_equal(follow(create().id), -1);
	apply("acme", "audit: full");
	assert_true(has_output(run_with_output()));

	cleanup_standing struct standing *s = standing_plain("acme");

	strcpy(s->sandbox, "late");
	broker.node.state.free_bytes = MIB;
	outputs_keep(&broker, s, span_text("out"));
	assert_false(has_output("late"));
}

static void run_that_outlasts_an_erasure_leaves_no_output(void **state)
{
	uint64_t serial = begin_run();
	struct standing *s = standing_of_slot(&broker, serial);
	struct error err;

	(void)state;
	assert_int_equal(outputs_erase(&broker, "acme", &err), 0);
	outputs_keep(&broker, s, span_text("out"));
	assert_int_equal(count_entries("output"), 0);
	finish_run(serial);
	assert_true(has_output(run_with_output()));
}

static void children_cannot_push_out_their_tenants_other_output(void **state)
{
	struct sandbox_record parent = create();
	cleanup_standing struct standing *child = standing_plain("acme");

	(void)state;
	child->parent = standing_hold(standing_of_sandbox(&broker, parent.id));
	add_entries(60, LOG_TEXT_MAX);
	for (int i = 0; i < 20; i++) {
		sprintf(child->sandbox, "child%d", i);
		outputs_keep(&broker, child, buf_span(&frames));
	}
	assert_true(has_output("child15") && !has_output("child19"));
	assert_true(stat_of("output/acme.new").st_size < (off_t)(ALLOWANCE_OUTPUT_BYTES + 4 * KIB));
}

static void file_holds_only_so_many_sandboxes(void **state)
{
	(void)state;
	for (int i = 0; i < 8192; i++)
		put("acme", i, 1);
	assert_int_equal(count_entries("output"), 1);
	put("acme", 8192, 1);
	assert_true(stat_of("output/acme.old").st_size > stat_of("output/acme.new").st_size);
	assert_true(get("acme", "n0") == 1 && get("acme", "n8192") == 1);
}

/* One sandbox is followed as if it were in many slots. Each copy comes in one read. */
static void copies_past_their_total_are_cut_to_equal_shares(void **state)
{
	const struct sandbox_record made = create();
	cleanup_buf struct buf one = BUF_INIT(MIB);
	int agents[512];

	(void)state;
	add_entries(15, LOG_TEXT_MAX);
	assert_int_equal(buf_put(&one, frames.data, frames.len), 0);

	const size_t fit = 32 * MIB / one.capacity, share = 16 * MIB / (fit + 1);

	assert_true(fit < ARRAY_LEN(agents) && share < frames.len);
	for (size_t i = 0; i <= fit; i++) {
		if (i == fit)
			assert_true(has_output(made.id) && kept.len == frames.len);
		agents[i] = follow_as(made.id, SERIALS + i);
		assert_int_equal(agent_sends(agents[i], 0), frames.len);
	}
	assert_true(has_output(made.id));
	assert_in_range(kept.len, share - frames.len / 15, share);
	assert_memory_equal(kept.data, frames.data + frames.len - kept.len, kept.len);
	for (size_t i = 0; i <= fit; i++)
		close(agents[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		outputs_test(tenant_pushes_out_only_its_own),
		outputs_test(past_the_nodes_total_the_largest_tenant_gives_way),
		outputs_test(file_that_is_torn_or_damaged_gives_nothing_false),
		outputs_test(kill_waits_for_nothing_and_the_last_of_the_log_stays),
		outputs_test(guest_that_floods_or_babbles_is_held_back_or_cut_off),
		outputs_test(output_is_seen_by_those_who_saw_its_sandbox),
		outputs_test(none_is_kept_under_a_light_level_or_on_a_full_disk),
		outputs_test(run_that_outlasts_an_erasure_leaves_no_output),
		outputs_test(children_cannot_push_out_their_tenants_other_output),
		outputs_test(file_holds_only_so_many_sandboxes),
		outputs_test(copies_past_their_total_are_cut_to_equal_shares),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
