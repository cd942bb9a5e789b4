/* The broker with two gateways. The stage's is the first. */
#include "supervisor/broker/tell.h"
#include "tests/broker/stage.h"

#define ID(link, count) ((uint64_t)(link) << ASK_COUNT_BITS | (count))
#define SECOND 1
#define SUCCESSOR (GATEWAYS_MAX + SECOND)

static int link_as(uint32_t number)
{
	cleanup_fds struct channel_fds ends = { .count = 1 };

	assert_int_equal(channel_pair(ends.fd), 0);
	core_says(&(struct core_msg){ CORE_LINK, .link = number }, &ends);
	return ends.fd[1];
}

static void second_says(int fd, enum broker_msg_type type, uint64_t id)
{
	struct broker_msg m = { type, id, caller, .run.command = "true" };

	assert_int_equal(channel_send(fd, broker_msg_fields, &m, NULL), 0);
	broker_hear_gateway(&broker, &broker.gateways.at[SECOND]);
	tend();
}

/* The id of its next answer, or 0. */
static uint64_t second_hears(int fd)
{
	cleanup_fds struct channel_fds fds = { .count = 0 };

	return channel_receive(fd, broker_msg_fields, &answer, &fds) == 0 ? answer.id : 0;
}

static void each_answer_goes_to_the_gateway_that_asked(void **state)
{
	cleanup_close int second = link_as(SECOND);

	(void)state;
	second_says(second, BROKER_ASK_RUN, ID(SECOND, 7));
	ask(BROKER_ASK_RUN, 7, "");
	offer(1, BASE, false);
	assert_int_equal(hear(), -EAGAIN);
	assert_int_equal(second_hears(second), ID(SECOND, 7));
	offer(2, BASE, false);
	assert_int_equal(second_hears(second), 0);
	expect_grant(7, 2, START_RESTORE);
}

static void gateway_that_goes_takes_only_its_own_requests(void **state)
{
	cleanup_close int second = link_as(SECOND);

	(void)state;
	second_says(second, BROKER_ASK_RUN, ID(SECOND, 7));
	second_says(second, BROKER_ASK_NODE, ID(SECOND, 8));
	ask(BROKER_ASK_RUN, 7, "");
	ask(BROKER_ASK_NODE, 8, "");
	assert_int_equal(core.queue.queue.count, 2);

	cleanup_close int successor = link_as(SUCCESSOR);

	assert_int_equal(core.queue.queue.count, 1);
	offer(1, BASE, false);
	expect_grant(7, 1, START_RESTORE);
	send_status(core.token);
	send_status(core.token);
	expect(BROKER_NODE, 8);
	tell_refusal(&broker, ID(SECOND, 9), &(struct refusal){ REFUSED_BUSY, "late" });
	assert_int_equal(second_hears(successor), 0);
	tell_refusal(&broker, ID(SUCCESSOR, 9), &(struct refusal){ REFUSED_BUSY, "in time" });
	assert_int_equal(second_hears(successor), ID(SUCCESSOR, 9));
}

static void gateway_cannot_ask_or_cancel_for_another(void **state)
{
	cleanup_close int second = link_as(SECOND);

	(void)state;
	ask(BROKER_ASK_RUN, 7, "");
	second_says(second, BROKER_ASK_RUN, 8);
	assert_int_equal(core.queue.queue.count, 1);
	second_says(second, BROKER_CANCEL, 7);
	assert_int_equal(core.queue.queue.count, 1);
	ask(BROKER_CANCEL, 7, "");
	assert_int_equal(core.queue.queue.count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		broker_test(each_answer_goes_to_the_gateway_that_asked),
		broker_test(gateway_that_goes_takes_only_its_own_requests),
		broker_test(gateway_cannot_ask_or_cancel_for_another),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
