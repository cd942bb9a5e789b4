#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/mman.h>

#include "lib/config/template_file.h"
#include "lib/file.h"
#include "lib/script.h"
#include "supervisor/build/program.h"
#include "tests/build/rig.h"
#include "tests/support/test.h"

#define IMAGE "'image':'r.test/a'"
#define RECIPE(from, steps) "{'from':{" from "},'steps':[" steps "]}"
#define RUN(command) "{'type':'RUN','command':'" command "'}"
#define COPY "{'type':'COPY','upload':'k','sources':['$A'],'destination':'d'}"
#define WORKDIR(path) "{'type':'WORKDIR','path':'" path "'}"
#define USER(name) "{'type':'USER','name':'" name "'}"
#define VALUES(type, pairs) "{'type':'" type "','values':[" pairs "]}"
#define assert_story(recipe, story) assert_string_equal(rig_build(recipe), story)
#define build_test(name) cmocka_unit_test_setup(name, start)

static int start(void **state)
{
	static const char yaml[] =
		"{format: 1, memory: 64M, cpus: 1, disk: 1G, user: u, env: {P: p},"
		"prepare: [[warm]], services: [{run: [serve]}], rehearse: [[a]]}";
	struct template_file file;
	struct error err;

	(void)state;
	rig_clear();
	assert_int_equal(template_file_parse(span_text(yaml), &file, &err), 0);
	rig.parent = (struct scripts){ file.setup, file.prepare, file.rehearse };
	return 0;
}

static void put_words(FILE *out, struct span words)
{
	const char *word;

	for (struct cursor c = cursor_of(words); cursor_string(&c, &word) == 0;)
		fprintf(out, " %s", word);
}

/* The scripts that the last build ended with. */
static const char *made(void)
{
	static char text[KIB];
	const struct sandbox_spec spec = { .setup = buf_span(&rig.made.setup),
					   buf_span(&rig.made.prepare),
					   buf_span(&rig.made.rehearse) };
	FILE *out = fmemopen(text, sizeof(text), "w");
	struct agent_msg m;
	struct error err;

	assert_string_equal(rig.end.problem, "");
	assert_int_equal(scripts_check(&spec, &err), 0);
	for (int i = 0; i < 3; i++) {
		struct cursor c =
			cursor_of((struct span[]){ spec.setup, spec.prepare, spec.rehearse }[i]);

		while (script_next(&c, &m) > 0) {
			if (m.type == AGENT_SETUP)
				fprintf(out, "%s in %s:", m.context.user, m.context.cwd);
			else if (m.type != AGENT_END)
				fprintf(out, m.type == AGENT_EXEC ? ";" : "; as(%s)",
					m.service.user);
			if (m.type != AGENT_END)
				put_words(out, m.type == AGENT_SETUP ? m.context.env :
					       m.type == AGENT_EXEC  ? m.exec.argv :
								       m.service.run);
		}
	}
	fclose(out);
	return text;
}

static const char *last_request(const char *member)
{
	static char text[KIB];
	const json_t *request = json_array_get(rig.requests, json_array_size(rig.requests) - 1);
	size_t len = json_dumpb(json_object_get(request, member), text, sizeof(text) - 1,
				JSON_COMPACT | JSON_ENCODE_ANY | JSON_SORT_KEYS);

	text[len] = '\0';
	for (char *quote; (quote = strchr(text, '"'));)
		*quote = '\'';
	return text;
}

static void only_what_has_changed_is_made_again(void **state)
{
	(void)state;
	assert_story(RECIPE(IMAGE, RUN("a") "," COPY), "sandbox pull unpack unpack run copy");
	assert_contains((char *)rig.log.data, "[1/2] RUN a\nhi\n[2/2] COPY $A d\n");
	assert_story(RECIPE(IMAGE, RUN("a") "," COPY), "");
	assert_string_equal(rig.end.layer, "layer4");
	assert_contains(made(), "root in /: A=1; /proc/self/exe try /bin/bash -l -c true;");
	assert_story(RECIPE(IMAGE ",'pull':true", RUN("a") "," COPY), "sandbox pull");
	rig.upload_id = "another";
	assert_story(RECIPE(IMAGE, RUN("a") "," COPY), "sandbox layer3 mount copy");
	assert_story(RECIPE(IMAGE, VALUES("ARG", "['B','']") "," RUN("a")),
		     "sandbox layer5 mount run");
}

static void forced_step_takes_the_later_ones_of_other_recipes_with_it(void **state)
{
	(void)state;
	rig_build(RECIPE("'template':'t'", RUN("a") "," RUN("b")));
	assert_story(RECIPE("'template':'t'", "{'type':'RUN','command':'a','force':true}"),
		     "sandbox parent mount run");
	assert_story(RECIPE("'template':'t'", RUN("a") "," RUN("b")), "sandbox layer2 mount run");
}

static void images_share_the_layers_that_they_start_with(void **state)
{
	(void)state;
	rig_build(RECIPE(IMAGE, ""));
	rig.summary = "{\"layers\":[\"a\",\"c\",\"b\"],\"env\":[],\"user\":\"\",\"cwd\":\"\"}";
	assert_story(RECIPE("'archive':'k'", ""), "sandbox load layer0 mount unpack unpack");
	assert_story(RECIPE("'archive':'k'", ""), "");
}

static void no_step_runs_where_a_password_has_been(void **state)
{
	(void)state;
	assert_story(RECIPE(IMAGE ",'username':'u','password':'secret'", RUN("a")),
		     "sandbox pull unpack unpack sandbox layer1 mount run");
	assert_null(strstr((char *)rig.log.data, "secret"));
	assert_string_equal(json_string_value(
				    json_object_get(json_array_get(rig.requests, 0), "password")),
			    "secret");
	/* No key depends on it. */
	assert_story(RECIPE(IMAGE ",'username':'u','password':'new'", ""), "");
	assert_story(RECIPE(IMAGE, ""), "sandbox pull");
}

static void settings_alone_need_no_sandbox(void **state)
{
	(void)state;
	assert_story(
		RECIPE("'template':'t'",
		       VALUES("ARG", "['P','hidden'],['U','7'],['N',null]") "," VALUES(
			       "ENV",
			       "['P','$P$P'],['Q','$P${N-n}']") "," USER("$U") "," WORKDIR("a//b/.././c/")),
		"");
	assert_string_equal(rig.end.layer, "parent");
	assert_string_equal(made(), "7 in /a/c: P=pp Q=pn; /proc/self/exe try warm; as(u) serve; "
				    "/proc/self/exe try a");
	assert_story(RECIPE("'template':'t'", WORKDIR("/a") "," WORKDIR("../../b") "," USER("x")),
		     "sandbox parent mount nothing");
	assert_string_equal(last_request("directories"), "[['/a','u'],['/b','u']]");
}

static void start_command_replaces_only_an_earlier_start_command(void **state)
{
	(void)state;
	rig_build("{'from':{'template':'t'},'start':'one'}");
	assert_string_equal(made(), "u in : P=p; warm; as(u) serve; as() /bin/sh -c one; a");
	scripts_done(&rig.parent);
	rig.parent = rig.made;
	rig.made = SCRIPTS_INIT;
	rig_build("{'from':{'template':'t'},'start':['two']}");
	assert_string_equal(made(), "u in : P=p; warm; as(u) serve; as() two; a");
	rig_build("{'from':{'template':'t'},'ready':'check'}");
	assert_contains(made(), "as(u) /bin/sh -c one; as() /proc/self/exe try; a");
}

static void e2b_build_has_its_defaults(void **state)
{
	(void)state;
	assert_story("{'from':{" IMAGE
		     "},'e2b':true,'steps':[" USER("root") "," USER("user") "," USER(
			     "new") "," VALUES("ENV", "['H','$HOME']") "," RUN("a") "]}",
		     "sandbox pull unpack unpack provision account run");
	assert_string_equal(last_request("argv"), "['/bin/bash','-l','-c','a']");
	assert_contains(made(), "new in : A=1 H=/home/new;");
}

static void root_takes_its_settings_from_their_file(void **state)
{
	(void)state;
	assert_story(RECIPE("'root':'k','settings':'{format: 1, memory: 64M, cpus: 1, disk: 1G, "
			    "user: v, rehearse: [[r]]}'",
			    ""),
		     "");
	assert_string_equal(made(), "v in :; r");
	assert_string_equal(rig.end.layer, "layer0");
	rig_build(RECIPE("'root':'k','settings':'format: 2'", ""));
	assert_contains(rig.end.problem, "template.yaml: ");
}

static void failure_names_its_step_and_nothing_of_it_is_stored(void **state)
{
	static const char *const cases[][2] = {
		{ "{\"output\":5}\nlast\n{\"problem\":\"bad\\u001b\"}\n",
		  "FROM scratch: bad?; its last output: last" },
		{ "{\"layer\":9}\nshort", "has ended" },
		{ "{\"layer\":0}\n", "no layer" },
		{ "{\"layer\":-1}\n", "nonsense" },
		{ "{\"layer\":9223372036854775807}\n", "larger than 64 GiB" },
		{ "{\"answer\":{}}\n", "nonsense" },
		{ "hello\n", "nonsense" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		rig.reply = span_text(cases[i][0]);
		rig_build(RECIPE("'scratch':true", ""));
		assert_contains(rig.end.problem, cases[i][1]);
		assert_int_equal(rig.layer_count, 0);
	}
	rig.reply.len = 0;
	rig.refuses_stores = true;
	rig_build(RECIPE("'template':'t'", USER("a") ",{'type':'RUN','command':'x\\ny','line':7}"));
	assert_contains(rig.end.problem, "line 7: RUN x...: no room");
	assert_true(rig.end.step == 2 && rig.end.step_count == 2);
	rig.free_bytes = STATE_LOW_BYTES;
	rig_build(RECIPE("'scratch':true", ""));
	assert_contains(rig.end.problem, "too full");
	rig_build(RECIPE("'template':'t'", USER("$UNSET")));
	assert_contains(rig.end.problem, "empty");
}

static void whatever_a_sandbox_says_the_build_ends_with_an_outcome(void **state)
{
	static const char *const pieces[] = {
		"{\"output\":3}\n",
		"{\"warning\":\"w\"}\n",
		"{\"layer\":2}\n",
		"{\"layer\":0}\n",
		"ab",
		"\n",
		"{\"answer\":{\"layers\":[1,\"a\"],\"env\":[2,\"=\",\"A=\"],\"user\":\"\",\"cwd\":\"..\"}}\n",
	};
	int finished = 0;

	(void)state;
	for (int round = 0; round < 150; round++) {
		char text[KIB], *end = text;

		for (int count = 1 + (int)random_below(5); count > 0; count--)
			end = stpcpy(end, pieces[random_below(ARRAY_LEN(pieces))]);
		rig_clear();
		rig.reply = span_text(text);
		rig_build(round % 2 ? RECIPE(IMAGE, "") : RECIPE("'scratch':true", ""));
		finished += rig.end.type == BUILD_FINISH;
		assert_int_equal(rig.end.type == BUILD_FINISH, !rig.end.problem[0]);
	}
	assert_in_range(finished, 1, 75);
}

static void user_and_variables_end_at_their_limits(void **state)
{
	static char value[256 * KIB];
	char user[32 + 2] = "", recipe[KIB];
	struct settings s;
	struct error err;

	(void)state;
	assert_int_equal(settings_init(&s), 0);
	for (int past = 0; past < 2; past++) {
		memset(user, 'u', 32 + past);
		assert_int_equal(settings_set_user(&s, user, &err), past ? -EINVAL : 0);
		memset(value, 'v', sizeof(value) - sizeof("A=") + past);
		assert_int_equal(settings_set(&s, s.args, span_text("A"), value, &err),
				 past ? -EMSGSIZE : 0);

		/* 8 KiB, and then 16 KiB besides the name. */
		char *end = stpcpy(recipe,
				   "{'from':{'template':'t'},'steps':[" VALUES("ENV", "['A','a']"));

		for (int i = 0; i < 13 + past; i++)
			end = stpcpy(end, "," VALUES("ENV", "['A','$A$A']"));
		stpcpy(end, "]}");
		rig_build(recipe);
		if (past)
			assert_contains(rig.end.problem, "take over 16 KiB");
		else
			assert_int_equal(rig.end.type, BUILD_FINISH);
	}
	settings_done(&s);
}

static void kept_variables_and_directory_may_fill_their_script(void **state)
{
	static char value[16 * KIB];
	const struct recipe recipe = { .start.text = "", .ready.text = "" };
	/* The frame's length and type, and the lengths of its three fields. */
	size_t most = sizeof(value) - 5 * sizeof(uint32_t) - strlen("root/d") - sizeof("A=");
	struct settings s;
	struct error err;

	(void)state;
	assert_int_equal(settings_init(&s) ?: settings_set_cwd(&s, "/d", &err), 0);
	for (int past = 0; past < 2; past++) {
		cleanup_scripts struct scripts scripts = SCRIPTS_INIT;

		memset(value, 'v', most + past);
		assert_int_equal(settings_set(&s, s.env, span_text("A"), value, &err), 0);
		assert_int_equal(scripts_make(&recipe, &s, &SCRIPTS_INIT, &scripts, &err),
				 past ? -EMSGSIZE : 0);
	}
	assert_contains(err.text, "variables and directory take over 16 KiB");
	settings_done(&s);
}

static void sandbox_gets_two_thirds_of_what_the_disk_can_spare(void **state)
{
	(void)state;
	rig.free_bytes = 256 * MIB + 48 * MIB - 1;
	rig_build(RECIPE("'scratch':true", ""));
	assert_contains(rig.end.problem, "too full");
	rig.free_bytes++;
	assert_story(RECIPE("'scratch':true", ""), "sandbox nothing");
	assert_int_equal(rig.room_bytes, 32 * MIB);
}

static void flood_of_output_leaves_room_for_the_failure(void **state)
{
	cleanup_close int fd = memfd_create("log", MFD_CLOEXEC);
	struct journal j = { .fd = fd };
	static uint8_t flood[MIB];

	(void)state;
	memset(flood, 'x', sizeof(flood));
	for (int i = 0; i < 5; i++)
		journal_output(&j, span_of(flood, sizeof(flood)));
	journal_output(&j, span_text("\n10%\r100%\r\n"));
	assert_string_equal(j.last, "100%");
	assert_in_range(lseek(fd, 0, SEEK_END), JOURNAL_OUTPUT_MAX, JOURNAL_OUTPUT_MAX + 4 * KIB);

	uint64_t before = j.bytes;

	journal_say(&j, BUILD_LEVEL_ERROR, "why");
	assert_true(j.bytes > before);
}

static void every_file_of_the_builder_is_carried(void **state)
{
	cleanup_buf struct buf frames = BUF_INIT(MIB);
	glob_t found;

	(void)state;
	assert_int_equal(program_put(&frames, GIB), 0);
	assert_int_equal(glob("guest/builder/*.py", 0, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		cleanup_buf struct buf text = BUF_INIT(AGENT_DATA_MAX);

		assert_int_equal(file_read(AT_FDCWD, found.gl_pathv[i], &text), 0);
		assert_non_null(memmem(frames.data, frames.len, text.data, text.len));
	}
	globfree(&found);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		build_test(only_what_has_changed_is_made_again),
		build_test(forced_step_takes_the_later_ones_of_other_recipes_with_it),
		build_test(images_share_the_layers_that_they_start_with),
		build_test(no_step_runs_where_a_password_has_been),
		build_test(settings_alone_need_no_sandbox),
		build_test(start_command_replaces_only_an_earlier_start_command),
		build_test(e2b_build_has_its_defaults),
		build_test(root_takes_its_settings_from_their_file),
		build_test(failure_names_its_step_and_nothing_of_it_is_stored),
		build_test(whatever_a_sandbox_says_the_build_ends_with_an_outcome),
		build_test(user_and_variables_end_at_their_limits),
		cmocka_unit_test(kept_variables_and_directory_may_fill_their_script),
		build_test(sandbox_gets_two_thirds_of_what_the_disk_can_spare),
		cmocka_unit_test(flood_of_output_leaves_room_for_the_failure),
		cmocka_unit_test(every_file_of_the_builder_is_carried),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
