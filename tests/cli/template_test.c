/* `kiln template`, against a node that the test plays. */
#include "tests/support/test.h"

#include <fcntl.h>
#include <signal.h>

#include "cli/template/context.h"
#include "cli/template/registry.h"
#include "lib/file.h"
#include "tests/cli/lab.h"
#include "tests/cli/trees.h"

#define ABSENT "{\"present\":false}"
#define PRESENT "{\"present\":true}"
#define NO_TEMPLATE "{\"code\":\"template_not_found\",\"message\":\"m\"}"
#define READY "{\"state\":\"ready\",\"version\":\"v\"}"
/* Of the three bytes "abc". */
#define ABC_KEY "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

static struct error err;

static const char *selected(const char *source, int wanted)
{
	cleanup_context struct context context = CONTEXT_INIT;
	cleanup_selection struct selection selection = {};

	assert_int_equal(context_open(&context, "c", &err), 0);
	assert_int_equal(context_read_ignore(&context, "c/Dockerfile", &err), 0);
	assert_int_equal(context_select(&context, source, &selection, &err), wanted);
	return paths_of(&selection.inventory);
}

static void sources_take_globs_and_leave_out_what_is_ignored(void **state)
{
	(void)state;
	sh("mkdir -p c/a/x c/b c/n/k; cd c; touch a/1.c a/.2.c a/x/3.c b/4.h n/5 n/k/6 '[i]' i;"
	   "printf 'n\\n!n/k\\n.docker*\\n' >.dockerignore");
	assert_string_equal(selected("*/*.c", 2), "a/ a/.2.c a/1.c ");
	assert_string_equal(selected("a/x", 1), "a/ a/x/ a/x/3.c ");
	assert_string_equal(selected("n", 1), "n/ n/k/ n/k/6 ");
	assert_string_equal(selected("n/5", 0), "");
	assert_string_equal(selected("[i]", 1), "[i] ");
	assert_string_equal(selected("[ij]", 1), "i ");
	sh("echo '?' >c/Dockerfile.dockerignore");
	assert_string_equal(selected(".", 1), ".dockerignore Dockerfile.dockerignore [i] ");
}

static void links_lead_only_within_the_context(void **state)
{
	(void)state;
	sh("mkdir -p c/d; touch secret c/d/f; ln -s $PWD/secret c/abs; cd c; ln -s ../secret up;"
	   "ln -s /d in; ln -s loop loop; ln -s ../up d/l");
	assert_string_equal(selected("in/f", 1), "d/ d/f in ");
	assert_string_equal(selected("d", 1), "d/ d/f d/l ");
	assert_string_equal(selected("abs", 0), "abs ");
	assert_string_equal(selected("up", 0), "up ");
	selected("loop", -ELOOP);
}

/* Answers whether the node has an upload, and gives its key. */
static const char *answer_find(const char *head, const char *answer)
{
	static char key[DIGEST_SIZE];

	assert_int_equal(sscanf(head, "GET /v1/uploads/%64[0-9a-f] ", key), 1);
	mock_document(200, answer);
	return key;
}

static void receive_upload(const char *path)
{
	const char *head = mock_next_head();

	assert_contains(head, "PUT /v1/uploads/");
	assert_int_equal(file_write(AT_FDCWD, path, mock_body(head), 0600), 0);
	mock_document(204, "");
}

static void finish_build(pid_t child, const char *outcome, int status)
{
	mock_document(202, "{\"id\":\"b\"}");
	mock_answer_next("GET /v1/builds/b?after=0", 200, outcome);
	assert_int_equal(scratch_wait(child), status);
}

static void build_sends_what_copy_names_and_shows_the_log_harmlessly(void **state)
{
	(void)state;
	sh("mkdir -p c/src; cd c; echo 1 >'src/$a'; echo 2 >./-b; touch src/x.o unused;"
	   "echo '**/*.o' >.dockerignore");
	scratch_write("c/Dockerfile",
		      "FROM base\nCOPY none* /\nCOPY src/\\$a -b src lock* /app/\nCMD s\n"
		      "HEALTHCHECK CMD h",
		      0600);
	setenv("TAR_OPTIONS", "--exclude=-b", 1);

	pid_t child = START(command_template_build, "app:v1", "c", "--tag", "x", "--memory", "2G",
			    "--warm", "0", "--no-cache", "--build-arg", "U=1");
	char wanted[512];

	unsetenv("TAR_OPTIONS");
	mock_answer("GET /v1/templates/base", 200, "{}");
	snprintf(
		wanted, sizeof(wanted),
		"{\"name\":\"app\",\"tags\":[\"x\",\"v1\"],\"memory_bytes\":2147483648,\"warm\":0,"
		"\"force\":true,\"from\":{\"template\":\"base\"},\"start\":\"s\",\"ready\":\"h\","
		"\"steps\":[{\"type\":\"COPY\",\"line\":3,\"upload\":\"%s\",\"destination\":\"/app/\","
		"\"sources\":[\"src/\\\\$a\",\"-b\",\"src\"]}]}",
		answer_find(mock_next_head(), ABSENT));
	receive_upload("got.tar");
	assert_json(mock_next("POST /v1/builds"), wanted);
	mock_document(202, "{\"id\":\"b\"}");
	mock_answer_next("GET /v1/builds/b?after=0", 200,
			 "{\"state\":\"running\",\"log\":[{\"text\":\"\\u001b[2J\"}],\"next\":1}");
	mock_next("GET /v1/builds/b?after=1");
	mock_hang_up();
	mock_answer("GET /v1/builds/b?after=1", 200,
		    "{\"state\":\"ready\",\"log\":[{\"text\":\"last\"}],\"next\":2}");
	mock_answer_next("GET /v1/builds/b?after=2", 200, READY);
	assert_int_equal(scratch_wait(child), 0);
	assert_string_equal(scratch_read("out"), "app:v\n");
	assert_err("\\x1b[2J\nlast\n");
	assert_err("c/Dockerfile, line 2: no file matches");
	assert_err("--build-arg U has no effect");
	sh("tar -tf got.tar >list");
	assert_string_equal(scratch_read("list"), "-b\nsrc/\nsrc/$a\n");
}

static void key_of_copy(char key[DIGEST_SIZE])
{
	pid_t child = START(command_template_build, "app", "c");

	memcpy(key, answer_find(mock_accept(), PRESENT), DIGEST_SIZE);
	mock_next("POST /v1/builds");
	finish_build(child, "{\"state\":\"failed\",\"step\":1,\"problem\":\"line 3: no\\nroom\"}",
		     1);
	assert_string_equal(scratch_read("err"), "kiln: c/Dockerfile, line 3: no\\x0aroom\n");
}

static void tar_is_found_though_the_search_for_gtar_is_refused(void **state)
{
	cleanup_free char *path = strdup(getenv("PATH"));
	char key[DIGEST_SIZE];

	(void)state;
	sh("mkdir c bin; touch c/f bin/gtar; ln -s \"$(command -v tar)\" bin/tar");
	scratch_write("c/Dockerfile", "FROM scratch\n\nCOPY f* /", 0600);
	setenv("PATH", "bin", 1);
	key_of_copy(key);
	setenv("PATH", path, 1);
}

static void key_follows_contents_and_modes_but_not_times(void **state)
{
	static const char *const changes[] = { "echo 2 >c/f", "chmod +x c/f", "mv c/f c/f2" };
	char before[DIGEST_SIZE], after[DIGEST_SIZE];

	(void)state;
	sh("mkdir c; echo 1 >c/f; printf 'FROM scratch\\n\\nCOPY f* /' >c/Dockerfile");
	key_of_copy(before);
	sh("touch -d 2001-01-01 c/f c/other");
	key_of_copy(after);
	assert_string_equal(before, after);
	for (size_t i = 0; i < ARRAY_LEN(changes); i++) {
		sh("%s; touch -d 2001-01-01 c/f*", changes[i]);
		key_of_copy(after);
		assert_string_not_equal(before, after);
		memcpy(before, after, sizeof(before));
	}
}

static void files_that_change_after_their_digest_are_not_stored_under_it(void **state)
{
	(void)state;
	sh("mkdir c; echo 1 >c/f; touch -d 2001-01-01 c/f; printf 'FROM scratch\\nCOPY f /' >c/Dockerfile");

	pid_t child = START(command_template_build, "app", "c");
	const char *head = mock_accept();

	sh("echo 2 >c/f");
	answer_find(head, ABSENT);
	assert_int_equal(scratch_wait(child), 1);
	assert_err("f changed while it was read");

	child = START(command_template_import, "app", "c/f");
	head = mock_accept();
	sh("echo 3 >c/f");
	answer_find(head, ABSENT);
	assert_int_equal(scratch_wait(child), 1);
	assert_err("c/f has changed");
}

static void import_takes_a_pipe_and_a_layout(void **state)
{
	int ends[2];

	(void)state;
	assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
	assert_int_equal(write(ends[1], "abc", 3), 3);
	close(ends[1]);

	pid_t child = scratch_start(&command_template_import, ends[0], -1,
				    WORDS("app", "-", "--reference", "a:1"));

	close(ends[0]);
	answer_find(mock_accept(), ABSENT);
	receive_upload("got");
	assert_json(mock_next("POST /v1/builds"),
		    "{\"name\":\"app\",\"from\":{\"archive\":\"" ABC_KEY
		    "\",\"reference\":\"a:1\"}}");
	finish_build(child, READY, 0);
	assert_string_equal(scratch_read("got"), "abc");

	sh("mkdir -p l/blobs; touch l/oci-layout l/index.json l/blobs/b l/other");
	child = START(command_template_import, "app", "l");
	answer_find(mock_accept(), ABSENT);
	receive_upload("got");
	mock_next("POST /v1/builds");
	finish_build(child, READY, 0);
	sh("tar -tf got >list");
	assert_string_equal(scratch_read("list"), "blobs/\nblobs/b\nindex.json\noci-layout\n");
}

static void expect_login(pid_t child, const char *user, const char *password)
{
	const json_t *from = json_object_get(mock_request("POST /v1/builds"), "from");

	assert_string_equal(json_text(from, "image"), "r.example/a");
	assert_string_equal(json_text(from, "username"), user);
	assert_string_equal(json_text(from, "password"), password);
	finish_build(child, READY, 0);
	assert_null(strstr(scratch_read("err"), password));
}

static void password_comes_from_input_a_variable_or_dockers_file(void **state)
{
	(void)state;
	sh("mkdir .docker; printf 'pw-in\\r\\n' >in");
	scratch_write(".docker/config.json",
		      "{\"auths\":{\"r.example\":{\"username\":\"d\",\"password\":\"pw-file\"}}}",
		      0600);
	expect_login(START(command_template_import, "app", "docker://r.example/a"), "d", "pw-file");
	setenv(PASSWORD_VARIABLE, "pw-env", 1);
	expect_login(START(command_template_import, "app", "r.example/a", "-u", "u"), "u",
		     "pw-env");

	cleanup_close int input = open("in", O_RDONLY | O_CLOEXEC);

	expect_login(scratch_start(&command_template_import, input, -1,
				   WORDS("app", "r.example/a", "-u", "u", "--password-stdin")),
		     "u", "pw-in");
	unsetenv(PASSWORD_VARIABLE);
	assert_int_equal(RUN(command_template_import, "app", "r.example/a", "--password=pw"), 2);
	assert_null(strstr(scratch_read("err"), "pw"));
}

static void signal_cancels_the_build_even_before_its_id_is_known(void **state)
{
	(void)state;

	pid_t child = START(command_template_import, "app", "r.example/a");

	mock_request("POST /v1/builds");
	kill(child, SIGTERM);
	mock_document(202, "{\"id\":\"b\"}");
	mock_answer_next("DELETE /v1/builds/b", 200, "{\"state\":\"failed\"}");
	assert_int_equal(scratch_wait(child), 128 + SIGTERM);
	assert_err("the build is cancelled");
}

static void add_sends_a_shared_root_with_its_own_sizes(void **state)
{
	(void)state;
	sh("mkdir t; printf abc >t/root.erofs; echo " ABC_KEY " >t/root.id");
	scratch_write("t/template.yaml",
		      "{format: 1, memory: 1G, cpus: 2, disk: 1G, user: u, rehearse: [[a]]}", 0600);

	pid_t child = START(command_template_add, "big", "--from", "t", "--cpus", "1");

	mock_answer("GET /v1/templates/big", 404, NO_TEMPLATE);
	assert_string_equal(answer_find(mock_next_head(), ABSENT), ABC_KEY);
	receive_upload("got");

	const json_t *request = mock_next("POST /v1/builds");

	assert_true(json_flag(request, "shared"));
	assert_int_equal(json_count(request, "cpus"), 1);
	assert_int_equal(json_count(request, "memory_bytes"), GIB);
	assert_string_equal(json_text(json_object_get(request, "from"), "root"), ABC_KEY);
	finish_build(child, READY, 0);
}

static void templates_are_listed_changed_and_removed(void **state)
{
	(void)state;

	pid_t child = START(command_template_ls, "-q");

	mock_answer("GET /v1/templates", 200,
		    "{\"templates\":[{\"name\":\"a\",\"version\":\"1\"},{\"name\":\"base\"}]}");
	assert_int_equal(scratch_wait(child), 0);
	assert_string_equal(scratch_read("out"), "a:1\nbase\n");

	child = START(command_template_set, "a:x", "--warm", "0", "--shared");
	assert_json(mock_request("PATCH /v1/templates/a%3Ax?shared=true"), "{\"warm\":0}");
	mock_document(200, "{\"version\":\"1\",\"tags\":[\"x\",\"\\u001b\"]}");
	assert_int_equal(scratch_wait(child), 0);
	assert_out("Tags:     x,\\x1b\n");

	child = START(command_template_untag, "a", "x", "--shared");
	mock_answer("DELETE /v1/templates/a/tags/x?shared=true", 204, "");
	assert_int_equal(scratch_wait(child), 0);

	child = START(command_template_rm, "a:x", "b");
	mock_answer("DELETE /v1/templates/a:x", 404, NO_TEMPLATE);
	mock_answer_next("DELETE /v1/templates/b", 204, "");
	assert_int_equal(scratch_wait(child), 1);
}

static void mistakes_reach_no_node(void **state)
{
	(void)state;
	sh("mkdir c; printf 'FROM a\\nCOPY Dockerfile /\\nCOPY gone /' >c/Dockerfile");
	assert_int_equal(RUN(command_template_build, "app", "c"), 1);
	assert_err("c/Dockerfile, line 3: gone is not in ");
	assert_int_equal(RUN(command_template_build, "app"), 1);
	assert_err("there is no Dockerfile");
	assert_int_equal(RUN(command_template_import, "app", "c"), 1);
	assert_err("c is not an OCI layout");
	assert_int_equal(RUN(command_template_import, "app", "gone.tar"), 1);
	assert_err("cannot read gone.tar");
	assert_int_equal(RUN(command_template_import, "app", "a", "-u", "u"), 1);
	assert_err("--username needs a password");
	assert_int_equal(RUN(command_template_rm, "a", "../volumes/v"), 2);
	assert_int_equal(RUN(command_ls, "-t", "a:b"), 2);
	assert_int_equal(RUN(command_template_set, "a"), 2);
	assert_int_equal(RUN(command_template_set, "a", "--memory", "512"), 2);
	assert_int_equal(RUN(command_template_tag, "a", "b/c"), 2);
	assert_false(mock_has_caller());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAB_TEST(sources_take_globs_and_leave_out_what_is_ignored),
		LAB_TEST(links_lead_only_within_the_context),
		LAB_TEST(build_sends_what_copy_names_and_shows_the_log_harmlessly),
		LAB_TEST(tar_is_found_though_the_search_for_gtar_is_refused),
		LAB_TEST(key_follows_contents_and_modes_but_not_times),
		LAB_TEST(files_that_change_after_their_digest_are_not_stored_under_it),
		LAB_TEST(import_takes_a_pipe_and_a_layout),
		LAB_TEST(password_comes_from_input_a_variable_or_dockers_file),
		LAB_TEST(signal_cancels_the_build_even_before_its_id_is_known),
		LAB_TEST(add_sends_a_shared_root_with_its_own_sizes),
		LAB_TEST(templates_are_listed_changed_and_removed),
		LAB_TEST(mistakes_reach_no_node),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
