#include "qemu-test/drive/talk.h"

#include <sys/random.h>

#include "lib/clock.h"
#include "lib/file.h"

#define READ_BYTES (256 * KIB)
#define SETTLE_US 200000

void put_setup(struct buf *out)
{
	static const struct agent_msg m = { .type = AGENT_SETUP, .context.user = "root" };

	check(agent_put(out, &m), "encode");
}

static void put_exec(struct buf *out, struct span argv)
{
	check(agent_put(out, &(struct agent_msg){ .type = AGENT_EXEC, .exec.argv = argv }),
	      "encode");
}

void put_command(struct buf *out, struct span argv)
{
	put_exec(out, argv);
	check(agent_put_mark(out, AGENT_END), "encode");
}

static void send_frames(struct guest *g, struct buf *out)
{
	check(write_all(g->agent, out->data, out->len), "write to the agent");
	buf_drop(out, out->len);
}

/* Returns how much output came before a frame of that type. */
static uint64_t await(struct guest *g, enum agent_msg_type type)
{
	static struct agent_msg m;
	uint64_t output_bytes = 0;

	for (;;) {
		int len = check(agent_take(buf_span(&g->in), &m), "the agent's frame");

		if (len == 0 &&
		    check(buf_read(&g->in, g->agent, READ_BYTES), "read the agent") == 0)
			die("the agent has closed its connection");
		if (len == 0)
			continue;
		buf_drop(&g->in, len);
		if (m.type == AGENT_FAILED)
			die("the agent failed: %s", m.problem.text);
		if (m.type == AGENT_EXIT && (m.exit.code || m.exit.signal))
			die("a command ended with %u, signal %u", m.exit.code, m.exit.signal);
		if (m.type == type)
			return output_bytes;
		output_bytes += m.type == AGENT_STDOUT ? m.data.len : 0;
	}
}

void talk_set_up(struct guest *g)
{
	cleanup_buf struct buf out = BUF_INIT(AGENT_FRAME_MAX);

	put_setup(&out);
	send_frames(g, &out);
	await(g, AGENT_HELLO);
	talk_seed(g);
	await(g, AGENT_DONE);
}

void talk_seed(struct guest *g)
{
	cleanup_buf struct buf out = BUF_INIT(AGENT_FRAME_MAX);
	struct agent_msg clock = { .type = AGENT_CLOCK, .realtime_ns = clock_ns(CLOCK_REALTIME) };
	struct agent_msg seed = { .type = AGENT_SEED, .seed.hostname = "peer" };

	check((int)getrandom(seed.seed.entropy, sizeof(seed.seed.entropy), 0), "getrandom");
	check(agent_put(&out, &clock) ?: agent_put(&out, &seed), "encode");
	send_frames(g, &out);
}

uint64_t talk_run(struct guest *g, struct span argv, uint64_t input_bytes)
{
	static const uint8_t zeros[AGENT_DATA_MAX];
	cleanup_buf struct buf out = BUF_INIT(AGENT_FRAME_MAX);

	put_exec(&out, argv);
	for (uint64_t sent = 0; sent < input_bytes; sent += sizeof(zeros)) {
		check(agent_put_data(&out, AGENT_DATA, span_of(zeros, sizeof(zeros))), "encode");
		send_frames(g, &out);
	}
	check(agent_put_mark(&out, AGENT_END), "encode");
	send_frames(g, &out);

	uint64_t output_bytes = await(g, AGENT_EXIT);

	await(g, AGENT_DONE);
	return output_bytes;
}

void talk_rehearse(struct guest *g)
{
	talk_run(g, REHEARSAL, 0);
	talk_run(g, TRUE, 0);
	close_fd(&g->agent);
	usleep(SETTLE_US);
}
