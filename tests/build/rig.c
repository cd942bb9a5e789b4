#include "tests/build/rig.h"

#include <assert.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "lib/file.h"
#include "lib/linux/sealed.h"
#include "lib/storage/root_layers.h"

#define IMAGE "erofs"
#define UPLOAD_BYTES (2 * MIB)

struct rig rig;

static struct {
	int channel, stream;
	struct buf in, input;
	bool started;
	size_t upload_left;
} play;

static void tell(const char *word)
{
	size_t len = strlen(rig.story);

	snprintf(rig.story + len, sizeof(rig.story) - len, "%s%s", len ? " " : "", word);
}

static void say(struct span bytes, bool then_exit)
{
	cleanup_buf struct buf out = BUF_INIT(4 * MIB);

	agent_put_data(&out, AGENT_STDOUT, bytes);
	if (then_exit)
		agent_put(&out, &(struct agent_msg){ AGENT_EXIT, .exit.code = 1 });
	send(play.stream, out.data, out.len, MSG_NOSIGNAL);
}

static void answer_request(const json_t *request)
{
	const char *what = json_string_value(json_object_get(request, "do"));
	char text[2 * KIB] = "{\"output\":4}\nhi\r\n{\"layer\":5}\n" IMAGE;

	tell(what);
	if (strcmp(what, "mount") == 0)
		snprintf(text, sizeof(text), "{\"answer\":{}}\n");
	else if (strcmp(what, "pull") == 0 || strcmp(what, "load") == 0)
		snprintf(text, sizeof(text), "{\"answer\":%s}\n", rig.summary);
	say(rig.reply.len > 0 ? rig.reply : span_text(text), rig.reply.len > 0);
}

static void take_input(struct span bytes)
{
	const uint8_t *end;

	buf_put(&play.input, bytes.data, bytes.len);
	if (play.upload_left == 0 && (end = memchr(play.input.data, '\n', play.input.len))) {
		size_t len = end + 1 - play.input.data;
		json_t *request = json_loadb((char *)play.input.data, len, 0, NULL);

		buf_drop(&play.input, len);
		json_array_append_new(rig.requests, request);
		play.upload_left = json_integer_value(json_object_get(request, "bytes"));
		answer_request(request);
	}

	size_t skipped = MIN(play.upload_left, play.input.len);

	buf_drop(&play.input, skipped);
	play.upload_left -= skipped;
}

static void serve_sandbox(void)
{
	struct agent_msg m;

	if (buf_read(&play.in, play.stream, AGENT_DATA_MAX) <= 0)
		close_fd(&play.stream);
	for (int len; (len = agent_take(buf_span(&play.in), &m)) > 0; buf_drop(&play.in, len)) {
		if (m.type == AGENT_DATA && play.started)
			take_input(m.data);
		if (m.type != AGENT_EXEC)
			continue;
		play.started = true;

		const char *last_word = memrchr(m.exec.argv.data, '\0', m.exec.argv.len - 1);

		rig.room_bytes = strtoull(last_word + 1, NULL, 10);
	}
}

static void start_sandbox(struct channel_fds *fds)
{
	int ends[2];

	tell("sandbox");
	close_fd(&play.stream);
	socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
	play.stream = ends[0];
	play.in.len = play.input.len = play.upload_left = 0;
	play.started = false;
	*fds = (struct channel_fds){ { ends[1], dup(ends[1]) }, 2 };
}

static void name_layer(int index, struct build_msg *answer)
{
	snprintf(answer->layer, sizeof(answer->layer), "layer%d", index);
	answer->bytes = rig.layers[index].bytes;
	answer->note = span_text(rig.layers[index].note);
}

/* A whole layer must be the image, zeros and a footer. */
static bool take_stream(int stream, uint64_t bytes)
{
	cleanup_buf struct buf all = BUF_INIT(4 * ROOT_UNIT_BYTES);
	uint8_t footer[ROOT_FOOTER_BYTES];

	if (rig.refuses_stores || read_all(stream, &all) < 0 || all.len != bytes)
		return false;
	root_layer_footer(bytes - sizeof(footer), footer);
	assert(memcmp(all.data + bytes - sizeof(footer), footer, sizeof(footer)) == 0);
	assert(rig.reply.len > 0 || strcmp((char *)all.data, IMAGE) == 0);
	return true;
}

static void store(const struct build_msg *m, int stream, struct build_msg *answer)
{
	int index = rig.layer_count;

	if (index == RIG_LAYERS_MAX || (m->bytes > 0 && !take_stream(stream, m->bytes))) {
		*answer = (struct build_msg){ BUILD_NO, .problem = "no room" };
		return;
	}
	rig.layer_count++;
	memcpy(rig.layers[index].key, m->key, DIGEST_SIZE);
	snprintf(rig.layers[index].note, KIB, "%.*s", (int)m->note.len, m->note.data);
	rig.layers[index].bytes = m->bytes;
	name_layer(index, answer);
}

static void serve_question(const struct build_msg *m, int stream)
{
	struct build_msg answer = { BUILD_YES, .free_bytes = rig.free_bytes };
	cleanup_fds struct channel_fds fds = { .count = 0 };

	if (m->type == BUILD_FIND_LAYER) {
		for (int i = 0; i < rig.layer_count; i++)
			if (strcmp(rig.layers[i].key, m->key) == 0)
				name_layer(i, &answer);
	} else if (m->type == BUILD_FIND_TEMPLATE) {
		snprintf(answer.layer, sizeof(answer.layer), "parent");
		answer.setup = buf_span(&rig.parent.setup);
		answer.prepare = buf_span(&rig.parent.prepare);
		answer.rehearse = buf_span(&rig.parent.rehearse);
	} else if (m->type == BUILD_OPEN_UPLOAD) {
		snprintf(answer.layer, sizeof(answer.layer), "%s", rig.upload_id);
		fds = (struct channel_fds){ { memfd_create("upload", MFD_CLOEXEC) }, 1 };
		answer.bytes = ftruncate(fds.fd[0], UPLOAD_BYTES) == 0 ? UPLOAD_BYTES : 0;
	} else if (m->type == BUILD_STORE || m->type == BUILD_ADOPT) {
		store(m, stream, &answer);
	} else if (m->type == BUILD_SANDBOX) {
		start_sandbox(&fds);
	} else if (m->type == BUILD_ATTACH) {
		tell(m->layer);
	} else {
		rig.end = *m;
		buf_put(&rig.made.setup, m->setup.data, m->setup.len);
		buf_put(&rig.made.prepare, m->prepare.data, m->prepare.len);
		buf_put(&rig.made.rehearse, m->rehearse.data, m->rehearse.len);
	}
	channel_send(play.channel, build_msg_fields, &answer, &fds);
}

static void *serve(void *unused)
{
	static uint8_t room[CHANNEL_MESSAGE_MAX];

	channel_send(play.channel, build_msg_fields, &(struct build_msg){ .type = BUILD_BEGIN },
		     NULL);
	for (;;) {
		struct pollfd polls[] = { { play.channel, POLLIN, 0 }, { play.stream, POLLIN, 0 } };
		cleanup_fds struct channel_fds fds = { .count = 0 };
		struct build_msg m;

		poll(polls, ARRAY_LEN(polls), -1);
		if (polls[1].revents)
			serve_sandbox();
		else if (channel_receive_in(room, play.channel, build_msg_fields, &m, &fds) < 0)
			return unused;
		else
			serve_question(&m, fds.count > 0 ? fds.fd[0] : -1);
	}
}

static void forget_build(void)
{
	json_decref(rig.requests);
	scripts_done(&rig.made);
	buf_done(&rig.log);
	rig.story[0] = '\0';
}

void rig_clear(void)
{
	forget_build();
	scripts_done(&rig.parent);
	rig = (struct rig){
		.summary =
			"{\"layers\":[\"a\",\"b\"],\"env\":[\"A=1\"],\"user\":\"\",\"cwd\":\"\"}",
		.upload_id = "upload",
		.parent = SCRIPTS_INIT,
		.free_bytes = GIB,
		.made = SCRIPTS_INIT,
		.log = BUF_INIT(BUILD_LOG_MAX),
	};
}

static void read_log(int fd)
{
	struct build_log_reader reader;
	struct build_entry entry;

	build_log_open(&reader, fd, 0);
	while (build_log_next(&reader, &entry)) {
		buf_put(&rig.log, entry.text, strlen(entry.text));
		buf_put(&rig.log, "\n", 1);
	}
	build_log_close(&reader);
	buf_put_string(&rig.log, "");
}

const char *rig_build(const char *recipe)
{
	cleanup_free char *text = strdup(recipe);

	for (char *quote; (quote = strchr(text, '\''));)
		*quote = '"';

	cleanup_close int sealed = sealed_new(span_text(text));
	cleanup_close int log = memfd_create("log", MFD_CLOEXEC);
	pthread_t thread;
	int ends[2];

	forget_build();
	rig.requests = json_array();
	channel_pair(ends);
	play = (typeof(play)){ ends[0], -1, BUF_INIT(2 * MIB), BUF_INIT(16 * MIB), false, 0 };
	pthread_create(&thread, NULL, serve, NULL);

	int r = build_run(ends[1], sealed, log);

	close(ends[1]);
	pthread_join(thread, NULL);
	assert(rig.end.type == (r < 0 ? BUILD_FAIL : BUILD_FINISH));
	close(ends[0]);
	close_fd(&play.stream);
	buf_done(&play.in);
	buf_done(&play.input);
	read_log(log);
	return rig.story;
}
