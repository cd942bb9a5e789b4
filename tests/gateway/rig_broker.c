/* The rig's broker, and the far ends of the streams that it hands out. */
#include <poll.h>
#include <sys/socket.h>

#include "tests/gateway/rig.h"

const struct broker_msg *broker_expect_with(enum broker_msg_type type, struct channel_fds *fds)
{
	static struct broker_msg m;

	/* Outcomes and tallies come when they will, so only a test that expects one hears of it. */
	do {
		rig_await(rig_broker, POLLIN);
		assert_int_equal(channel_receive(rig_broker, broker_msg_fields, &m, fds), 0);
	} while ((m.type == BROKER_OUTCOME || m.type == BROKER_TALLY) && type != m.type);
	assert_int_equal(m.type, type);
	return &m;
}

const struct broker_msg *broker_expect(enum broker_msg_type type)
{
	return broker_expect_with(type, NULL);
}

bool broker_has_news(int within_ms)
{
	uint8_t type = 0;

	while (comes_within(rig_broker, POLLIN, within_ms)) {
		if (recv(rig_broker, &type, 1, MSG_PEEK) != 1 ||
		    (type != BROKER_OUTCOME && type != BROKER_TALLY))
			return true;
		broker_expect(type);
	}
	return false;
}

void broker_send_with(const struct broker_msg *m, const struct channel_fds *fds)
{
	rig_await(rig_broker, POLLOUT);
	assert_int_equal(channel_send(rig_broker, broker_msg_fields, m, fds), 0);
}

void broker_send(const struct broker_msg *m)
{
	broker_send_with(m, NULL);
}

void broker_send_with_stream(const struct broker_msg *m, struct sandbox *s)
{
	int agent[2], lease[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, agent), 0);
	assert_int_equal(pipe(lease), 0);

	cleanup_fds struct channel_fds fds = { .fd = { agent[1], lease[1] }, .count = GRANT_FDS };

	if (m->type == BROKER_SANDBOX) {
		close_fd(&fds.fd[GRANT_FD_LEASE]);
		fds.count = 1;
	}
	*s = (struct sandbox){ .agent = agent[0], .lease = lease[0], .in = TEST_BUF };
	assert_int_equal(channel_send(rig_broker, broker_msg_fields, m, &fds), 0);
}

void broker_open_transfer(enum broker_msg_type type, uint64_t id, struct sandbox *s)
{
	const struct broker_msg m = { .type = type, .id = id };
	int stream[2], outcome[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, stream), 0);
	assert_int_equal(channel_pair(outcome), 0);

	cleanup_fds struct channel_fds fds = { .fd = { stream[1], outcome[1] }, .count = 2 };

	*s = (struct sandbox){ .agent = stream[0], .lease = outcome[0], .in = TEST_BUF };
	assert_int_equal(channel_send(rig_broker, broker_msg_fields, &m, &fds), 0);
}

void broker_grant(uint64_t id, struct sandbox *s)
{
	broker_send_with_stream(&(struct broker_msg){ BROKER_GRANT, id,
						      .grant = { "dev1", "tiny", START_WARM, 0 } },
				s);
}

const struct broker_msg *broker_admit(struct sandbox *s)
{
	const struct broker_msg *ask = broker_expect(BROKER_ASK_ADMIN);

	broker_send_with_stream(&(struct broker_msg){ .type = BROKER_ADMIN, .id = ask->id }, s);
	return ask;
}

const struct broker_msg *broker_allow_as(struct sandbox *s, const struct sandbox_record *record)
{
	const struct broker_msg *ask = broker_expect(BROKER_ASK_USE);

	broker_send_with_stream(&(struct broker_msg){ BROKER_SANDBOX, ask->id, .sandbox = *record },
				s);
	return ask;
}

const struct broker_msg *broker_allow(struct sandbox *s)
{
	return broker_allow_as(s, &(struct sandbox_record){
					  .id = "dev1", .template = "tiny", .cpus = 2 });
}

void broker_serve(struct sandbox *s)
{
	broker_grant(broker_expect(BROKER_ASK_RUN)->id, s);
}

void sandbox_close(struct sandbox *s)
{
	if (s->in.max == 0)
		return;
	close_fd(&s->agent);
	close_fd(&s->lease);
	buf_done(&s->in);
}

void sandbox_expect(struct sandbox *s, const char *description)
{
	s->in.len = 0;
	rig_await(s->agent, POLLIN);
	assert_true(buf_read(&s->in, s->agent, MIB) > 0);
	assert_string_equal(describe(buf_span(&s->in)), description);
}

void sandbox_say(struct sandbox *s, struct buf *frames)
{
	while (frames->len > 0) {
		rig_await(s->agent, POLLOUT);

		ssize_t n = send(s->agent, frames->data, frames->len, MSG_DONTWAIT | MSG_NOSIGNAL);

		assert_true(n > 0);
		buf_drop(frames, n);
	}
}

void sandbox_finish(struct sandbox *s, const char *output)
{
	cleanup_buf struct buf frames = TEST_BUF;

	rig_await(s->agent, s->in.base ? POLLOUT : POLLIN); /* the command has arrived */
	say(&frames, AGENT_STDOUT, output);
	say_exit(&frames, 0, 0);
	say(&frames, AGENT_DONE, NULL);
	sandbox_say(s, &frames);
}

const char *server_read(struct sandbox *s)
{
	int n;

	s->in.len = 0;
	do
		rig_await(s->agent, POLLIN);
	while ((n = buf_read(&s->in, s->agent, MIB)) > 0);
	assert_int_equal(n, 0);
	assert_int_equal(buf_put(&s->in, "", 1), 0);
	return (const char *)s->in.data;
}

void server_reply(struct sandbox *s, enum admin_outcome outcome, struct span body)
{
	cleanup_buf struct buf bytes = TEST_BUF;

	assert_int_equal(
		wire_encode(admin_reply_fields, &(struct admin_reply){ outcome, body }, &bytes), 0);
	sandbox_say(s, &bytes);
	close_fd(&s->agent);
}

bool sandbox_leased(const struct sandbox *s)
{
	return !comes_within(s->lease, POLLIN, 0);
}

void sandbox_expect_release(const struct sandbox *s)
{
	rig_await(s->lease, POLLIN);
}
