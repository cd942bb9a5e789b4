/* Telling a hang from slow work, and keeping a loss until a broker has heard of it. */
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "supervisor/core/jail/held_up.h"
#include "supervisor/core/pool/losses.h"
#include "tests/support/test.h"

static void silence_counts_only_while_no_work_is_done(void **state)
{
	struct pulse p = { 0 };

	(void)state;
	for (uint64_t work = 0; work < 100; work++)
		for (int round = 0; round < PULSE_SILENT_ROUNDS; round++)
			assert_false(pulse_missed(&p, work));
	assert_true(pulse_missed(&p, 99));
}

static void only_one_that_could_run_and_has_had_little_cpu_is_held_up(void **state)
{
	pid_t spinner = fork();

	(void)state;
	if (spinner == 0)
		for (;;)
			getppid();

	bool at_first = held_up(spinner, true);

	kill(spinner, SIGSTOP);
	waitpid(spinner, NULL, WUNTRACED);

	bool when_stopped = held_up(spinner, false);
	struct timespec used = { 0 };
	clockid_t clock;

	kill(spinner, SIGCONT);
	clock_getcpuclockid(spinner, &clock);
	while (held_up(spinner, false))
		usleep(50000);
	clock_gettime(clock, &used);

	bool anew = held_up(spinner, true);

	kill(spinner, SIGKILL);
	waitpid(spinner, NULL, 0);
	assert_true(at_first && !when_stopped && anew);
	assert_true(used.tv_sec >= HELD_UP_SPIN_S - 1);
	assert_false(held_up(spinner, true));
}

static size_t count_told(struct service *broker)
{
	static struct core_msg m;
	struct channel_fds fds;
	size_t count = 0;
	int ends[2];

	assert_int_equal(channel_pair(ends), 0);
	broker->channel.fd = ends[0];
	broker->serving = true;
	losses_tell(broker);
	while (channel_receive(ends[1], core_msg_fields, &m, &fds) == 0) {
		count += m.type == CORE_LOST && fds.count == 1 && strcmp(m.slot.why, "why") == 0;
		channel_fds_done(&fds);
	}
	broker->serving = false;
	close(ends[0]);
	close(ends[1]);
	return count;
}

static bool is_taken(struct service *broker)
{
	cleanup_close int standing = open("/dev/null", O_RDONLY | O_CLOEXEC);

	losses_keep(broker, &standing, "why");
	return standing < 0;
}

static void loss_is_told_to_each_broker_until_one_answers(void **state)
{
	struct service broker = { .channel.fd = -1 };

	(void)state;
	assert_true(is_taken(&broker) && is_taken(&broker));
	losses_tend(&broker);
	assert_int_equal(count_told(&broker), 2);
	broker.pings_answered = broker.pings - 1;
	losses_tend(&broker);
	assert_int_equal(count_told(&broker), 1);
	broker.pings_answered = broker.pings;
	losses_tend(&broker);
	assert_int_equal(count_told(&broker), 0);

	for (int i = 0; i < LOSSES_MAX; i++)
		assert_true(is_taken(&broker));
	assert_false(is_taken(&broker));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(silence_counts_only_while_no_work_is_done),
		cmocka_unit_test(only_one_that_could_run_and_has_had_little_cpu_is_held_up),
		cmocka_unit_test(loss_is_told_to_each_broker_until_one_answers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
