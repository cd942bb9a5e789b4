#include <assert.h>

#include "tests/vmm/checks.h"

static void put_command(struct buf *script, const char *name)
{
	struct agent_msg m = { .type = AGENT_EXEC, .exec.argv = span_of(name, strlen(name) + 1) };

	assert(agent_put(script, &m) == 0 && agent_put_mark(script, AGENT_END) == 0);
}

struct vmm_msg sample_start(enum vmm_mode mode, bool rehearse)
{
	static struct buf setup, prepare, rehearsal;
	struct vmm_msg m = { .type = VMM_START,
			     .start = { .mode = mode, .rehearse = rehearse, .sandbox = "box1" } };

	if (!setup.len) {
		setup = prepare = rehearsal = TEST_BUF;
		assert(agent_put(&setup, &(struct agent_msg){ .type = AGENT_SETUP }) == 0);
		put_command(&prepare, "prep");
		put_command(&rehearsal, "one");
		put_command(&rehearsal, "two");
	}
	m.start.spec.setup = buf_span(&setup);
	m.start.spec.prepare = buf_span(&prepare);
	m.start.spec.rehearse = buf_span(&rehearsal);
	return m;
}

struct tally {
	unsigned int requests;
	unsigned int answers;
	unsigned int seeds;
	bool bad; /* the agent has said that something failed */
};

/* Empties a buffer of whole frames. Returns 0, or an error if one is not valid. */
static int count_frames(struct buf *frames, struct tally *t)
{
	struct agent_msg m;
	int len;

	while ((len = agent_take(buf_span(frames), &m)) > 0) {
		t->requests += m.type == AGENT_SETUP || m.type == AGENT_SEED ||
			       m.type == AGENT_EXEC;
		t->seeds += m.type == AGENT_SEED;
		t->answers += m.type == AGENT_HELLO || m.type == AGENT_DONE;
		t->bad |= m.type == AGENT_FAILED ||
			  (m.type == AGENT_HELLO && m.version != AGENT_VERSION) ||
			  (m.type == AGENT_EXIT && (m.exit.code || m.exit.signal));
		buf_drop(frames, len);
	}
	return len;
}

/* Mostly a frame that an agent could send, and now and then any bytes at all. */
static void put_answer(struct cursor *c, bool greeting, struct buf *out)
{
	const uint32_t types[] = { AGENT_STDOUT, AGENT_STDERR, AGENT_EXIT, AGENT_FAILED };
	uint32_t shape = draw(c, 1);
	struct agent_msg m = { .type = greeting ? AGENT_HELLO : AGENT_DONE };
	struct span bytes = span_of("", 0);

	if (shape >= 0xc0)
		m.type = types[shape % ARRAY_LEN(types)];
	if (shape >= 0xf8 || m.type == AGENT_STDOUT || m.type == AGENT_STDERR) {
		size_t len = draw(c, 1);

		cursor_take(c, MIN(len, c->left), &bytes);
		m.data = bytes;
	} else if (m.type == AGENT_EXIT) {
		m.exit.code = shape & 4;
		m.exit.signal = shape & 8;
	} else if (m.type == AGENT_HELLO) {
		m.version = AGENT_VERSION + (shape == 0xbf);
	}
	assert((shape >= 0xf8 ? buf_put(out, bytes.data, bytes.len) : agent_put(out, &m)) == 0);
}

int check_warmup(struct span answers)
{
	const unsigned int requests[] = { [VMM_BAKE] = 3, [VMM_RESTORE] = 1, [VMM_BOOT] = 2 };
	cleanup_buf struct buf in = TEST_BUF, out = TEST_BUF, heard = TEST_BUF;
	struct cursor c = cursor_of(answers);
	uint32_t choice = draw(&c, 1), mode = choice % ARRAY_LEN(requests);
	bool rehearse = choice & 0x80;
	struct vmm_msg start = sample_start(mode, rehearse);
	struct tally host = { 0 }, agent = { 0 };
	struct error err = { "" };
	struct warmup w;
	int r;

	warmup_init(&w, &start);
	for (;;) {
		r = warmup_advance(&w, &in, &out, &err);
		assert(count_frames(&out, &host) == 0 && out.len == 0);

		bool good = count_frames(&heard, &agent) == 0 && !agent.bad;

		assert(good || r < 0);
		if (r != 0)
			break;
		assert(host.requests == agent.answers + 1);
		if (c.left == 0)
			break;

		size_t before = in.len;

		put_answer(&c, w.step == WARMUP_SETUP, &in);
		buf_put(&heard, in.data + before, in.len - before);
	}
	if (r == 1) {
		assert(host.requests == requests[mode] + (rehearse ? 2 : 0));
		assert(agent.answers == host.requests && host.seeds == 1);
	} else if (r < 0) {
		assert(r == -EIO || r == -EPROTO || r == -EBADMSG || r == -EMSGSIZE);
		assert(err.text[0]);
	}
	return r;
}
