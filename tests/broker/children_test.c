/* Sandboxes that ask for sandboxes: who may, what a child gets, and when it ends. */
#include "supervisor/broker/guests.h"
#include "supervisor/broker/network/issuer.h"
#include "supervisor/broker/network/vault.h"
#include "tests/broker/scenery.h"

#define STRINGS(text) span_of(text, sizeof(text))
#define family_test(name) cmocka_unit_test_setup_teardown(name, start_family, stop_family)
#define TWO "children: {max: 2}"

static struct peer holder;
static struct vault vault;
static int egresses[SERIALS];
static struct egress_order last_order;
static struct buf policy = { .max = POLICY_BYTES_MAX }, order_bytes = { .max = ORDER_BYTES_MAX };

/* The real one needs the broker's jail, and has tests of its own. */
int issuer_get(struct span *cert, struct span *key, struct error *err)
{
	(void)err;
	*cert = *key = span_text("pem");
	return 0;
}

static int start_family(void **state)
{
	struct error err;

	if (start_scene(state) < 0 || mkdir("secrets", 0700) < 0 ||
	    vault_open(&vault, open("secrets", O_RDONLY | O_CLOEXEC), &err) < 0)
		return -1;
	broker.vault = &vault;
	hears_only_answers = true;
	strcpy(caller.task, "the-task");
	holder = caller;
	memset(egresses, -1, sizeof(egresses));
	return 0;
}

static int stop_family(void **state)
{
	for (size_t i = 0; i < SERIALS; i++)
		close_fd(&egresses[i]);
	close(vault.dir);
	vault_close(&vault);
	return stop_scene(state);
}

static struct span compiled(const char *text)
{
	struct error err;

	policy.len = 0;
	if (text[0] && policy_compile(span_text(text), &policy, NULL, &err) < 0)
		fail_msg("%s", err.text);
	return buf_span(&policy);
}

/* Unless one is on the shelf already. */
static void warm_a_slot(void)
{
	if (!list_empty(&broker.shelf))
		return;

	struct core_msg m = { CORE_OFFER, .slot.serial = free_serial("") };
	cleanup_fds struct channel_fds lent = make_slot(m.slot.serial);

	guests[m.slot.serial].awake = true;
	strcpy(m.slot.sandbox, guests[m.slot.serial].id);
	core_says(&m, &lent);
}

static uint64_t ask_under(enum broker_msg_type type, const char *text)
{
	struct broker_msg m = { type, .mounts = mounts, .wish = buf_span(&wish_bytes),
				.policy = compiled(text) };

	if (type == BROKER_ASK_CREATE)
		m.order = order;
	warm_a_slot();
	return played(ask_with(&m));
}

static struct sandbox_record create_under(const char *text)
{
	return keep_created(ask_under(BROKER_ASK_CREATE, text));
}

static void expect_no_child(enum refusal_reason reason, const char *cause)
{
	expect_no(ask_under(BROKER_ASK_CREATE, ""), reason, cause);
	assert_recorded("create", "refused");
}

/* The far end of its link, which is made at the first call. */
static int egress_of(const char *sandbox)
{
	struct core_msg m = { CORE_EGRESS, .slot.serial = slot_of(sandbox) };
	cleanup_close int ledger =
		sealed_new(span_of(&(struct ledger){ 0 }, sizeof(struct ledger)));
	int *kept = &egresses[m.slot.serial], ends[2];

	if (*kept >= 0)
		return *kept;
	assert_int_equal(channel_pair(ends), 0);
	strcpy(m.slot.sandbox, sandbox);
	core_says(&m, &(struct channel_fds){ { ends[0], ledger }, 2 });
	close(ends[0]);
	return *kept = ends[1];
}

/* Reads all that waits, and returns the last. An order is kept. */
static struct link_msg hear_link(int fd, struct channel_fds *fds)
{
	struct link_msg m, last = { .type = LINK_MSG_TYPES };

	for (struct channel_fds got; channel_receive(fd, link_msg_fields, &m, &got) == 0;
	     last = m) {
		channel_fds_done(fds);
		*fds = got;
		if (m.type != LINK_ORDER)
			continue;
		order_bytes.len = 0;
		assert_int_equal(sealed_read(got.fd[0], &order_bytes), 0);
		assert_int_equal(
			wire_decode(egress_order_fields, &last_order, buf_span(&order_bytes)), 0);
	}
	return last;
}

static void send_call(int fd)
{
	static const struct link_msg m = { .type = LINK_CALL };

	assert_int_equal(channel_send(fd, link_msg_fields, &m, NULL), 0);
	links_hear(&broker);
}

/* Connects as its guest would, which then is the caller. Returns why it could not, or "". */
static const char *call_from(const char *sandbox)
{
	cleanup_fds struct channel_fds stream = { .count = 0 };
	static struct link_msg m;
	char byte;

	send_call(egress_of(sandbox));
	m = hear_link(egress_of(sandbox), &stream);
	assert_int_equal(m.type, LINK_CALLED);
	if (stream.count == 0)
		return m.called.why;
	expect_with(BROKER_GUEST, 0, 1);
	assert_int_equal(write(stream.fd[0], "x", 1), 1);
	assert_int_equal(read(granted.fd[0], &byte, 1), 1);
	caller = answer.peer;
	return "";
}

static void become(const char *sandbox)
{
	assert_string_equal(call_from(sandbox), "");
}

static bool reaches(const char *sandbox, const char *name, uint16_t port)
{
	cleanup_fds struct channel_fds fds = { .count = 0 };
	struct target target = { .port = port };
	struct error why;

	assert_int_equal(hear_link(egress_of(sandbox), &fds).type, LINK_ORDER);
	strcpy(target.name, name);
	return judge_target(&last_order.policy, &target, NULL, NULL, &why);
}

static bool has_the_variables(void)
{
	return span_equal(answer.variables, STRINGS(GUEST_VARIABLES));
}

static void only_a_sandbox_whose_own_policy_has_children_gets_in(void **state)
{
	uint64_t id = ask_under(BROKER_ASK_CREATE, "cpus: 1");

	(void)state;
	expect_with(BROKER_SANDBOX, id, 1);
	assert_false(has_the_variables());

	const struct sandbox_record plain =
		expect_sandbox(ask_with(&(struct broker_msg){ BROKER_ASK_KEEP, .create_id = id }));

	assert_contains(call_from(plain.id), "may have no children");
	assert_recorded("egress", "refused");
	assert_string_equal(logbook_last("sandbox"), plain.id);
	expect_silence();

	expect_with(BROKER_GRANT, ask_under(BROKER_ASK_RUN, TWO), GRANT_FDS);
	assert_true(has_the_variables());

	const struct sandbox_record parent = create_under(TWO);

	become(parent.id);
	assert_string_equal(caller.guest, parent.id);
	assert_string_equal(caller.tenant, "acme");
	assert_string_equal(caller.task, "the-task");
	assert_string_equal(caller.role, "");

	const struct sandbox_record child = create_under("");

	assert_contains(call_from(child.id), "may have no children");
	/* Nor does a gateway's word get it any. */
	strcpy(caller.guest, child.id);
	expect_no_child(REFUSED_BY_POLICY, "may have no children");
}

static void every_ancestor_counts_all_of_its_descendants(void **state)
{
	const struct sandbox_record parent = create_under("children: {max: 2, depth: 2}");

	(void)state;
	become(parent.id);

	const struct sandbox_record child = create_under("children: {max: 9, depth: 4}");

	become(child.id);

	const struct sandbox_record grandchild = create_under(TWO);

	expect_no_child(REFUSED_OVER_SHARE, "children.max");
	assert_contains(answer.refusal.message, parent.id);
	assert_contains(call_from(grandchild.id), "children.depth");
	expect_sandbox(use(grandchild.id, USE_KILL));
	create_under("");
}

static void a_family_has_at_most_four_generations_of_children(void **state)
{
	struct sandbox_record last = create_under("children: {max: 9}");

	(void)state;
	for (int i = 0; i < CHILD_DEPTH_MAX; i++) {
		become(last.id);
		last = create_under("children: {max: 9}");
	}
	assert_contains(call_from(last.id), "has 4 ancestors");
	assert_int_equal(last_order.policy.above_count, CHILD_DEPTH_MAX);
}

static void a_child_waits_for_its_sibling_run_to_end(void **state)
{
	(void)state;
	become(create_under("children: {max: 1}").id);
	expect_with(BROKER_GRANT, ask_under(BROKER_ASK_RUN, ""), GRANT_FDS);

	uint64_t first = core.taken, id = ask_under(BROKER_ASK_RUN, "");

	expect_silence();
	end_run(first);
	turn();
	expect_with(BROKER_GRANT, id, GRANT_FDS);
}

static void a_childs_network_is_its_parents_at_most_and_follows_it(void **state)
{
	(void)state;
	wish_for(&(struct egress_wish){ .allow = STRINGS("a.test:443\0GET b.test"),
					.limits.connections = 7,
					.proxy = { "proxy.test", 1080, .password = "word" } });

	const struct sandbox_record parent = create_under(TWO);

	become(parent.id);
	allow("c.test");
	expect_no_child(REFUSED_BY_POLICY, "c.test is more than");
	allow("a.test:80");
	expect_no_child(REFUSED_BY_POLICY, "a.test:80 is more than");
	wish_for(&(struct egress_wish){ .proxy = { "own.test", .port = 1080 } });
	expect_no_child(REFUSED_BY_POLICY, "egressProxy");
	allow("a.test");

	const struct sandbox_record child = create_under("");

	assert_true(reaches(child.id, "a.test", 443));
	assert_int_equal(last_order.limits.connections, 7);
	assert_string_equal(last_order.proxy.password, "word");
	assert_true(last_order.issuer_cert.len > 0);

	caller = holder;
	allow("c.test");
	expect_no(use(child.id, USE_NETWORK_SET), REFUSED_BY_POLICY, "c.test is more than");
	allow("a.test:80");
	expect_sandbox(use(parent.id, USE_NETWORK_SET));
	assert_false(reaches(child.id, "a.test", 443));

	close_fd(&egresses[slot_of(child.id)]);
	broker_dies();
	depot_lists();
	set_ceiling("*.test");
	assert_true(reaches(child.id, "a.test", 80));
	links_refresh(&broker, NULL);
	assert_false(reaches(child.id, "a.test", 443));
}

static void a_parents_count_of_bytes_is_not_escaped_through_a_child(void **state)
{
	(void)state;
	allow("a.test");

	const struct sandbox_record parent = create_under(TWO);

	become(parent.id);

	const struct sandbox_record child = create_under("");

	assert_true(reaches(child.id, "a.test", 80));
	caller = holder;
	wish_for(&(struct egress_wish){ .allow = STRINGS("a.test"), .limits.bytes_out = 100 });
	expect_sandbox(
		ask_use_of(parent.id, (struct sandbox_use){ USE_NETWORK_SET,
							    .wish_parts = WISH_PART_LIMITS }));
	assert_false(reaches(child.id, "a.test", 80));
	become(parent.id);
	expect_no_child(REFUSED_BY_POLICY, "bytes_out");
}

static void want(struct credential c)
{
	static struct egress_wish wish = { .credential_count = 1 };

	wish.credentials[0] = c;
	wish_for(&wish);
}

static void a_child_gets_only_secrets_that_its_parent_has(void **state)
{
	struct secret s = { .tenant = "acme",
			    .hosts = STRINGS("a.test"),
			    .header = "X-Key",
			    .value = span_text("value") };
	const struct credential header = { CREDENTIAL_SET, .hosts = STRINGS("a.test"),
					   .header = "X-Key",
					   .value = span_text(REFERENCE_START "OTHER}") };
	struct error err;

	(void)state;
	for (int i = 0; i < 2; i++) {
		strcpy(s.name, i ? "OWN" : "OTHER");
		assert_int_equal(vault_put(&vault, &s, &err), 0);
	}
	want(header);
	create_under("");
	want((struct credential){ .name = "OWN", .stored = true });
	become(create_under(TWO).id);
	create_under("");
	want((struct credential){ .name = "OTHER", .stored = true });
	expect_no_child(REFUSED_BY_POLICY, "the secret OTHER is more than");
	want(header);
	expect_no_child(REFUSED_BY_POLICY, "a secret in the header");
	want((struct credential){ .name = "OTHER",
				  .hosts = STRINGS("a.test"),
				  .header = "X-Key",
				  .value = span_text("its own") });
	create_under("");
}

static void a_child_only_reads_volumes_that_its_parent_has(void **state)
{
	const struct sandbox_record without = create_under(TWO);

	(void)state;
	mount_new_volume(VOLUME_READ_ONLY);

	const struct sandbox_record with = create_under(TWO);

	become(without.id);
	expect_no_child(REFUSED_BY_POLICY, "the volume data is more than");
	become(with.id);
	mounts.at[0].mode = VOLUME_WRITABLE;
	expect_no_child(REFUSED_BY_POLICY, "read-only or layered");
	mounts.at[0].mode = VOLUME_LAYERED;
	strcpy(mounts.at[0].path, "/tmp/data");
	assert_int_equal(create_under("").mounts.count, 1);

	caller = holder;
	become(create_under("files: {read: [/bin]}\n" TWO).id);
	create_under("");
	strcpy(mounts.at[0].path, "/bin/data");
	expect_no_child(REFUSED_BY_POLICY, "only where its parent has it");
}

static void a_child_has_nothing_to_do_with_saves(void **state)
{
	static const enum storage_action saves[] = { STORAGE_PAUSE, STORAGE_CHECKPOINT };
	const struct sandbox_record parent = create_under(TWO);

	(void)state;
	checkpoint(parent.id, "before");
	become(parent.id);

	const struct sandbox_record child = create_under("");

	order.lifecycle.on_timeout = TIMEOUT_PAUSE;
	expect_no_child(REFUSED_BY_POLICY, "cannot be paused");
	order.lifecycle.on_timeout = TIMEOUT_KILL;
	strcpy(order.template, "before");
	expect_no_child(REFUSED_NO_TEMPLATE, "before");
	for (size_t i = 0; i < ARRAY_LEN(saves); i++)
		expect_no(ask_about(child.id, saves[i], ""), REFUSED_FORBIDDEN,
			  "a sandbox may not");
	caller = holder;
	for (size_t i = 0; i < ARRAY_LEN(saves); i++)
		expect_no(ask_about(child.id, saves[i], ""), REFUSED_BY_POLICY, "is a child");
	assert_state(child.id, "running");
	pause_it(parent.id);
	assert_state(child.id, "gone");
}

static void a_guest_sees_its_descendants_alone_and_they_end_with_it(void **state)
{
	const struct sandbox_record parent = create_under("children: {max: 3}");

	(void)state;
	become(parent.id);

	const struct sandbox_record elder = create_under(TWO), younger = create_under("");

	become(elder.id);

	const struct sandbox_record grandchild = create_under("");
	const struct sandbox_record *hidden[] = { &parent, &elder, &younger };

	expect_sandbox(use(grandchild.id, USE_INFO));
	for (size_t i = 0; i < ARRAY_LEN(hidden); i++) {
		struct sandbox_use with_token = { USE_EXEC, .pass.caller = CALLER_ANONYMOUS };

		strcpy(with_token.pass.access_token, hidden[i]->access_token);
		expect_no(use(hidden[i]->id, USE_KILL), REFUSED_NO_SANDBOX, "not found");
		expect_no(ask_use_of("", with_token), REFUSED_NO_SANDBOX, "not found");
	}

	const struct peer gone = caller;

	caller = holder;
	expect_sandbox(use(parent.id, USE_KILL));
	assert_state(elder.id, "gone");
	assert_state(younger.id, "gone");
	assert_state(grandchild.id, "gone");
	caller = gone;
	expect_no(ask_under(BROKER_ASK_CREATE, ""), REFUSED_FORBIDDEN, "has ended");
}

static void a_policy_that_takes_children_away_ends_them(void **state)
{
	const struct sandbox_record parent = create_under(TWO);
	struct broker_msg m = { BROKER_ASK_USE, .use.action = USE_NARROW };

	(void)state;
	become(parent.id);

	const struct sandbox_record child = create_under("");

	caller = holder;
	strcpy(m.use.pass.sandbox, parent.id);
	m.policy = compiled("children: {max: 0}");
	expect_sandbox(ask_with(&m));
	assert_state(child.id, "gone");
	assert_contains(call_from(parent.id), "children.max");
}

static void a_flood_of_calls_leaves_the_gateway_room_for_answers(void **state)
{
	const struct sandbox_record parent = create_under(TWO);
	cleanup_fds struct channel_fds stream = { .count = 0 };
	int fd = egress_of(parent.id), calls = 0;

	(void)state;
	for (struct link_msg m = { .called.why = "" }; !m.called.why[0]; calls++) {
		assert_true(calls < 10000);
		send_call(fd);
		m = hear_link(fd, &stream);
	}
	use(parent.id, USE_INFO);
	while (--calls > 0)
		expect_with(BROKER_GUEST, 0, 1);
	expect_sandbox(last_id);

	/* An egress that reads no answers gets only a few streams. */
	for (int i = 0; i < 100; i++)
		send_call(fd);
	while (hear() == 0)
		calls++;
	assert_in_range(calls, 1, 20);
}

static void a_childs_ports_are_public_only_if_its_parents_are(void **state)
{
	const struct sandbox_record open = create_under(TWO);

	(void)state;
	order.private_ports = true;

	const struct sandbox_record shut = create_under(TWO);

	order.private_ports = false;
	become(open.id);
	assert_false(create_under("").private_ports);
	become(shut.id);
	assert_true(create_under("").private_ports);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		family_test(only_a_sandbox_whose_own_policy_has_children_gets_in),
		family_test(every_ancestor_counts_all_of_its_descendants),
		family_test(a_family_has_at_most_four_generations_of_children),
		family_test(a_child_waits_for_its_sibling_run_to_end),
		family_test(a_childs_network_is_its_parents_at_most_and_follows_it),
		family_test(a_parents_count_of_bytes_is_not_escaped_through_a_child),
		family_test(a_child_gets_only_secrets_that_its_parent_has),
		family_test(a_child_only_reads_volumes_that_its_parent_has),
		family_test(a_child_has_nothing_to_do_with_saves),
		family_test(a_guest_sees_its_descendants_alone_and_they_end_with_it),
		family_test(a_policy_that_takes_children_away_ends_them),
		family_test(a_flood_of_calls_leaves_the_gateway_room_for_answers),
		family_test(a_childs_ports_are_public_only_if_its_parents_are),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
