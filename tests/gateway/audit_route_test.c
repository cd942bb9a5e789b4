/* Reading the audit log, telling of outcomes, and the log of a sandbox that has ended. */
#include <stdio.h>

#include "lib/audit/msg.h"
#include "lib/linux/sealed.h"
#include "supervisor/gateway/run/transcript.h"
#include "tests/gateway/audit_laws.h"
#include "tests/gateway/rig.h"

static struct buf text = { .max = GIB };
static struct audit_answer lent;

static void get(struct client *c, const char *target)
{
	client_send(c, "GET ");
	client_send(c, target);
	client_send(c, " HTTP/1.1\r\n\r\n");
}

static void begin(struct client *c, uint64_t seq, const char *tenant)
{
	text.len = 0;
	lent = (struct audit_answer){ .last_seq = seq };
	strcpy(lent.tenant, tenant);
	rig_start();
	client_open(c, NULL);
}

static void add_record(const char *members)
{
	char line[512];

	snprintf(line, sizeof(line), AUDIT_LINE_START "%d,%s", (int)++lent.last_seq,
		 quoted(members));
	audit_hash(lent.last_hash, span_text(line), lent.last_hash);
	put_text(&text, line);
	put_text(&text, ",\"hash\":\"");
	put_text(&text, lent.last_hash);
	put_text(&text, "\"}\n");
}

/* The text as a file, or none if it is empty. */
static struct audit_question lend(bool is_newest)
{
	const struct broker_msg *ask = broker_expect(BROKER_ASK_AUDIT);
	cleanup_fds struct channel_fds fds = { { text.len ? sealed_new(buf_span(&text)) : -1 },
					       text.len > 0 };
	cleanup_buf struct buf body = TEST_BUF;
	struct audit_question q;

	assert_int_equal(wire_decode(audit_question_fields, &q, ask->body), 0);
	lent.inode++;
	lent.bytes = text.len;
	lent.is_newest = is_newest;
	assert_int_equal(wire_encode(audit_answer_fields, &lent, &body), 0);
	broker_send_with(&(struct broker_msg){ BROKER_REPLY, ask->id, .body = buf_span(&body) },
			 &fds);
	return q;
}

static void expect_page(struct client *c, const char *members, const char *numbers)
{
	const json_t *records = json_object_get(client_expect(c, 200, members), "records");
	char seen[64] = "";

	for (size_t i = 0; i < json_array_size(records); i++)
		sprintf(seen + strlen(seen), "%d ",
			(int)json_integer_value(
				json_object_get(json_array_get(records, i), "seq")));
	assert_string_equal(seen, numbers);
}

static void only_the_tenant_that_the_broker_names_is_shown(void **state)
{
	cleanup_client struct client c = { 0 };

	(void)state;
	begin(&c, 0, "acme");
	add_record("'tenant':'acme','task':'a \\'b\\' \\u00E9'");
	add_record("'tenant':'other','command':'acme'");
	add_record("'tenant':'ops','role':'Operator','for_tenant':'acme'");
	add_record("'tenant':'other','role':'client','for_tenant':'acme'");
	add_record("'tenant':'acme','role':'operator','for_tenant':'other'");
	add_record("'tenant':'acme','broken':");
	add_record("'tenant':'acme','task':'a'");
	get(&c, "/v1/audit");
	lend(true);
	expect_page(&c, "{'next':7,'more':false,'dropped':0}", "1 3 7 ");
	get(&c, "/v1/audit?task=a+%22b%22+%C3%A9");
	lend(true);
	expect_page(&c, "{'next':7}", "1 ");
	get(&c, "/v1/audit?after=1&limit=1");
	assert_int_equal(lend(true).after_seq, 1);
	expect_page(&c, "{'next':3,'more':true}", "3 ");
	get(&c, "/v1/audit?task=");
	client_expect(&c, 400, "{'message':'the parameter task is empty'}");
}

static void key_on_an_operators_connection_cannot_file_a_record_under_another_tenant(void **state)
{
	cleanup_client struct client c = { 0 };

	(void)state;
	begin(&c, 0, "acme");
	add_record("'tenant':'ops','role':'operator','outcome':'refused','for_tenant':'acme'");
	add_record(
		"'tenant':'ops','role':'operator','outcome':'refused','key':'k','for_tenant':'acme'");
	add_record("'tenant':'ops','role':'operator','outcome':'refused','caller':'anonymous',"
		   "'for_tenant':'acme'");
	add_record(
		"'tenant':'acme','role':'operator','outcome':'refused','key':'k','for_tenant':'b'");
	get(&c, "/v1/audit");
	lend(true);
	expect_page(&c, "{'next':4}", "1 4 ");
}

static void page_spans_files_and_waits_for_a_record(void **state)
{
	cleanup_client struct client c = { 0 };

	(void)state;
	begin(&c, 10, "");
	for (int i = 0; i < 3000; i++)
		add_record("'action':'exec'");
	get(&c, "/v1/audit?after=4&action=kill&wait_ms=50000");
	lend(false);
	text.len = 0;
	add_record("'action':'exec'");
	assert_int_equal(lend(true).after_inode, 1);
	text.len = 0;
	assert_int_equal(lend(true).after_seq, 3011);
	add_record("'action':'kill'");
	lend(true);
	expect_page(&c, "{'next':3012,'more':false,'dropped':6}", "3012 ");
}

static void chain_is_verified_across_files_up_to_the_brokers_last_record(void **state)
{
	cleanup_client struct client c = { 0 };

	(void)state;
	begin(&c, 0, "acme");
	for (int lost = 0; lost < 2; lost++) {
		get(&c, "/v1/audit/verify");
		text.len = 0;
		add_record("'tenant':'other'");
		assert_true(lend(false).verifies);
		text.len = 0;
		add_record("'tenant':'other'");
		lent.last_seq += lost;
		lend(true);
		client_expect(&c, 200,
			      lost ? "{'intact':false,'fault_count':1}" :
				     "{'intact':true,'records':2,'first':1,'last':2,'faults':[]}");
	}
	get(&c, "/v1/audit/verify?expect=1");
	client_expect(&c, 400, "{}");
}

static void tenant_has_only_so_many_readings_at_once(void **state)
{
	static struct client clients[17];

	(void)state;
	begin(&clients[0], 0, "");
	for (size_t i = 0; i < ARRAY_LEN(clients); i++) {
		if (i > 0)
			client_open(&clients[i], NULL);
		get(&clients[i], "/v1/audit");
		text.len = 0;
		add_record("'x':1");
		lend(false);
		if (i < 16)
			broker_expect(BROKER_ASK_AUDIT);
	}
	client_expect(&clients[16], 429, "{}");
	for (size_t i = 0; i < ARRAY_LEN(clients); i++)
		client_close(&clients[i]);
}

static struct outcome expect_outcome(void)
{
	struct outcome o;

	assert_int_equal(wire_decode(outcome_fields, &o, broker_expect(BROKER_OUTCOME)->body), 0);
	return o;
}

static void runs_outcome_brings_its_output_which_is_then_its_log(void **state)
{
	static const struct {
		const char *target;
		bool is_kept, is_found;
	} cases[] = {
		{ "/v1/sandboxes/dev1/logs?after=1", false, false },
		{ "/v1/sandboxes/dev1/logs?after=1", true, true },
		{ "/v1/sandboxes/dev1/logs?after=1&wait_ms=1000", true, true },
		{ "/v1/sandboxes/dev1/logs?after=2&wait_ms=1000", true, false },
	};
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };
	struct broker_msg gone = { BROKER_REFUSAL, .refusal = { REFUSED_NO_SANDBOX, 0, "gone" } };

	(void)state;
	begin(&c, 0, "");
	client_post(&c, "", "{'argv':['x']}");
	broker_serve(&s);
	sandbox_finish(&s, "hello");
	client_expect(&c, 200, "{'stdout':'hello'}");

	struct outcome o = expect_outcome();
	cleanup_fds struct channel_fds fds = { { sealed_new(o.output) }, 1 };

	assert_true(o.is_run && o.ended && o.kind == OUTCOME_DONE && o.bytes == 5);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		bool is_kept = cases[i].is_kept, is_found = cases[i].is_found;

		get(&c, cases[i].target);
		gone.id = broker_expect(BROKER_ASK_USE)->id;
		broker_send(&gone);
		gone.id = broker_expect(BROKER_ASK_OUTPUT)->id;
		if (is_kept)
			broker_send_with(
				&(struct broker_msg){ .type = BROKER_REPLY, .id = gone.id }, &fds);
		else
			broker_send(&gone);

		json_t *reply = client_expect(&c, is_found ? 200 : 404,
					      is_found ? "{'next':2,'ended':true}" :
							 "{'message':'gone'}");

		if (is_found)
			assert_members(json_array_get(json_object_get(reply, "entries"), 0),
				       "{'text':'exited with code 0'}");
	}
}

static void refusal_by_the_guest_is_told_without_its_words(void **state)
{
	struct agent_msg failed = { AGENT_FAILED, .problem = { .text = "its words" } };
	cleanup_client struct client c = { 0 };

	(void)state;
	begin(&c, 0, "");
	for (int denied = 0; denied < 2; denied++) {
		cleanup_sandbox struct sandbox s = { 0 };

		get(&c, "/v1/sandboxes/dev1/files?path=/a");
		broker_allow(&s);
		failed.problem.cause = denied ? CAUSE_DENIED : CAUSE_NOT_FOUND;
		assert_int_equal(agent_put(&text, &failed), 0);
		sandbox_say(&s, &text);
		client_expect(&c, denied ? 403 : 404, "{}");

		struct outcome o = expect_outcome();

		assert_int_equal(o.kind, denied ? OUTCOME_REFUSED : OUTCOME_FAILED);
		assert_string_equal(o.detail, denied ? "/a" : "");
		assert_null(strstr(o.reason, "words"));
	}
}

static void transcript_keeps_the_last_whole_characters_and_reads_back(void **state)
{
	(void)state;
	for (int round = 0; round < 30; round++) {
		struct transcript t = { .last_seq = 0 };
		struct kept_log log;

		text.len = 0;
		put_random_text(&text, 1 + random_below(40000), false);
		transcript_add(&t, LOG_STDOUT, buf_span(&text));
		assert_true(t.frames.len <= OUTCOME_OUTPUT_MAX);
		assert_int_equal(kept_log_read(&log, buf_span(&t.frames)), 0);

		size_t left = text.len, count = log.count;

		for (size_t i = count; i-- > 0;) {
			left -= log.entries[i].text.len;
			assert_true(utf8_valid(log.entries[i].text));
			assert_memory_equal(log.entries[i].text.data, text.data + left,
					    log.entries[i].text.len);
		}
		assert_true(left == 0 || text.len - left > OUTCOME_OUTPUT_MAX - 2 * LOG_TEXT_MAX);
		kept_log_done(&log);

		/* As when an agent is followed a second time. */
		text.len = 0;
		for (int i = 0; i < 2; i++)
			assert_int_equal(buf_put(&text, t.frames.data, t.frames.len), 0);
		assert_int_equal(check_kept_log(buf_span(&text)), count);
		damage(&text);
		check_kept_log(buf_span(&text));
		transcript_done(&t);
	}
}

static void damaged_record_never_passes_for_another_tenants(void **state)
{
	(void)state;
	for (int round = 0; round < 2000; round++) {
		text.len = 0;
		put_text(&text,
			 quoted("{'tenant':'acme','for_tenant':'b','role':'client','x':'b'}"));
		if (round > 0)
			damage(&text);
		assert_true(check_filter(span_text("tenant=acme"), buf_span(&text)) || round > 0);
		check_filter(span_text("tenant=b"), buf_span(&text));
	}
}

static void page_ends_with_the_record_that_fills_it(void **state)
{
	cleanup_client struct client c = { 0 };
	char members[400];

	(void)state;
	begin(&c, 1000, "");
	snprintf(members, sizeof(members), "'x':'%0380d'", 0);
	add_record(members);

	size_t each = text.len, most = ALIGN_UP(768 * KIB - strlen("{\"records\":"), each) / each;

	for (size_t i = 1; i <= most; i++)
		add_record(members);
	get(&c, "/v1/audit?limit=10000");
	lend(true);
	assert_int_equal(json_array_size(json_object_get(client_expect(&c, 200, "{'more':true}"),
							 "records")),
			 most);
}

static void search_that_runs_out_of_time_says_how_far_it_came(void **state)
{
	(void)state;
	assert_int_equal(limits.search_ms, 10000);
	for (int late = 0; late < 2; late++) {
		cleanup_client struct client c = { 0 };

		if (late) {
			assert_int_equal(rig_stop(NULL), 0);
			limits.search_ms = 0;
		}
		begin(&c, 0, "");
		for (int i = 0; i < 1000; i++)
			add_record("'action':'exec'");
		get(&c, "/v1/audit?action=kill");
		lend(true);

		const json_t *page = client_expect(&c, 200,
						   late ? "{'more':true,'records':[]}" :
							  "{'more':false,'records':[]}");

		assert_in_range(json_integer_value(json_object_get(page, "next")), late ? 1 : 1000,
				late ? 999 : 1000);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(only_the_tenant_that_the_broker_names_is_shown),
		rig_test(key_on_an_operators_connection_cannot_file_a_record_under_another_tenant),
		rig_test(page_spans_files_and_waits_for_a_record),
		rig_test(chain_is_verified_across_files_up_to_the_brokers_last_record),
		rig_test(tenant_has_only_so_many_readings_at_once),
		rig_test(runs_outcome_brings_its_output_which_is_then_its_log),
		rig_test(refusal_by_the_guest_is_told_without_its_words),
		cmocka_unit_test(transcript_keeps_the_last_whole_characters_and_reads_back),
		cmocka_unit_test(damaged_record_never_passes_for_another_tenants),
		rig_test(page_ends_with_the_record_that_fills_it),
		rig_test(search_that_runs_out_of_time_says_how_far_it_came),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
