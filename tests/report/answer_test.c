#include "supervisor/report/answer.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/msg/admin.h"
#include "tests/support/temp_dir.h"

static unsigned int alarm_s;

unsigned int alarm(unsigned int seconds)
{
	alarm_s = seconds;
	return 0;
}

/* Runs a kiln-report whose request ends, or else whose time does. Returns the length of its reply. */
static size_t ask(bool in_time)
{
	cleanup_buf struct buf reply = BUF_INIT(ADMIN_REPLY_MAX);
	int ends[2], status;

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
	answer_set_deadline();

	pid_t pid = fork();

	assert_true(pid >= 0);
	if (pid == 0)
		_exit(dup2(ends[1], STDIN_FILENO) < 0 || answer_request(false) < 0 ? 2 : 0);
	close(ends[1]);
	assert_int_equal(in_time ? shutdown(ends[0], SHUT_WR) : kill(pid, SIGALRM), 0);
	assert_int_equal(read_all(ends[0], &reply), 0);
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_true(WIFEXITED(status) && WEXITSTATUS(status) == !in_time);
	close(ends[0]);
	return reply.len;
}

static void request_has_a_minute_and_then_gets_no_reply(void **state)
{
	(void)state;
	assert_true(ask(true) > 0);
	assert_int_equal(alarm_s, 60);
	assert_int_equal(ask(false), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		temp_dir_test(request_has_a_minute_and_then_gets_no_reply),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
