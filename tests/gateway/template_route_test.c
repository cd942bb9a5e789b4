/* Templates, builds and uploads, with the test as the broker and the depot. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "lib/build/log.h"
#include "lib/linux/sealed.h"
#include "tests/gateway/stored_play.h"

#define TAGS(text) { (const uint8_t *)(text), sizeof(text) }
#define ANONYMOUS "Kiln-Caller: anonymous\r\n"

static const struct template_version versions[] = {
	{ "a", "a2", "p1", OWNER_TENANT, TAGS("new"), { 2, GIB, GIB, 0 }, .created_ms = 2000 },
	{ "a",
	  "a1",
	  "p2",
	  OWNER_TENANT,
	  TAGS("default\0old"),
	  { 1, GIB, GIB, 3 },
	  .created_ms = 1000 },
	{ "base", "", "p3", OWNER_NODE, .size = { 1, GIB, GIB, 0 } },
	{ "c", "c1", "p4", OWNER_TENANT, .size = { 1, GIB, GIB, 0 }, .created_ms = 3000 },
};

static const struct broker_msg *expect(enum template_action action, struct channel_fds *fds)
{
	const struct broker_msg *m = broker_expect_with(BROKER_ASK_TEMPLATE, fds);

	assert_int_equal(m->library.action, action);
	return m;
}

static void give_versions(uint64_t id, size_t first, size_t count, bool more)
{
	cleanup_buf struct buf page = TEST_BUF;

	for (size_t i = first; i < first + count; i++)
		assert_int_equal(wire_encode(template_version_fields, &versions[i], &page), 0);
	broker_send(
		&(struct broker_msg){ BROKER_TEMPLATES, id, .page = { buf_span(&page), more } });
}

static void give_page(const char *after, size_t first, size_t count, bool more)
{
	const struct broker_msg *m = expect(TEMPLATE_LIST, NULL);

	assert_string_equal(m->library.after, after);
	give_versions(m->id, first, count, more);
}

static void give_build(uint64_t id, enum build_state state, uint32_t step, int log)
{
	struct broker_msg m = { BROKER_BUILD, id,
				.build = { "b1", "a", TAGS("default"), .state = state, .step = step,
					   .step_count = 2 } };

	if (state == BUILD_FAILED)
		snprintf(m.build.problem, sizeof(m.build.problem), "no");
	broker_send_with(&m, &(struct channel_fds){ { log }, log >= 0 });
}

static void expect_status(struct client *c, int status)
{
	do
		client_receive(c);
	while (!c->complete);
	assert_int_equal(c->status, status);
}

static void list_has_a_next_only_if_more_follows(void **state)
{
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_ask(&c, "GET /v1/templates?limit=3", "");
	give_page("", 0, 1, true);
	give_page("p1", 1, 3, false);

	json_t *items = json_object_get(client_expect(&c, 200, "{'next':'p3'}"), "templates");

	assert_int_equal(json_array_size(items), 3);
	assert_members(
		json_array_get(items, 1),
		"{'name':'a','version':'a1','owner':'tenant','tags':['default','old'],'warm':3}");
	assert_members(json_array_get(items, 2),
		       "{'owner':'node','version':null,'created_at':null}");
	client_ask(&c, "GET /v1/templates?limit=1&after=p3", "");
	give_page("p3", 3, 1, false);
	client_expect(&c, 200, "{'next':null}");
}

static void e2b_sees_the_versions_of_a_name_as_one_template(void **state)
{
	cleanup_client struct client c = { 0 };
	json_t *items;

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_ask(&c, "GET /v2/templates?limit=1", "");
	give_page("", 0, 1, true);
	give_page("p1", 1, 3, false);
	items = client_expect(&c, 200, "{}");
	assert_int_equal(json_array_size(items), 1);
	assert_members(json_array_get(items, 0),
		       "{'templateID':'a','buildID':'a1','buildCount':2,'cpuCount':1,"
		       "'updatedAt':'1970-01-01T00:00:02.000Z'}");
	assert_contains((char *)c.head.data, "X-Next-Token|p3|");
	client_ask(&c, "GET /v2/templates?limit=1&nextToken=p3", "");
	give_page("p3", 3, 1, false);
	assert_members(json_array_get(client_expect(&c, 200, "{}"), 0), "{'names':['c']}");
	assert_null(strstr((char *)c.head.data, "X-Next-Token"));

	client_ask(&c, "GET /templates/a/tags", "");
	give_page("", 0, 2, false);
	items = client_expect(&c, 200, "{}");
	assert_int_equal(json_array_size(items), 3);
	assert_members(json_array_get(items, 2), "{'tag':'old','buildID':'a1'}");
	client_ask(&c, "GET /templates/a/builds?tags=x,old&statuses=ready", "");
	give_page("", 0, 2, false);
	items = client_expect(&c, 200, "{}");
	assert_int_equal(json_array_size(items), 1);
	assert_members(json_array_get(items, 0), "{'buildID':'a1'}");

	client_ask(&c, "GET /v2/templates/z", "");
	give_page("", 0, 0, false);
	client_expect(&c, 404, "{'code':404}");
	client_ask(&c, "GET /templates/aliases/z", "");
	give_page("", 0, 0, false);
	client_expect(&c, 404, "{'code':404}");
}

static void v1_build_is_made_and_then_given_its_sealed_recipe(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_fds struct channel_fds fds = { .count = 0 };
	cleanup_buf struct buf recipe = TEST_BUF;

	(void)state;
	rig_start();
	client_open(&c, NULL);
	rig_ping(&c);

	size_t descriptors = rig_descriptors();

	client_ask(&c, "POST /v1/builds", "{'name':'a','from':{}}");
	client_expect(&c, 400, "{'code':'invalid_request'}");
	client_ask(&c, "POST /v1/builds", "{'name':'a','from':{'scratch':true}}");
	broker_refuse(expect(TEMPLATE_BUILD_NEW, NULL)->id, REFUSED_CONFLICT);
	client_expect(&c, 409, "{'code':'conflict'}");
	client_ask(&c, "POST /v1/builds", "{'name':'a','from':{'scratch':true}}");
	give_build(expect(TEMPLATE_BUILD_NEW, NULL)->id, BUILD_WAITING, 0, -1);

	const struct broker_msg *m = expect(TEMPLATE_BUILD_START, &fds);

	assert_string_equal(m->library.build, "b1");
	assert_int_equal(strlen(m->library.digest), DIGEST_SIZE - 1);
	assert_int_equal(fds.count, 1);
	assert_true(fcntl(fds.fd[0], F_GET_SEALS) & F_SEAL_WRITE);
	assert_int_equal(sealed_read(fds.fd[0], &recipe), 0);
	assert_true(span_equal(buf_span(&recipe), span_text(quoted("{'from':{'scratch':true}}"))));
	give_build(m->id, BUILD_RUNNING, 0, -1);
	client_expect(&c, 202, "{'id':'b1','state':'running','step':null,'problem':null}");
	rig_ping(&c);
	assert_int_equal(rig_descriptors(), descriptors);
}

static void log_comes_in_pages_from_its_offset(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_close int log = memfd_create("log", 0);
	char line[16];

	(void)state;
	for (int i = 0; i < 1002; i++)
		assert_true(build_log_put(log, BUILD_LEVEL_INFO, 1,
					  span_of(line, sprintf(line, "%d", i))) > 0);
	rig_start();
	client_open(&c, NULL);
	client_ask(&c, "GET /v1/builds/b1?after=1", "");
	give_build(expect(TEMPLATE_BUILD_SHOW, NULL)->id, BUILD_FAILED, 1, log);

	json_t *value = client_expect(&c, 200, "{'state':'failed','step':1,'next':1001}");

	assert_members(json_array_get(json_object_get(value, "log"), 0),
		       "{'text':'1','level':'info','step':1}");
	client_ask(&c, "GET /templates/a/builds/b1/status?logsOffset=1001", "");

	const struct broker_msg *m = expect(TEMPLATE_BUILD_SHOW, NULL);

	assert_string_equal(m->library.build, "b1");
	give_build(m->id, BUILD_RUNNING, 0, log);
	value = json_object_get(client_expect(&c, 200, "{'status':'building'}"), "logEntries");
	assert_int_equal(json_array_size(value), 1);
	assert_members(json_array_get(value, 0), "{'message':'1001'}");
	client_ask(&c, "GET /v1/builds/b1?after=2000", "");
	give_build(expect(TEMPLATE_BUILD_SHOW, NULL)->id, BUILD_READY, 0, log);
	client_expect(&c, 200, "{'log':[],'next':2000}");
}

static void page_of_long_lines_ends_with_the_one_that_fills_it(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_close int log = memfd_create("log", 0);
	char line[KIB];

	(void)state;
	memset(line, 'a', sizeof(line));
	for (int i = 0; i <= 256; i++)
		assert_true(build_log_put(log, BUILD_LEVEL_INFO, 1, span_of(line, KIB)) > 0);
	rig_start();
	client_open(&c, NULL);
	client_ask(&c, "GET /v1/builds/b1", "");
	give_build(expect(TEMPLATE_BUILD_SHOW, NULL)->id, BUILD_FAILED, 1, log);
	client_expect(&c, 200, "{'next':256}");
}

static void failed_step_is_named_as_the_sdks_count(void **state)
{
	static const char *const names[] = { "base", "1", "2", "finalize" };
	cleanup_client struct client c = { 0 };
	char members[128];

	(void)state;
	rig_start();
	client_open(&c, NULL);
	for (uint32_t step = 0; step < ARRAY_LEN(names); step++) {
		client_ask(&c, "GET /templates/a/builds/b1/status", "");
		give_build(expect(TEMPLATE_BUILD_SHOW, NULL)->id, BUILD_FAILED, step, -1);
		sprintf(members,
			"{'status':'error','logEntries':[],'reason':{'message':'no','step':'%s'}}",
			names[step]);
		client_expect(&c, 200, members);
	}
}

static void upload_url_is_the_clients_own_and_takes_a_stranger(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox depot = { 0 };
	const struct broker_msg *m;

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_send(&c, "GET /templates/a/files/h HTTP/1.1\r\nHost: a.test/b\r\n\r\n");
	client_expect(&c, 400, "{'code':400}");
	client_send(&c, "GET /templates/a/files/h HTTP/1.1\r\n" ANONYMOUS "Host: a.test\r\n\r\n");
	client_expect(&c, 401, "{'code':401}");
	client_send(&c, "GET /templates/a/files/h HTTP/1.1\r\nHost: a.test:81\r\n"
			"X-Forwarded-Proto: http\r\n\r\n");
	m = expect(TEMPLATE_UPLOAD_FIND, NULL);
	broker_send(&(struct broker_msg){ BROKER_UPLOAD, m->id, .upload.token = "t" });
	client_expect(&c, 201,
		      "{'present':false,'url':'http://a.test:81/template-uploads/h?token=t'}");

	client_send(&c, "PUT /template-uploads/h?token=t HTTP/1.1\r\n" ANONYMOUS
			"Content-Length: 3\r\n\r\nabc");
	m = expect(TEMPLATE_UPLOAD, NULL);
	assert_true(m->library.caller == CALLER_ANONYMOUS && m->library.bytes == 3);
	assert_true(strcmp(m->library.upload, "e2b-h") == 0 && strcmp(m->library.token, "t") == 0);
	broker_open_transfer(BROKER_UPLOAD, m->id, &depot);
	assert_string_equal(server_read(&depot), "abc");
	assert_int_equal(channel_send(depot.lease, broker_msg_fields,
				      &(struct broker_msg){ .type = BROKER_UPLOAD }, NULL),
			 0);
	expect_status(&c, 204);
}

static void upload_needs_a_length_within_the_limit(void **state)
{
	static const struct {
		const char *header;
		int status;
	} cases[] = {
		{ "Transfer-Encoding: chunked", 400 },
		{ "Content-Length: 1\r\nContent-Encoding: gzip", 400 },
		{ "Content-Length: 68719476737", 413 },
		{ "Content-Length: 68719476736", 507 },
	};
	char head[128];

	(void)state;
	rig_start();
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		cleanup_client struct client c = { 0 };

		client_open(&c, NULL);
		sprintf(head, "PUT /v1/uploads/h HTTP/1.1\r\n%s\r\n\r\n", cases[i].header);
		client_send(&c, head);
		if (cases[i].status == 507)
			broker_refuse(expect(TEMPLATE_UPLOAD, NULL)->id, REFUSED_DISK_FULL);
		expect_status(&c, cases[i].status);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(list_has_a_next_only_if_more_follows),
		rig_test(e2b_sees_the_versions_of_a_name_as_one_template),
		rig_test(v1_build_is_made_and_then_given_its_sealed_recipe),
		rig_test(log_comes_in_pages_from_its_offset),
		rig_test(page_of_long_lines_ends_with_the_one_that_fills_it),
		rig_test(failed_step_is_named_as_the_sdks_count),
		rig_test(upload_url_is_the_clients_own_and_takes_a_stranger),
		rig_test(upload_needs_a_length_within_the_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
