/* The trial's command, against an agent that is played by a child process. */
#include "supervisor/update/exercise.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/file.h"
#include "lib/msg/agent_msg.h"
#include "lib/sha256.h"
#include "tests/support/test.h"

static struct error err;

static void hash_input(int fd, char digest[DIGEST_SIZE])
{
	struct buf in = BUF_INIT(AGENT_FRAME_MAX);
	static struct agent_msg m;
	struct sha256 sha;

	sha256_init(&sha);
	for (int len; (len = agent_take(buf_span(&in), &m)) == 0 || m.type != AGENT_END;
	     buf_drop(&in, len)) {
		if (len == 0 && buf_read(&in, fd, 4 * KIB) <= 0)
			_exit(1);
		if (len > 0 && m.type == AGENT_DATA)
			sha256_add(&sha, m.data.data, m.data.len);
	}
	sha256_finish(&sha, digest);
}

/* It has two vCPUs, of which so many answer well. A code below 0 is a guest that dies. */
static int run_against(int files_kept, int good_cpus, int code)
{
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);

	pid_t pid = fork();

	if (pid == 0) {
		struct buf out = BUF_INIT(AGENT_FRAME_MAX);
		char digest[DIGEST_SIZE], text[256];

		hash_input(ends[1], digest);
		snprintf(text, sizeof(text), "%d\n%s  -\n%s  -\n", files_kept, digest,
			 good_cpus == 2 ? digest : "00");
		agent_put_data(&out, AGENT_STDOUT, span_text(text));
		if (code >= 0)
			agent_put(&out, &(struct agent_msg){ AGENT_EXIT, .exit.code = code });
		_exit(write_all(ends[1], out.data, out.len) < 0);
	}
	close(ends[1]);

	int r = exercise_run(ends[0], 2, &err);

	close(ends[0]);
	waitpid(pid, NULL, 0);
	return r;
}

static void only_the_right_answer_from_every_vcpu_passes(void **state)
{
	(void)state;
	assert_int_equal(run_against(2, 2, 0), 0);
	assert_int_equal(run_against(1, 2, 0), -EIO);
	assert_int_equal(run_against(2, 1, 0), -EIO);
	assert_contains(err.text, "wrong answer");
	assert_int_equal(run_against(2, 2, 1), -EIO);
	assert_contains(err.text, "the command failed");
	assert_int_equal(run_against(2, 2, -1), -EIO);
	assert_contains(err.text, "ended before");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_right_answer_from_every_vcpu_passes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
