/* Labels, and an egress's questions: what must be so before data comes in, or a connection goes out. */
#include "lib/egress/link_msg.h"
#include "lib/msg/approval_msg.h"
#include "supervisor/broker/network/consents.h"
#include "supervisor/broker/network/issuer.h"
#include "supervisor/broker/network/links.h"
#include "supervisor/broker/network/vault.h"
#include "tests/broker/charter.h"

#define STRINGS(text) span_of(text, sizeof(text))
#define labels_test(name) cmocka_unit_test_setup_teardown(name, start_labels, stop_labels)
#define QUESTIONS 64
#define NO_ANSWER VERDICTS
#define ASKS { VERDICT_ASK, "the rule" }

static struct vault vault;
static struct egress {
	int fd;
	struct egress_order order; /* without what it borrowed */
	struct link_answer answers[QUESTIONS];
} egresses[SERIALS];

/* The real one needs the broker's jail, and has tests of its own. */
int issuer_get(struct span *cert, struct span *key, struct error *err)
{
	(void)err;
	*cert = *key = span_text("pem");
	return 0;
}

static int start_labels(void **state)
{
	struct secret s = { .tenant = "acme", .name = "TOKEN", .header = "X-Key" };
	struct error err;

	if (start_charter(state) < 0 || mkdir("secrets", 0700) < 0 ||
	    vault_open(&vault, open("secrets", O_RDONLY | O_CLOEXEC), &err) < 0)
		return -1;
	broker.vault = &vault;
	own_policy.len = 0;
	for (size_t i = 0; i < SERIALS; i++)
		egresses[i].fd = -1;
	s.hosts = STRINGS("a.test");
	s.value = span_text("hush");
	return vault_put(&vault, &s, &err);
}

static int stop_labels(void **state)
{
	for (size_t i = 0; i < SERIALS; i++)
		close_fd(&egresses[i].fd);
	close(vault.dir);
	vault_close(&vault);
	return stop_charter(state);
}

/* Lets the broker go on, and reads all that it sends. */
static struct egress *heard(struct egress *e)
{
	cleanup_buf struct buf bytes = BUF_INIT(ORDER_BYTES_MAX);
	struct channel_fds fds;
	struct link_msg m;

	for (; links_hear(&broker), turn(), channel_receive(e->fd, link_msg_fields, &m, &fds) == 0;
	     channel_fds_done(&fds)) {
		if (m.type == LINK_ANSWER) {
			e->answers[m.id] = m.answer;
			continue;
		}
		bytes.len = 0;
		assert_int_equal(sealed_read(fds.fd[0], &bytes), 0);
		assert_int_equal(wire_decode(egress_order_fields, &e->order, buf_span(&bytes)), 0);
	}
	return e;
}

static struct egress *start_egress(const char *sandbox)
{
	struct core_msg m = { CORE_EGRESS, .slot.serial = slot_of(sandbox) };
	cleanup_close int ledger =
		sealed_new(span_of(&(struct ledger){ 0 }, sizeof(struct ledger)));
	struct egress *e = &egresses[m.slot.serial];
	int ends[2];

	assert_int_equal(channel_pair(ends), 0);
	strcpy(m.slot.sandbox, sandbox);
	core_says(&m, &(struct channel_fds){ { ends[0], ledger }, 2 });
	close(ends[0]);
	close_fd(&e->fd);
	e->fd = ends[1];
	return heard(e);
}

static void send_question(struct egress *e, uint64_t id, struct link_question q)
{
	q.port = 443;
	q.heeds_labels = q.kind != QUESTION_REQUEST;
	e->answers[id].verdict = NO_ANSWER;
	assert_int_equal(channel_send(e->fd, link_msg_fields,
				      &(struct link_msg){ LINK_QUESTION, id, .question = q }, NULL),
			 0);
}

static enum verdict verdict_of(struct egress *e, uint64_t id)
{
	return heard(e)->answers[id].verdict;
}

static enum verdict put_question(struct egress *e, uint64_t id, struct link_question q)
{
	send_question(e, id, q);
	return verdict_of(e, id);
}

static struct link_question to(const char *name, uint32_t labels)
{
	struct link_question q = { QUESTION_CONNECT, .labels = labels };

	strcpy(q.name, name);
	return q;
}

static void ask_as_approver(struct approval_request request)
{
	cleanup_buf struct buf body = BUF_INIT(BODY_BYTES_MAX);
	const struct peer was = caller;

	strcpy(caller.role, "approver");
	strcpy(caller.name, "another");
	assert_int_equal(wire_encode(approval_request_fields, &request, &body), 0);
	expect_with(BROKER_REPLY,
		    ask_with(&(struct broker_msg){ BROKER_ASK_APPROVAL, .body = buf_span(&body) }),
		    0);
	caller = was;
}

static void first_approval_fields(struct wire *w, void *approval)
{
	approval_fields(w, approval);
	w->in.left = 0;
}

/* Answers the oldest that is pending. Returns whether it told of both labels. */
static bool decide(enum approval_action action, struct span words)
{
	struct approval_request request = { .action = action };
	struct approval_page page;
	struct approval a;

	ask_as_approver((struct approval_request){ .action = APPROVAL_LIST });
	assert_int_equal(wire_decode(approval_page_fields, &page, answer.body), 0);
	assert_int_equal(wire_decode(first_approval_fields, &a, page.approvals), 0);
	assert_true(a.deed.kind == DEED_CONNECT && span_equal(a.deed.words, words));
	strcpy(request.id, a.id);
	ask_as_approver(request);
	return a.context.len > 0;
}

static uint32_t labels_of(const char *sandbox)
{
	return expect_sandbox(use(sandbox, USE_INFO)).labels;
}

static uint32_t labels_on_disk(void)
{
	for (struct kept_item *k = disk.at; k < disk.at + disk.count; k++)
		if (k->m.item.kind == ITEM_VOLUME)
			return record_in(k).labels;
	return UINT32_MAX;
}

static uint64_t ask_upload(const char *sandbox, const char *path, uint32_t labels)
{
	cleanup_buf struct buf bytes = BUF_INIT(DEED_ENCODED_MAX);
	const struct deed deed = { DEED_WRITE, .words = span_of(path, strlen(path) + 1) };
	struct broker_msg m = { BROKER_ASK_USE, .use.action = USE_FILE_WRITE, .labels = labels };

	assert_int_equal(wire_encode(deed_fields, &deed, &bytes), 0);
	m.deed = buf_span(&bytes);
	strcpy(m.use.pass.sandbox, sandbox);
	return ask_with(&m);
}

static void upload(const char *sandbox, const char *path, uint32_t labels)
{
	expect_with(BROKER_SANDBOX, played(ask_upload(sandbox, path, labels)), 1);
}

static void end_it(const char *sandbox)
{
	expect_sandbox(played(use(sandbox, USE_KILL)));
}

static void want_the_secret(void)
{
	wish_for(&(struct egress_wish){ .allow = STRINGS("a.test"),
					.credential_count = 1,
					.credentials = { { .name = "TOKEN", .stored = true } } });
}

static void order_follows_the_policies(void **state)
{
	(void)state;
	allow("a.test");

	struct egress *e = start_egress(create().id);

	assert_true(e->order.records && e->order.authority.count == 0);
	assert_int_equal(e->order.issuer_key.len, 0);
	apply("acme", "audit: light\nnetwork: {allow: [GET a.test]}");
	assert_true(!heard(e)->order.records && e->order.authority.count == 1);
	assert_true(e->order.issuer_key.len > 0);
}

static void connection_and_secret_are_on_record_or_refused(void **state)
{
	const struct link_question request = { QUESTION_REQUEST, "a.test", .method = "GET",
					       .path = span_text("/x?token=1"),
					       .secrets = STRINGS("TOKEN") };

	(void)state;
	want_the_secret();

	const struct sandbox_record box = create();
	struct egress *e = start_egress(box.id);

	assert_int_equal(put_question(e, 1, to("a.test\n", 0)), VERDICT_ALLOW);
	assert_recorded("connection", "allowed");
	assert_string_equal(logbook_last("host"), "a.test\\x0a");
	assert_string_equal(logbook_last("sandbox"), box.id);
	assert_int_equal(put_question(e, 2, request), VERDICT_ALLOW);
	assert_recorded("secret.use", "allowed");
	assert_contains(text_of("log"), "\"path\":\"/x\",\"secrets\":[\"TOKEN\"]");
	logbook_set_full(true);

	enum verdict unrecorded = put_question(e, 3, to("b.test", 0));

	logbook_set_full(false);
	assert_int_equal(unrecorded, VERDICT_DENY);
	assert_contains(e->answers[3].why, "audit log");

	const struct link_msg refusal = { LINK_REFUSED,
					  .refused = { "c.test", 80, "cut: " BY_POLICY "a rule" } };

	assert_int_equal(channel_send(e->fd, link_msg_fields, &refusal, NULL), 0);
	heard(e);
	assert_recorded("egress", "refused");
	assert_string_equal(logbook_last("rule"), "a rule");
}

static void one_approval_covers_the_connections_that_wait_and_no_later_one(void **state)
{
	const struct link_question asked = { QUESTION_CONNECT, "a.test", .ruling = ASKS };
	const struct link_question other = { QUESTION_CONNECT, "b.test", .ruling = ASKS };
	struct egress *e = start_egress(create().id);

	(void)state;
	for (uint64_t id = 0; id < 40; id++)
		assert_int_equal(put_question(e, id, asked), VERDICT_ASK);
	assert_int_equal(put_question(e, 40, other), VERDICT_ASK);
	assert_false(decide(APPROVAL_APPROVE, STRINGS("a.test")));
	for (uint64_t id = 0; id < 40; id++)
		assert_true(verdict_of(e, id) == VERDICT_ALLOW && e->answers[id].approved);
	assert_int_equal(verdict_of(e, 40), VERDICT_ASK);
	assert_int_equal(put_question(e, 41, other), VERDICT_ASK);
	decide(APPROVAL_DENY, STRINGS("b.test"));
	assert_true(verdict_of(e, 40) == VERDICT_DENY && verdict_of(e, 41) == VERDICT_DENY);
	assert_contains(e->answers[41].why, "another denied");
	assert_int_equal(put_question(e, 42, asked), VERDICT_ASK);
	wait_ms(APPROVAL_TIMEOUT_DEFAULT_MS);
	assert_int_equal(verdict_of(e, 42), VERDICT_DENY);
	assert_contains(e->answers[42].why, "nobody answered");
}

static void each_request_needs_an_approval_of_its_own(void **state)
{
	const struct link_question q = { QUESTION_REQUEST, "a.test", .ruling = ASKS,
					 .method = "POST", .path = span_text("/x?y") };
	struct egress *e = start_egress(create().id);

	(void)state;
	put_question(e, 1, q);
	put_question(e, 2, q);
	decide(APPROVAL_APPROVE, STRINGS("a.test\0POST\0/x?y"));
	assert_true(verdict_of(e, 1) == VERDICT_ALLOW && verdict_of(e, 2) == VERDICT_ASK);
	decide(APPROVAL_APPROVE, STRINGS("a.test\0POST\0/x?y"));
	assert_int_equal(verdict_of(e, 2), VERDICT_ALLOW);
}

static void questions_that_wait_are_limited(void **state)
{
	static uint8_t path[QUESTION_PATH_MAX];
	const struct link_question q = { QUESTION_REQUEST, "a.test", .ruling = ASKS,
					 .method = "GET", .path = span_of(path, sizeof(path)) };
	struct egress *e = start_egress(create().id);
	size_t count = 0;

	(void)state;
	memset(path, '/', sizeof(path));
	while (put_question(e, 1, q) == VERDICT_ASK)
		assert_true(++count * sizeof(path) < CONSENTS_BYTES_MAX);
	/* Each is kept with under 2 KiB beside its path. */
	assert_true((count + 1) * (sizeof(path) + 2 * KIB) > CONSENTS_BYTES_MAX);
	assert_contains(e->answers[1].why, "1024 KiB");
	assert_int_equal(channel_send(e->fd, link_msg_fields,
				      &(struct link_msg){ LINK_WITHDRAW, .id = 1 }, NULL),
			 0);
	heard(e);
	assert_int_equal(put_question(e, 2, to("a.test", 0)), VERDICT_ALLOW);
}

static void host_that_brings_the_second_label_asks_and_labels_only_if_approved(void **state)
{
	const struct sandbox_record box = create();
	struct egress *e = start_egress(box.id);

	(void)state;
	assert_int_equal(put_question(e, 1, to("db.test", LABEL_PRIVATE)), VERDICT_ALLOW);
	assert_int_equal(e->order.labels, LABEL_PRIVATE);
	assert_int_equal(put_question(e, 2, to("web.test", LABEL_UNTRUSTED)), VERDICT_ASK);
	assert_true(decide(APPROVAL_DENY, STRINGS("web.test")));
	assert_int_equal(verdict_of(e, 2), VERDICT_DENY);
	assert_recorded("connection", "refused");
	assert_int_equal(labels_of(box.id), LABEL_PRIVATE);
	assert_int_equal(put_question(e, 3, to("a.test", 0)), VERDICT_ALLOW);
	put_question(e, 4, to("web.test", LABEL_UNTRUSTED));
	decide(APPROVAL_APPROVE, STRINGS("web.test"));
	assert_true(verdict_of(e, 4) == VERDICT_ALLOW && e->answers[4].with_both);
	assert_int_equal(e->order.labels, LABELS_ALL);

	broker_restarts();
	e = start_egress(box.id);
	assert_int_equal(e->order.labels, LABELS_ALL);
	assert_int_equal(put_question(e, 5, to("a.test", 0)), VERDICT_ASK);
}

static void approver_must_have_been_told_of_both_labels(void **state)
{
	const struct sandbox_record box = create();
	struct egress *e = start_egress(box.id);

	(void)state;
	put_question(e, 1, (struct link_question){ QUESTION_CONNECT, "a.test", .ruling = ASKS });
	upload(box.id, "/a", LABELS_ALL);
	assert_false(decide(APPROVAL_APPROVE, STRINGS("a.test")));
	assert_int_equal(verdict_of(e, 1), VERDICT_ASK);
	assert_true(decide(APPROVAL_APPROVE, STRINGS("a.test")));
	assert_int_equal(verdict_of(e, 1), VERDICT_ALLOW);
}

static void policy_labels_volumes_secrets_and_uploads(void **state)
{
	(void)state;
	apply("acme", "labels: {private: {secrets: [TOKEN]}, untrusted: {uploads: ['~/inbox']}}");

	const struct sandbox_record box = create();

	upload(box.id, "notes.txt", 0);
	upload(box.id, "/tmp/inbox/a", 0);
	assert_int_equal(labels_of(box.id), 0);
	upload(box.id, "x/../inbox/mail", 0);
	assert_int_equal(labels_of(box.id), LABEL_UNTRUSTED);
	want_the_secret();
	assert_int_equal(create().labels, LABEL_PRIVATE);

	wish_bytes.len = 0;
	mount_new_volume(VOLUME_WRITABLE);

	const struct sandbox_record writer = create();

	assert_int_equal(writer.labels, 0);
	apply("acme", "labels: {private: {volumes: [data]}}");
	assert_recorded("label", "allowed");
	play_out();
	assert_true(labels_of(writer.id) == LABEL_PRIVATE && labels_on_disk() == LABEL_PRIVATE);
	mounts.at->mode = VOLUME_READ_ONLY;
	assert_int_equal(create().labels, LABEL_PRIVATE);
}

static void data_waits_until_the_volume_has_its_label(void **state)
{
	(void)state;
	mount_new_volume(VOLUME_WRITABLE);

	const struct sandbox_record box = create();
	struct egress *e = start_egress(box.id);
	uint64_t id = ask_upload(box.id, "/data/a", LABEL_UNTRUSTED);

	assert_int_equal(put_question(e, 1, to("web.test", LABEL_UNTRUSTED)), VERDICT_ASK);
	expect_silence();
	depot_answers(next_errand(DEPOT_AMEND), DEPOT_FULL);
	expect_no(id, REFUSED_DISK_FULL, "label the volume data");
	wait_ms(100);
	assert_int_equal(verdict_of(e, 1), VERDICT_DENY);
	assert_int_equal(guests[slot_of(box.id)].streams, 0);

	wait_ms(CHANGE_RETRY_MS);
	depot_dies();
	id = ask_upload(box.id, "/data/a", LABEL_UNTRUSTED);
	put_question(e, 2, to("web.test", LABEL_UNTRUSTED));
	depot_lists();
	expect_silence();
	depot_does(DEPOT_AMEND);
	expect_with(BROKER_SANDBOX, id, 1);
	wait_ms(100);
	assert_int_equal(verdict_of(e, 2), VERDICT_ALLOW);

	end_it(box.id);
	broker_restarts();
	mounts.at->mode = VOLUME_READ_ONLY;
	assert_int_equal(create().labels, LABEL_UNTRUSTED);
}

static void labelled_writer_gets_no_slot_before_its_volume_has_the_label(void **state)
{
	(void)state;
	mount_new_volume(VOLUME_WRITABLE);
	offer_one();

	uint64_t id = ask_with(&(struct broker_msg){ BROKER_ASK_CREATE, .order = order,
						     .mounts = mounts, .labels = LABEL_PRIVATE });

	depot_does(DEPOT_OPEN);
	expect_silence();
	depot_does(DEPOT_AMEND);
	assert_int_equal(keep_created(id).labels, LABEL_PRIVATE);
	assert_int_equal(labels_on_disk(), LABEL_PRIVATE);
}

static void labelled_write_to_a_volume_reaches_its_writer(void **state)
{
	(void)state;
	mount_new_volume(VOLUME_WRITABLE);

	const struct sandbox_record box = create();
	uint64_t id = ask_with(&(struct broker_msg){ BROKER_ASK_STORAGE,
						     .storage = { STORAGE_WRITE, .name = "data" },
						     .labels = LABEL_UNTRUSTED });

	expect_silence();
	expect_with(BROKER_GRANT, played(id), 1);
	assert_true(labels_of(box.id) == LABEL_UNTRUSTED && labels_on_disk() == LABEL_UNTRUSTED);
}

static void upload_waits_for_a_save_and_for_an_egress_that_is_behind(void **state)
{
	const struct sandbox_record box = create();
	struct egress *e = start_egress(box.id);
	uint64_t saving = ask_about(box.id, STORAGE_CHECKPOINT, "before");
	uint64_t id = ask_upload(box.id, "/a", LABEL_PRIVATE);

	(void)state;
	expect_silence();
	expect_stored(played(saving));
	expect_with(BROKER_SANDBOX, id, 1);
	while (!links_are_behind(&broker, slot_of(box.id)))
		links_refresh(&broker, NULL);
	id = ask_upload(box.id, "/a", LABEL_UNTRUSTED);
	expect_silence();
	assert_int_equal(heard(e)->order.labels, LABELS_ALL);
	expect_with(BROKER_SANDBOX, id, 1);
}

static void no_save_sheds_a_label(void **state)
{
	const struct sandbox_record box = create();

	(void)state;
	checkpoint(box.id, "clean");
	upload(box.id, "/a", LABEL_PRIVATE);
	checkpoint(box.id, "later");
	assert_int_equal(
		expect_sandbox(played(ask_about(box.id, STORAGE_ROLLBACK, "clean"))).labels,
		LABEL_PRIVATE);
	assert_int_equal(pause_it(box.id).labels, LABEL_PRIVATE);
	assert_int_equal(resume(box.id).labels, LABEL_PRIVATE);

	const struct stored source = expect_stored(played(ask_for_forks(box.id)));

	assert_int_equal(expect_sandbox(played(ask_about("", STORAGE_FORK, source.id))).labels,
			 LABEL_PRIVATE);
	strcpy(order.template, "later");
	assert_int_equal(keep_created(played(ask_create())).labels, LABEL_PRIVATE);
	strcpy(order.template, "clean");
	assert_int_equal(keep_created(played(ask_create())).labels, 0);
	/* The copy for forks goes with its gateway. */
	link_gateway();
	turn();
	play_out();
}

static struct sandbox_record create_child(const char *parent, uint32_t labels)
{
	const struct peer was = caller;

	caller = (struct peer){ "app", "acme", .not_after_s = 0 };
	strcpy(caller.guest, parent);
	offer_one();

	const struct sandbox_record child = keep_created(played(ask_with(
		&(struct broker_msg){ BROKER_ASK_CREATE, .order = order, .labels = labels })));

	caller = was;
	return child;
}

static void family_shares_its_labels_both_ways(void **state)
{
	const struct sandbox_record stranger = create();

	(void)state;
	mount_new_volume(VOLUME_WRITABLE);
	compile_into(&own_policy, "children: {max: 3}");

	const struct sandbox_record parent = create(), first = create_child(parent.id, 0);
	struct egress *e = start_egress(first.id);
	const struct sandbox_record second = create_child(parent.id, LABEL_PRIVATE);

	assert_int_equal(heard(e)->order.labels, LABEL_PRIVATE);
	assert_int_equal(labels_on_disk(), LABEL_PRIVATE);
	upload(first.id, "/a", LABEL_UNTRUSTED);
	assert_true(labels_of(parent.id) == LABELS_ALL && labels_of(second.id) == LABELS_ALL);
	assert_int_equal(labels_on_disk(), LABELS_ALL);
	assert_int_equal(create_child(parent.id, 0).labels, LABELS_ALL);
	assert_int_equal(labels_of(stranger.id), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		labels_test(order_follows_the_policies),
		labels_test(connection_and_secret_are_on_record_or_refused),
		labels_test(one_approval_covers_the_connections_that_wait_and_no_later_one),
		labels_test(each_request_needs_an_approval_of_its_own),
		labels_test(questions_that_wait_are_limited),
		labels_test(host_that_brings_the_second_label_asks_and_labels_only_if_approved),
		labels_test(approver_must_have_been_told_of_both_labels),
		labels_test(policy_labels_volumes_secrets_and_uploads),
		labels_test(data_waits_until_the_volume_has_its_label),
		labels_test(labelled_writer_gets_no_slot_before_its_volume_has_the_label),
		labels_test(labelled_write_to_a_volume_reaches_its_writer),
		labels_test(upload_waits_for_a_save_and_for_an_egress_that_is_behind),
		labels_test(no_save_sheds_a_label),
		labels_test(family_shares_its_labels_both_ways),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
