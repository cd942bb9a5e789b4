#include "supervisor/build/guest.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "lib/file.h"
#include "lib/msg/broker_msg.h"
#include "supervisor/build/program.h"

#define REQUEST_MAX (8 * MIB)
#define ROOM_MIN_BYTES (32 * MIB)

void guest_init(struct guest *g, struct journal *journal)
{
	*g = (struct guest){
		.stream = -1,
		.lease = -1,
		.journal = journal,
		.in = BUF_INIT(AGENT_FRAME_MAX),
		.out = BUF_INIT(2 * REQUEST_MAX),
		.said = BUF_INIT(GUEST_LINE_MAX + AGENT_DATA_MAX),
	};
}

void guest_stop(struct guest *g)
{
	close_fd(&g->stream);
	close_fd(&g->lease);
	buf_done(&g->in);
	buf_done(&g->out);
	buf_done(&g->said);
	g->ended = false;
}

static int no_memory(struct error *err)
{
	return fail(err, -ENOMEM, "the build is out of memory");
}

static int nonsense(struct error *err)
{
	return fail(err, -EPROTO, "the build's sandbox has sent nonsense");
}

int guest_start(struct guest *g, struct broker *broker, struct error *err)
{
	cleanup_fds struct channel_fds fds = { .count = 0 };

	guest_stop(g);

	int r = broker_ask(broker, &(struct build_msg){ .type = BUILD_SANDBOX }, &fds, err);

	if (r < 0)
		return r;
	if (fds.count != GRANT_FDS)
		return fail(err, -EPROTO, "the broker sent no sandbox");

	/* It holds a layer twice, as files and as an image, while the node stores a third copy. */
	uint64_t room_bytes = (broker->free_bytes - MIN(broker->free_bytes, STATE_LOW_BYTES)) / 3 *
			      2;

	if (room_bytes < ROOM_MIN_BYTES)
		return fail(err, -ENOSPC, "the node's disk is too full for a build");
	g->stream = take_fd(&fds.fd[GRANT_FD_AGENT]);
	g->lease = take_fd(&fds.fd[GRANT_FD_LEASE]);
	return program_put(&g->out, room_bytes) < 0 ? no_memory(err) : 0;
}

static void note_denial(struct guest *g, const struct agent_msg *m)
{
	char place[sizeof(g->denied)];

	if (!m->denied.host[0])
		return;
	snprintf(place, sizeof(place), m->denied.port ? "%s:%u" : "%s", m->denied.host,
		 m->denied.port);
	if (strcmp(place, g->denied) == 0 || g->journal->bytes >= JOURNAL_OUTPUT_MAX)
		return;
	journal_say(g->journal, BUILD_LEVEL_WARN, "network: %s: %s", place, m->denied.reason);
	if (!m->denied.failed)
		memcpy(g->denied, place, sizeof(place));
}

static int take_frame(struct guest *g, const struct agent_msg *m, struct error *err)
{
	switch (m->type) {
	case AGENT_STDOUT:
		return buf_put(&g->said, m->data.data, m->data.len) < 0 ? no_memory(err) : 0;
	case AGENT_STDERR:
		journal_output(g->journal, m->data);
		return 0;
	case AGENT_DENIED:
		note_denial(g, m);
		return 0;
	case AGENT_OOM:
		journal_say(g->journal, BUILD_LEVEL_WARN, "the build's sandbox ran out of memory");
		return 0;
	case AGENT_EXIT:
		g->ended = true;
		return 0;
	case AGENT_FAILED:
		return fail(err, -EIO, "the build's sandbox has failed: %s", m->problem.text);
	default:
		return nonsense(err);
	}
}

static int move_bytes(struct guest *g, struct error *err)
{
	struct pollfd events = { g->stream, (short)(POLLIN | (g->out.len > 0 ? POLLOUT : 0)), 0 };

	if (poll(&events, 1, -1) < 0)
		return errno == EINTR ? 0 : fail(err, -errno, "wait for the build's sandbox: %m");
	if (events.revents & POLLOUT) {
		ssize_t n = send(g->stream, g->out.data, g->out.len, MSG_DONTWAIT | MSG_NOSIGNAL);

		buf_drop(&g->out, MAX(n, 0));
	}
	if (events.revents & ~POLLOUT) {
		int r = buf_read(&g->in, g->stream, 2 * AGENT_DATA_MAX);

		if (r <= 0 && r != -EAGAIN)
			return fail(err, -EPIPE, "the build's sandbox has ended");
	}
	return 0;
}

/* Takes one frame, or else waits for bytes to move either way. */
static int advance(struct guest *g, struct error *err)
{
	struct agent_msg m;

	if (g->ended)
		return fail(err, -EPIPE,
			    "the builder in the sandbox has ended; if it ran out of memory, "
			    "give the template more");

	int len = agent_take(buf_span(&g->in), &m);

	if (len < 0 || g->said.len >= GUEST_LINE_MAX)
		return nonsense(err);
	if (len == 0)
		return move_bytes(g, err);
	buf_drop(&g->in, len);
	return take_frame(g, &m, err);
}

/* One that gives up says why and exits, and what it said is for the caller to hear. */
static int send_upload(struct guest *g, const struct upload *upload, struct error *err)
{
	static uint8_t piece[AGENT_DATA_MAX];

	for (uint64_t offset = 0; offset < upload->bytes && !g->ended;) {
		size_t len = MIN(upload->bytes - offset, sizeof(piece));
		int r;

		if (g->out.len >= sizeof(piece)) {
			if ((r = advance(g, err)) < 0)
				return r;
			continue;
		}
		if ((r = pread_all(upload->fd, piece, len, (off_t)offset)) < 0)
			return fail(err, r, "read the upload: %s", strerror(-r));
		if (agent_put_data(&g->out, AGENT_DATA, span_of(piece, len)) < 0)
			return no_memory(err);
		offset += len;
	}
	return 0;
}

int guest_send(struct guest *g, json_t *request, const struct upload *upload, struct error *err)
{
	cleanup_buf struct buf line = BUF_INIT(REQUEST_MAX);

	if (!request || (upload && json_object_set_new(request, "bytes",
						       json_integer((json_int_t)upload->bytes))))
		return no_memory(err);

	int r = json_put(&line, request) ?: buf_put(&line, "\n", 1);

	if (r == -EMSGSIZE)
		return fail(err, r, "with its variables it takes over %llu MiB", REQUEST_MAX / MIB);
	if (r < 0 || agent_put_data(&g->out, AGENT_DATA, buf_span(&line)) < 0)
		return no_memory(err);
	g->denied[0] = '\0';
	return upload ? send_upload(g, upload, err) : 0;
}

int guest_read(struct guest *g, uint64_t max, struct span *bytes, struct error *err)
{
	int r = 0;

	while (r == 0 && g->said.len == 0)
		r = advance(g, err);
	if (r < 0)
		return r;
	*bytes = span_of(g->said.data, MIN(g->said.len, max));
	buf_drop(&g->said, bytes->len);
	return 0;
}

static int take_line(struct guest *g, json_t **message, struct error *err)
{
	const uint8_t *end;
	int r;

	while (g->said.len == 0 || !(end = memchr(g->said.data, '\n', g->said.len)))
		if ((r = advance(g, err)) < 0)
			return r;

	size_t len = end - g->said.data;

	*message = json_loadb((const char *)g->said.data, len, JSON_ALLOW_NUL, NULL);
	buf_drop(&g->said, len + 1);
	return json_object_size(*message) == 1 ? 0 : nonsense(err);
}

static int pass_output(struct guest *g, json_int_t left, struct error *err)
{
	for (struct span bytes; left > 0; left -= (json_int_t)bytes.len) {
		int r = guest_read(g, left, &bytes, err);

		if (r < 0)
			return r;
		journal_output(g->journal, bytes);
	}
	return 0;
}

/* The caller owns *value, which is the member of that name in the line that ends the request. */
static int await(struct guest *g, const char *name, json_t **value, struct error *err)
{
	for (;;) {
		cleanup_json json_t *message = NULL;
		int r = take_line(g, &message, err);
		const json_t *output = json_object_get(message, "output");
		const char *warning = json_string_value(json_object_get(message, "warning"));
		const char *problem = json_string_value(json_object_get(message, "problem"));

		if (r < 0 || (output && (r = pass_output(g, json_integer_value(output), err)) < 0))
			return r;
		if (warning && g->journal->bytes < JOURNAL_OUTPUT_MAX)
			journal_say(g->journal, BUILD_LEVEL_WARN, "%s", warning);
		if (output || warning)
			continue;
		journal_flush(g->journal);
		if (problem)
			return fail(err, -EIO, "%s", problem);
		*value = json_incref(json_object_get(message, name));
		return *value ? 0 : nonsense(err);
	}
}

int guest_answer(struct guest *g, json_t **answer, struct error *err)
{
	return await(g, "answer", answer, err);
}

int guest_layer(struct guest *g, uint64_t *bytes, struct error *err)
{
	cleanup_json json_t *count = NULL;
	int r = await(g, "layer", &count, err);

	if (r < 0)
		return r;
	if (!json_is_integer(count) || json_integer_value(count) < 0)
		return nonsense(err);
	*bytes = json_integer_value(count);
	return 0;
}
