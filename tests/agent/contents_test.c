/* Operations on a volume's contents. The directory "v" plays the volume, and "outside" the sandbox. */
#include <signal.h>
#include <sys/socket.h>

#include "guest/agent/volume/contents.h"
#include "tests/support/temp_dir.h"

#define ASK(type, ...)                                                  \
	(&(struct volume_msg){ type, .ask = { .uid = OWNER_UNSPECIFIED, \
					      .gid = OWNER_UNSPECIFIED, \
					      .mode = MODE_UNSPECIFIED, \
					      .path = __VA_ARGS__ } })
#define ENTRY(kind, ...) (&(struct volume_msg){ VOLUME_ENTRY, .entry = { kind, __VA_ARGS__ } })
#define volume_test(name) cmocka_unit_test_setup_teardown(name, enter, leave)

static struct buf frames = { .max = GIB };
static char outside[PATH_MAX];
static int fds_before;

static int enter(void **state)
{
	fds_before = count_open_fds();
	if (temp_dir_enter(state) < 0 || mkdir("v", 0755) < 0)
		return -1;
	write_file("outside/secret", "secret");
	return realpath("outside", outside) ? 0 : -1;
}

static int leave(void **state)
{
	assert_string_equal(text_of("outside/secret"), "secret");
	assert_int_equal(stat_of("outside/secret").st_mode & 0777, 0644);
	assert_int_equal(count_entries("outside"), 1);
	return temp_dir_leave(state) ?: count_open_fds() - fds_before;
}

static int serve(struct errand *e, struct span request, struct error *err)
{
	cleanup_close int root = open(e->context.cwd, O_DIRECTORY);
	struct volume_msg m;

	return wire_decode(volume_msg_fields, &m, request) ?: contents_operate(e, root, &m, err);
}

static void describe(FILE *story, const struct volume_msg *m)
{
	if (m->type == VOLUME_FOUND)
		fprintf(story, "%.*s:%o%.*s ", (int)m->found.path.len, m->found.path.data,
			m->found.mode, (int)m->found.target.len, m->found.target.data);
	else
		fprintf(story, "[%c %s%s%s]", "fdlro"[m->entry.type], m -> entry.path,
			m->entry.target[0] ? " " : "", m->entry.target);
}

/* Sends the question and the queued frames. Returns all that the agent says, until the next call. */
static const char *ask_in(const char *root, const struct volume_msg *question)
{
	static struct context context;
	static char *text;
	cleanup_buf struct buf in = BUF_INIT(GIB);
	struct volume_msg inner;
	struct agent_msg m;
	struct error err;
	size_t size;
	int ends[2];

	context.account = (struct account){ .uid = getuid(), .gid = getgid() };
	snprintf(context.cwd, sizeof(context.cwd), "%s", root);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	assert_int_equal(agent_put_family(&in, AGENT_VOLUME, volume_msg_fields, question), 0);
	assert_int_equal(errand_start(serve, &ends[1], &in, &context, &err), 0);
	write_all(ends[0], frames.data, frames.len);
	buf_done(&frames);
	shutdown(ends[0], SHUT_WR);
	read_all(ends[0], &in);
	close(ends[0]);
	free(text);

	FILE *story = open_memstream(&text, &size);

	for (int len; (len = agent_take(buf_span(&in), &m)) > 0; buf_drop(&in, len)) {
		if (m.type == AGENT_FAILED)
			fprintf(story, "failed %d: %s", m.problem.cause, m.problem.text);
		else if (m.type == AGENT_DATA)
			fwrite(m.data.data, 1, m.data.len, story);
		else if (wire_decode(volume_msg_fields, &inner, m.data) == 0)
			describe(story, &inner);
	}
	fclose(story);
	return text;
}

static const char *ask(const struct volume_msg *question)
{
	return ask_in("v", question);
}

static void assert_failure(const char *story, enum agent_cause cause)
{
	char start[16];

	snprintf(start, sizeof(start), "failed %d:", cause);
	assert_contains(story, start);
}

static const char *upload(const struct volume_msg *question, const char *text, bool whole)
{
	agent_put_data(&frames, AGENT_DATA, span_text(text));
	if (whole)
		agent_put_mark(&frames, AGENT_END);
	return ask(question);
}

static void put(struct volume_msg *m, const char *text)
{
	m->entry.size = strlen(text);
	m->entry.mode = m->entry.mode ?: 0755;
	assert_int_equal(agent_put_family(&frames, AGENT_VOLUME, volume_msg_fields, m), 0);
	agent_put_data(&frames, AGENT_DATA, span_text(text));
}

static const char *push(void)
{
	return upload(ASK(VOLUME_PUSH, "/"), "", true);
}

static const char *pull(void)
{
	return ask(ASK(VOLUME_PULL, "/", .contents = true));
}

static void a_pull_is_in_order_and_follows_no_link(void **state)
{
	(void)state;
	write_file("v/d/b", "B");
	write_file("v/d.txt", "");
	write_file("v/\xff", "F");
	assert_int_equal(symlink("../outside", "v/d/a") | mkfifo("v/p", 0600), 0);
	assert_string_equal(pull(), "[d d][l d/a ../outside][f d/b]B[f d.txt][o p][f \xff]F");
	assert_string_equal(ask(ASK(VOLUME_PULL, "/")),
			    "[d d][l d/a ../outside][f d/b][f d.txt][o p][f \xff]");
	assert_string_equal(ask(ASK(VOLUME_LIST, "/d", .depth = 9)),
			    "/d/a:120777../outside /d/b:100644 ");
	assert_string_equal(ask(ASK(VOLUME_LIST, "/", .depth = 1)),
			    "/d:40755 /d.txt:100644 /p:10600 /\xff:100644 ");
	assert_failure(ask(ASK(VOLUME_LIST, "/d.txt", .depth = 1)), CAUSE_INVALID);
	assert_failure(ask(ASK(VOLUME_READ, "/p")), CAUSE_INVALID);
	assert_failure(ask(ASK(VOLUME_STAT, "/d.txt/x")), CAUSE_NOT_FOUND);
}

static void files_around_a_blocks_size_come_back_whole(void **state)
{
	static char text[4 * AGENT_DATA_MAX + 2];

	(void)state;
	for (size_t blocks = 1; blocks <= 4; blocks++) {
		for (size_t len = blocks * AGENT_DATA_MAX - 1; len <= blocks * AGENT_DATA_MAX + 1;
		     len++) {
			for (size_t i = 0; i < len; i++)
				text[i] = (char)('a' + i % 23);
			text[len] = '\0';
			put(ENTRY(TREE_FILE, .path = "f"), text);
			assert_string_equal(push(), "");
			assert_string_equal(pull() + strlen("[f f]"), text);
			assert_string_equal(ask(ASK(VOLUME_READ, "/f")) + strlen("/f:100755 "),
					    text);
		}
	}
}

static void a_tree_past_the_depth_is_refused_by_name(void **state)
{
	char path[PATH_MAX] = "v";

	(void)state;
	for (int i = 0; i < TREE_NAMES_MAX; i++)
		assert_int_equal(mkdir(strcat(path, "/d"), 0755), 0);
	assert_null(strstr(pull(), "failed"));
	assert_int_equal(mkdir(strcat(path, "/d"), 0755), 0);
	assert_contains(pull(), "over 256 names");
}

static void any_type_replaces_any_other(void **state)
{
	static const char *const after[] = { "[f x]new", "[d x]", "[l x new]", "" };

	(void)state;
	for (uint32_t old = 0; old <= TREE_REMOVED; old++) {
		for (uint32_t type = 0; type <= TREE_REMOVED; type++) {
			put(ENTRY(TREE_REMOVED, .path = "x"), "");
			put(ENTRY(old, .path = "x", .target = "../outside"), "");
			if (old == TREE_DIRECTORY)
				put(ENTRY(TREE_FILE, .path = "x/y/z"), "kept");
			put(ENTRY(type, .path = "x", .target = "new"),
			    type == TREE_FILE ? "new" : "");
			put(ENTRY(TREE_REMOVED, .path = "x/secret"), "");
			assert_string_equal(push(), "");
			assert_string_equal(pull(), old == type && type == TREE_DIRECTORY ?
							    "[d x][d x/y][f x/y/z]kept" :
							    after[type]);
		}
	}
}

static void a_push_sets_modes_and_times_whatever_its_order(void **state)
{
	struct stat link;

	(void)state;
	put(ENTRY(TREE_DIRECTORY, 0710, 1000000002, .path = "d"), "");
	put(ENTRY(TREE_FILE, 04751, -1, .path = "d.txt"), "");
	put(ENTRY(TREE_SYMLINK, 0, 3000000004, .path = "d/l", .target = "x"), "");
	put(ENTRY(TREE_FILE, 0600, TREE_NO_TIME, .path = "d/now"), "");
	assert_string_equal(push(), "");
	assert_int_equal(stat_of("v/d").st_mode, S_IFDIR | 0710);
	assert_int_equal(stat_of("v/d").st_mtim.tv_nsec, 2);
	assert_int_equal(stat_of("v/d.txt").st_mode, S_IFREG | 04751);
	assert_int_equal(stat_of("v/d.txt").st_mtim.tv_sec, -1);
	assert_int_equal(stat_of("v/d.txt").st_mtim.tv_nsec, 999999999);
	assert_true(lstat("v/d/l", &link) == 0 && link.st_mtim.tv_sec == 3);
	assert_true(stat_of("v/d/now").st_mtime >= stat_of("outside").st_mtime);
}

static void a_push_goes_through_no_link_and_fails_without_its_end(void **state)
{
	(void)state;
	put(ENTRY(TREE_FILE, .path = "d/secret"), "fine");
	assert_string_equal(push(), "");
	put(ENTRY(TREE_SYMLINK, .path = "d", .target = "../outside"), "");
	put(ENTRY(TREE_FILE, .path = "d/secret"), "spoilt");
	assert_contains(push(), "a parent of d/secret is a link or a file");
	put(ENTRY(TREE_FILE, .path = "f"), "");
	assert_contains(ask(ASK(VOLUME_PUSH, "/")), "closed the connection");
}

static void only_force_makes_parents_and_a_write_replaces(void **state)
{
	(void)state;
	assert_failure(upload(ASK(VOLUME_WRITE, "/a/b/f"), "1", true), CAUSE_NOT_FOUND);
	assert_string_equal(upload(ASK(VOLUME_WRITE, "/a/b/f", .force = true), "1", true),
			    "/a/b/f:100644 ");
	assert_failure(upload(ASK(VOLUME_WRITE, "/a/b/f", .exclusive = true), "2", true),
		       CAUSE_EXISTS);
	assert_int_equal(chmod("v/a/b/f", 04700), 0);
	assert_string_equal(upload(ASK(VOLUME_WRITE, "/a/b/f"), "3", true), "/a/b/f:100700 ");
	assert_failure(upload(ASK(VOLUME_WRITE, "/a", .force = true), "4", true), CAUSE_INVALID);
	assert_failure(ask(ASK(VOLUME_MKDIR, "/c/d")), CAUSE_NOT_FOUND);
	assert_string_equal(ask(ASK(VOLUME_MKDIR, "/c/d", .force = true)), "/c/d:40755 ");
	assert_string_equal(ask(ASK(VOLUME_MKDIR, "/c/d", .force = true)), "/c/d:40755 ");
	assert_failure(ask(ASK(VOLUME_MKDIR, "/c/d")), CAUSE_EXISTS);
	assert_failure(ask(ASK(VOLUME_MKDIR, "/a/b/f", .force = true)), CAUSE_EXISTS);
	assert_string_equal(ask(ASK(VOLUME_REMOVE, "/c")), "");
	assert_failure(ask(ASK(VOLUME_REMOVE, "/c")), CAUSE_NOT_FOUND);
	assert_failure(ask(ASK(VOLUME_REMOVE, "/")), CAUSE_INVALID);
	assert_string_equal(pull(), "[d a][d a/b][f a/b/f]3");
}

static void an_upload_that_is_cut_changes_nothing(void **state)
{
	(void)state;
	write_file("v/f", "old");
	assert_contains(upload(ASK(VOLUME_WRITE, "/f", .force = true), "new", false), "failed");
	assert_contains(upload(ASK(VOLUME_WRITE, "/d/f", .force = true), "new", false), "failed");
	assert_string_equal(pull(), "[f f]old");
}

static void links_lead_only_into_the_volume(void **state)
{
	const char *const targets[] = { outside, "../outside", "../../../../../outside" };
	struct volume_msg *change = ASK(VOLUME_CHANGE, "/d/secret");

	(void)state;
	change->ask.mode = 0600;
	for (size_t i = 0; i < ARRAY_LEN(targets); i++) {
		assert_int_equal(remove_tree("v") | mkdir("v", 0755), 0);
		assert_int_equal(symlink(targets[i], "v/d") | symlink("d/secret", "v/f"), 0);
		if (i < 2)
			assert_string_equal(text_of("v/f"), "secret");
		assert_failure(ask(ASK(VOLUME_READ, "/f")), CAUSE_NOT_FOUND);
		assert_failure(ask(ASK(VOLUME_READ, "/../outside/secret")), CAUSE_NOT_FOUND);
		assert_failure(ask(ASK(VOLUME_STAT, "/d/secret")), CAUSE_NOT_FOUND);
		assert_failure(ask(ASK(VOLUME_LIST, "/d", .depth = 1)), CAUSE_NOT_FOUND);
		assert_failure(ask(ASK(VOLUME_REMOVE, "/d/secret")), CAUSE_NOT_FOUND);
		assert_failure(ask(ASK(VOLUME_MKDIR, "/d/new", .force = true)), CAUSE_NOT_FOUND);
		assert_failure(ask(change), CAUSE_NOT_FOUND);
		assert_failure(upload(ASK(VOLUME_WRITE, "/f", .force = true), "x", true),
			       CAUSE_NOT_FOUND);
	}
	/* The same links work once the volume has what they name. */
	assert_int_equal(mkdir("v/outside", 0755), 0);
	assert_string_equal(upload(ASK(VOLUME_WRITE, "/f", .force = true), "own", true),
			    "/f:100644 ");
	assert_string_equal(ask(change), "/d/secret:100600 ");
	assert_string_equal(ask(ASK(VOLUME_READ, "/f")), "/f:100600 own");
	assert_string_equal(ask(ASK(VOLUME_STAT, "/f")), "/f:120777d/secret ");
	assert_string_equal(ask(ASK(VOLUME_REMOVE, "/d")), "");
	assert_string_equal(text_of("v/outside/secret"), "own");
	assert_int_equal(symlink("loop", "v/loop"), 0);
	assert_failure(upload(ASK(VOLUME_WRITE, "/loop", .force = true), "", true), CAUSE_INVALID);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		volume_test(a_pull_is_in_order_and_follows_no_link),
		volume_test(files_around_a_blocks_size_come_back_whole),
		volume_test(a_tree_past_the_depth_is_refused_by_name),
		volume_test(any_type_replaces_any_other),
		volume_test(a_push_sets_modes_and_times_whatever_its_order),
		volume_test(a_push_goes_through_no_link_and_fails_without_its_end),
		volume_test(only_force_makes_parents_and_a_write_replaces),
		volume_test(an_upload_that_is_cut_changes_nothing),
		volume_test(links_lead_only_into_the_volume),
	};

	signal(SIGPIPE, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
