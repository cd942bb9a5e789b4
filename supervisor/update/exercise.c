#include "supervisor/update/exercise.h"

#include <stdio.h>
#include <sys/random.h>

#include "lib/file.h"
#include "lib/msg/agent_msg.h"
#include "lib/sha256.h"

#define CHALLENGE_BYTES 64
#define OUTPUT_MAX (4 * KIB)
#define SAID_MAX 100

/*
 * What init/settings/selftest.c left in memory and on the disk must have come through the snapshot.
 * Then each vCPU waits for a timer, and hashes the challenge from a file.
 */
static const char command[] = "sh\0-ec\0"
			      "cat >/challenge\n"
			      "sync\n"
			      "echo 1 >/proc/sys/vm/drop_caches\n"
			      "sha256sum -c /selftest.sums | grep -c ': OK$'\n"
			      "for cpu in $(seq 0 $(($(nproc) - 1))); do\n"
			      "	taskset -c $cpu sh -ec 'usleep 10000; sha256sum </challenge'\n"
			      "done";

static int ask(int agent, struct span challenge, struct error *err)
{
	static const struct agent_msg context = { AGENT_CONTEXT, .context.user = "root" };
	const struct agent_msg exec = { AGENT_EXEC,
					.exec.argv = span_of(command, sizeof(command)) };
	cleanup_buf struct buf out = BUF_INIT(AGENT_FRAME_MAX);
	int r = agent_put(&out, &context) ?: agent_put(&out, &exec);

	r = r ?: agent_put_data(&out, AGENT_DATA, challenge);
	r = r ?: agent_put_mark(&out, AGENT_END);
	r = r ?: write_all(agent, out.data, out.len);
	return r < 0 ? fail(err, r, "the sandbox took no command: %s", strerror(-r)) : 0;
}

/* Gathers both outputs, until the command has ended well. */
static int hear(int agent, struct buf *output, struct error *err)
{
	cleanup_buf struct buf in = BUF_INIT(AGENT_FRAME_MAX);
	static struct agent_msg m;

	for (;;) {
		int len = agent_take(buf_span(&in), &m);

		if (len == 0 && buf_read(&in, agent, AGENT_DATA_MAX) > 0)
			continue;
		if (len <= 0)
			return fail(err, -EIO, "the sandbox %s",
				    len < 0 ? "sent a bad message" : "ended before its command");
		if (m.type == AGENT_FAILED)
			return fail(err, -EIO, "the command did not start: %s", m.problem.text);
		if (m.type == AGENT_EXIT && (m.exit.code || m.exit.signal))
			return fail(err, -EIO, "the command failed: %.*s",
				    (int)MIN(output->len, SAID_MAX),
				    output->len ? (const char *)output->data : "");
		if (m.type == AGENT_EXIT)
			return 0;
		if ((m.type == AGENT_STDOUT || m.type == AGENT_STDERR) &&
		    buf_put(output, m.data.data, m.data.len) < 0)
			return fail(err, -EIO, "the command wrote over %llu KiB", OUTPUT_MAX / KIB);
		buf_drop(&in, len);
	}
}

int exercise_run(int agent, uint32_t cpus, struct error *err)
{
	cleanup_buf struct buf output = BUF_INIT(OUTPUT_MAX), wanted = BUF_INIT(OUTPUT_MAX);
	uint8_t challenge[CHALLENGE_BYTES];
	char digest[DIGEST_SIZE];
	int r;

	if (getrandom(challenge, sizeof(challenge), 0) != sizeof(challenge))
		return fail(err, -errno, "make a challenge: %m");
	sha256_of(span_of(challenge, sizeof(challenge)), digest);
	r = buf_put(&wanted, "2\n", 2);
	for (uint32_t i = 0; r == 0 && i < cpus; i++)
		r = buf_put(&wanted, digest, strlen(digest)) ?: buf_put(&wanted, "  -\n", 4);
	if (r < 0)
		return fail(err, r, "there is no memory for the test");
	if ((r = ask(agent, span_of(challenge, sizeof(challenge)), err)) < 0 ||
	    (r = hear(agent, &output, err)) < 0)
		return r;
	if (!span_equal(buf_span(&output), buf_span(&wanted)))
		return fail(err, -EIO,
			    "the sandbox lost what it had before its snapshot, or one of its %u "
			    "vCPUs gave a wrong answer",
			    cpus);
	return 0;
}
