/* Asks for operations on files, each on its own thread as in a guest. The working directory is the home. */
#pragma once

#include <sys/socket.h>

#include "guest/agent/file/files.h"
#include "tests/support/temp_dir.h"

#define ASK(type, ...) (&(struct files_msg){ type, .ask = { .path = __VA_ARGS__ } })

static struct context context;
static uint64_t watcher;

static int start(const struct files_msg *question)
{
	struct buf in = BUF_INIT(AGENT_FRAME_MAX);
	struct error err;
	int ends[2];

	context.account = (struct account){ .uid = getuid(), .gid = getgid() };
	assert_non_null(getcwd(context.account.home, PATH_MAX));
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
	assert_int_equal(agent_put_family(&in, AGENT_FILES, files_msg_fields, question), 0);
	assert_int_equal(errand_start(files_serve, &ends[1], &in, &context, &err), 0);
	return ends[0];
}

static void describe(FILE *story, const struct files_msg *m)
{
	size_t home = strlen(context.account.home) + 1;

	if (m->type == FILES_ENTRY)
		fprintf(story, "%.*s ", (int)(m->entry.path.len - home), m->entry.path.data + home);
	else if (m->type == FILES_EVENT)
		fprintf(story, "%c:%.*s ", "CWDRM"[m->event.kind], (int)m -> event.name.len,
			m->event.name.data);
	else if (m->type == FILES_CONTENT && m->content.kind == CONTENT_OUTSIDE)
		fprintf(story, "outside");
	else if (m->type == FILES_WATCHING)
		watcher = m->watcher;
}

/* All that the agent says, in words, until the next call. */
static const char *finish(int fd)
{
	static char *text;
	cleanup_buf struct buf in = BUF_INIT(GIB);
	struct files_msg inner;
	struct agent_msg m;
	size_t size;

	free(text);

	FILE *story = open_memstream(&text, &size);

	read_all(fd, &in);
	close(fd);
	for (int len; (len = agent_take(buf_span(&in), &m)) > 0; buf_drop(&in, len)) {
		if (m.type == AGENT_FAILED)
			fprintf(story, "failed: %s", m.problem.text);
		else if (m.type == AGENT_DATA)
			fwrite(m.data.data, 1, m.data.len, story);
		else if (m.type == AGENT_FILES &&
			 wire_decode(files_msg_fields, &inner, m.data) == 0)
			describe(story, &inner);
	}
	fclose(story);
	return text;
}

static const char *ask(const struct files_msg *question)
{
	return finish(start(question));
}

static const char *events(void)
{
	return ask(ASK(FILES_WATCHER_POLL, "", .watcher = watcher));
}

static void assert_failure(const char *story, const char *words)
{
	assert_contains(story, "failed: ");
	assert_contains(story, words);
}
