/* Reading requests about templates and builds, in both APIs. */
#include <stdio.h>

#include "tests/gateway/script.h"
#include "tests/gateway/template_check.h"

#define V1_BUILD                                                                                 \
	"{'name':'a:v1','tags':['b','v1'],'cpus':2,'warm':0,'shared':true,'start':['x'],'from':" \
	"{'image':'r.test/a','username':'me','password':'hunter'},"                              \
	"'steps':[{'type':'RUN','command':'make','line':7}]}"
#define E2B_BUILD                                                                                 \
	"{'fromImage':'r.test/a','force':true,'startCmd':'s','readyCmd':'r','fromImageRegistry':" \
	"{'type':'registry','username':'me','password':'hunter'},'steps':["                       \
	"{'type':'RUN','args':['make','root'],'force':true},"                                     \
	"{'type':'COPY','args':['a','/b','me','0644'],'filesHash':'h','gzip':true},"              \
	"{'type':'ENV','args':['A','$B\\\\c','D','']},{'type':'USER','args':['me']},"             \
	"{'type':'WORKDIR','args':['/w']}]}"

static struct template_form target;
static const struct template_request *const q = &target.request;
static struct build_form form;
static struct problem problem;

static int ask(enum template_api api, const char *path, const char *query, const char *body)
{
	return check_template_request(&target, api, span_text(path), span_text(query),
				      span_text(quoted(body)), &problem);
}

static int build(enum dialect dialect, const char *body)
{
	build_form_done(&form);
	return check_build_request(&form, &target, dialect, span_text(quoted(body)), &problem);
}

static void assert_recipe(const char *members)
{
	cleanup_json json_t *recipe = json_loadb((char *)form.recipe.data, form.recipe.len, 0,
						 NULL);

	assert_members(recipe, members);
}

static void assert_tags(const char *tags, size_t len)
{
	assert_true(span_equal(q->tags, span_of(tags, len)));
}

static void only_e2b_has_teams(void **state)
{
	(void)state;
	assert_int_equal(ask(TEMPLATE_E2B_EXISTS, "/templates/aliases/us%2Fa%3Av1", "", "{}"), 0);
	assert_string_equal(q->name, "a:v1");
	assert_int_equal(q->action, TEMPLATE_SHOW);
	assert_int_equal(ask(TEMPLATE_E2B_EXISTS, "/templates/aliases/a", "", "{}"), 0);
	assert_int_equal(q->action, TEMPLATE_LIST);
	assert_int_equal(ask(TEMPLATE_E2B_REMOVE, "/templates/us%2Fa", "", "{}"), 0);
	assert_true(strcmp(q->name, "a") == 0 && q->or_checkpoint);
	assert_int_equal(ask(TEMPLATE_V1_REMOVE, "/v1/templates/us%2Fa", "shared=true", "{}"), 0);
	assert_true(strcmp(q->name, "us/a") == 0 && q->shared && !q->or_checkpoint);
	assert_int_equal(ask(TEMPLATE_V1_UNTAG, "/v1/templates/a/tags/v%31", "", "{}"), 0);
	assert_tags("v1", 3);
}

static void sizes_are_unstated_unless_they_are_given(void **state)
{
	(void)state;
	assert_int_equal(ask(TEMPLATE_V1_RESIZE, "/v1/templates/a", "", "{'cpus':4}"), 0);
	assert_true(q->size.cpus == 4 && q->size.warm == WARM_UNSTATED && !q->size.memory_bytes);
	assert_int_equal(ask(TEMPLATE_E2B_NEW, "", "",
			     "{'name':'us/a:v1','tags':['b'],'memoryMB':512,'maxMemoryMB':512}"),
			 0);
	assert_true(q->size.memory_bytes == 512 * MIB && !q->size.cpus && !q->size.disk_bytes);
	assert_string_equal(q->name, "a");
	assert_tags("v1\0b", 5);
	assert_int_equal(ask(TEMPLATE_E2B_NEW, "", "", "{'alias':'a','minFreeDiskMb':1}"), 0);
	assert_int_equal(q->size.disk_bytes, TEMPLATE_DISK_DEFAULT);
	assert_int_equal(ask(TEMPLATE_E2B_NEW, "", "", "{'name':'a','minFreeDiskMb':32768}"), 0);
	assert_int_equal(q->size.disk_bytes, 36 * GIB);
}

static void mistakes_about_templates_are_named(void **state)
{
	static const struct {
		enum template_api api;
		const char *query, *body, *message;
	} cases[] = {
		{ TEMPLATE_V1_SHOW, "shared=true", "{}", "unknown parameter" },
		{ TEMPLATE_V1_RESIZE, "", "{'cpus':0}", "from 1 to 64" },
		{ TEMPLATE_V1_RESIZE, "", "{'memory_bytes':512}", "memory_bytes must be" },
		{ TEMPLATE_V1_RESIZE, "", "{'warm':4097}", "from 0 to 4096" },
		{ TEMPLATE_V1_RESIZE, "", "{'tags':['a']}", "unknown field" },
		{ TEMPLATE_V1_TAG, "", "{'tags':[]}", "one tag or more" },
		{ TEMPLATE_V1_TAG, "", "{'tags':'a'}", "must be a list" },
		{ TEMPLATE_V1_TAG, "", "{'tags':['a\\u0000']}", "a tag must be" },
		{ TEMPLATE_E2B_TAG, "", "{'tags':['a']}", "target is required" },
		{ TEMPLATE_E2B_REMOVE, "shared=true", "{}", "unknown parameter" },
		{ TEMPLATE_E2B_NEW, "", "{}", "name is required" },
		{ TEMPLATE_E2B_NEW, "", "{'name':'a','shared':true}", "unknown field" },
		{ TEMPLATE_E2B_NEW, "", "{'name':'a:'}", "NAME or NAME:TAG" },
		{ TEMPLATE_E2B_NEW, "", "{'name':':a'}", "NAME or NAME:TAG" },
		{ TEMPLATE_E2B_NEW, "", "{'name':'us/'}", "not empty" },
		{ TEMPLATE_E2B_NEW, "", "{'name':'a','cpuCount':1,'maxCpuCount':2}",
		  "not supported" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(ask(cases[i].api, "/v1/templates/a", cases[i].query,
				     cases[i].body),
				 -EINVAL);
		assert_contains(problem.message, cases[i].message);
	}
}

static void tags_and_references_are_taken_up_to_their_limits(void **state)
{
	char body[4000], path[200];

	(void)state;
	for (int past = 0; past < 2; past++) {
		int expected = past ? -EINVAL : 0, len = sprintf(body, "{'tags':[");

		for (int i = 0; i < TAGS_MAX + past; i++)
			len += sprintf(body + len, "'%0*d',", TAG_SIZE - 1, i);
		sprintf(body + len - 1, "]}");
		assert_int_equal(ask(TEMPLATE_V1_TAG, "/v1/templates/a", "", body), expected);
		sprintf(body, "{'tags':['%0*d']}", TAG_SIZE - 1 + past, 0);
		assert_int_equal(ask(TEMPLATE_V1_TAG, "/v1/templates/a", "", body), expected);
		sprintf(path, "/v1/templates/%0*d", TEMPLATE_REF_SIZE - 1 + past, 0);
		assert_int_equal(ask(TEMPLATE_V1_SHOW, path, "", "{}"), expected);
	}
}

static void v1_build_is_a_target_and_a_recipe(void **state)
{
	(void)state;
	assert_int_equal(build(DIALECT_V1, V1_BUILD), 0);
	assert_string_equal(q->name, "a");
	assert_tags("v1\0b", 5);
	assert_true(q->shared && q->size.cpus == 2 && q->size.warm == 0);
	assert_recipe("{'from':{'image':'r.test/a','username':'me','password':'hunter'},"
		      "'start':['x'],'steps':[{'type':'RUN','command':'make','line':7}]}");
}

static void e2b_build_becomes_a_recipe(void **state)
{
	(void)state;
	assert_int_equal(build(DIALECT_E2B, E2B_BUILD), 0);
	assert_recipe(
		"{'e2b':true,'force':true,'start':'s','ready':'r','from':{'image':'r.test/a',"
		"'username':'me','password':'hunter','pull':true},'steps':["
		"{'type':'RUN','command':'make','user':'root','force':true},"
		"{'type':'COPY','upload':'e2b-h','sources':['a'],'destination':'/b','owner':'me',"
		"'mode':'0644'},{'type':'ENV','values':[['A','$B\\\\\\\\c'],['D','']]},"
		"{'type':'USER','name':'me'},{'type':'WORKDIR','path':'/w'}]}");
	assert_int_equal(build(DIALECT_E2B, "{'fromImage':'e2bdev/base'}"), 0);
	assert_recipe("{'from':{'template':'base'}}");
	assert_int_equal(build(DIALECT_E2B, "{'fromImage':'e2bdev/base:v1'}"), 0);
	assert_recipe("{'from':{'image':'e2bdev/base:v1'}}");
	assert_int_equal(build(DIALECT_E2B, "{'fromTemplate':'us/a:v1'}"), 0);
	assert_recipe("{'from':{'template':'a:v1'}}");
}

static void e2b_wait_for_a_port_needs_no_ss(void **state)
{
	(void)state;
	assert_int_equal(
		build(DIALECT_E2B,
		      "{'fromImage':'a','readyCmd':'[ -n \\'$(ss -Htuln sport = :8000)\\' ]'}"),
		0);
	assert_non_null(memmem(form.recipe.data, form.recipe.len, ":1F40 ", 6));
	assert_int_equal(
		build(DIALECT_E2B,
		      "{'fromImage':'a','readyCmd':'[ -n \\'$(ss -Htuln sport = :1)\\' ] && b'}"),
		0);
	assert_recipe("{'ready':'[ -n \\'$(ss -Htuln sport = :1)\\' ] && b'}");
}

static void e2b_source_is_cut_before_its_first_wildcard(void **state)
{
	static const char *const cases[][2] = {
		{ "a/b.txt", "a/b.txt" },
		{ "a/b/*.txt", "a/b" },
		{ "a/**/c/*", "a" },
		{ "package*.json", "." },
		{ "./{a,b}/c", "." },
		{ "routes/$id.tsx", "routes/\\\\$id.tsx" },
		{ "app/\\\\[id\\\\]/x", "app/[[]id]/x" },
		{ "é/\\\\é", "é/é" },
	};
	char text[256];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		sprintf(text,
			"{'fromImage':'a','steps':[{'type':'COPY','filesHash':'h','args':['%s','d']}]}",
			cases[i][0]);
		assert_int_equal(build(DIALECT_E2B, text), 0);
		sprintf(text,
			"{'steps':[{'type':'COPY','upload':'e2b-h','sources':['%s'],'destination':'d',"
			"'owner':'','mode':''}]}",
			cases[i][1]);
		assert_recipe(text);
	}
}

static void mistakes_in_builds_are_named_and_the_password_is_not(void **state)
{
	static const struct {
		enum dialect dialect;
		const char *body, *message;
	} cases[] = {
		{ DIALECT_V1, "", "name is required" },
		{ DIALECT_V1, "{'name':'a'}", "from" },
		{ DIALECT_V1, "{'name':'a','form':{}}", "unknown field" },
		{ DIALECT_V1, "{'name':'a','from':{'image':'a','password':'hunter'}}", "username" },
		{ DIALECT_V1, "{'name':'a','from':{'password':hunter}}", "not valid JSON" },
		{ DIALECT_V1, "{'name':'a','from':{'scratch':true},'steps':[{'line':1.5}]}",
		  "line" },
		{ DIALECT_E2B, "{}", "either fromImage or fromTemplate" },
		{ DIALECT_E2B, "{'fromImage':'a','fromTemplate':'b'}", "either" },
		{ DIALECT_E2B, "{'fromImageRegistry':{'type':'aws','awsSecretAccessKey':'hunter'}}",
		  "aws is not supported" },
		{ DIALECT_E2B, "{'fromImageRegistry':{'type':'gcp','serviceAccountJson':'hunter'}}",
		  "gcp is not supported" },
		{ DIALECT_E2B, "{'fromImageRegistry':'hunter'}", "of the type registry" },
		{ DIALECT_E2B, "{'fromImage':'a','steps':{}}", "steps must be a list" },
		{ DIALECT_E2B, "{'fromImage':'a','steps':[1]}", "steps[0] must be an object" },
		{ DIALECT_E2B, "{'fromImage':'a','steps':[{'type':'ADD'}]}", "is not supported" },
		{ DIALECT_E2B, "{'fromImage':'a','steps':[{'type':'RUN'}]}", "a command" },
		{ DIALECT_E2B, "{'fromImage':'a','steps':[{'type':'ENV','args':['a','b','c']}]}",
		  "names and values" },
		{ DIALECT_E2B, "{'fromImage':'a','steps':[{'type':'ENV','args':['a',1]}]}",
		  "must be strings" },
		{ DIALECT_E2B, "{'fromImage':'a','steps':[{'type':'COPY','args':['a','b']}]}",
		  "steps[0].filesHash" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(build(cases[i].dialect, cases[i].body), -EINVAL);
		assert_contains(problem.message, cases[i].message);
		assert_null(strstr(problem.message, "hunter"));
	}
}

static void digest_is_of_the_recipe_without_its_password(void **state)
{
	char first[DIGEST_SIZE];

	(void)state;
	assert_int_equal(build(DIALECT_V1,
			       "{'name':'a','from':{'image':'a','username':'u','password':'1'}}"),
			 0);
	memcpy(first, form.digest, sizeof(first));
	assert_int_equal(build(DIALECT_V1,
			       "{'from':{'password':'2','username':'u','image':'a'},'name':'b'}"),
			 0);
	assert_string_equal(form.digest, first);
	assert_int_equal(build(DIALECT_V1,
			       "{'name':'a','from':{'image':'b','username':'u','password':'1'}}"),
			 0);
	assert_string_not_equal(form.digest, first);
}

static void damaged_requests_are_refused_or_sound(void **state)
{
	static const char *const seeds[] = { V1_BUILD, E2B_BUILD,
					     "{'name':'us/a:v1','tags':['b','c'],'cpuCount':2}" };
	int taken[ARRAY_LEN(seeds)] = { 0 }, rounds = 1000;

	(void)state;
	for (int round = 0; round < rounds; round++) {
		for (size_t i = 0; i < ARRAY_LEN(seeds); i++) {
			cleanup_buf struct buf body = TEST_BUF;

			put_text(&body, quoted(seeds[i]));
			damage(&body);
			build_form_done(&form);
			if (i <= DIALECT_E2B)
				taken[i] += !check_build_request(&form, &target, i, buf_span(&body),
								 &problem);
			else
				taken[i] += !check_template_request(&target, TEMPLATE_E2B_NEW,
								    span_text(""), span_text(""),
								    buf_span(&body), &problem);
		}
	}
	for (size_t i = 0; i < ARRAY_LEN(seeds); i++)
		assert_in_range(taken[i], rounds / 10, rounds - rounds / 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_e2b_has_teams),
		cmocka_unit_test(sizes_are_unstated_unless_they_are_given),
		cmocka_unit_test(mistakes_about_templates_are_named),
		cmocka_unit_test(tags_and_references_are_taken_up_to_their_limits),
		cmocka_unit_test(v1_build_is_a_target_and_a_recipe),
		cmocka_unit_test(e2b_build_becomes_a_recipe),
		cmocka_unit_test(e2b_wait_for_a_port_needs_no_ss),
		cmocka_unit_test(e2b_source_is_cut_before_its_first_wildcard),
		cmocka_unit_test(mistakes_in_builds_are_named_and_the_password_is_not),
		cmocka_unit_test(digest_is_of_the_recipe_without_its_password),
		cmocka_unit_test(damaged_requests_are_refused_or_sound),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
