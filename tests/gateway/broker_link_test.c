/* What the gateway leaves out of its messages to the broker. */
#include "lib/msg/outcome_msg.h"
#include "supervisor/gateway/call/ask_form.h"
#include "tests/support/test.h"

static const struct peer peer = { .tenant = "dev" };
static struct broker_msg m;
static uint8_t bytes[OUTCOME_OUTPUT_MAX];

static void deed_is_left_out_when_the_network_and_the_policy_need_its_room(void **state)
{
	struct ask ask = { .type = BROKER_ASK_RUN,
			   .peer = &peer,
			   .template = "",
			   .command = "",
			   .wish = span_of(bytes, 30 * KIB),
			   .policy = span_of(bytes, 10 * KIB) };

	(void)state;
	for (int past = 0; past < 2; past++) {
		ask.deed = span_of(bytes, 8 * KIB + past);
		ask_word(&ask, &m);
		assert_int_equal(m.deed.len, past ? 0 : 8 * KIB);
		assert_int_equal(m.wish.len + m.policy.len, 40 * KIB);
	}
}

static void tell_outcome(uint8_t number)
{
	bytes[0] = number;
	broker_link_tell_outcome(&peer, span_of(bytes, sizeof(bytes)));
}

/* Returns how many there are. Their numbers count up from 0. */
static size_t hear_outcomes(uv_loop_t *loop, int channel)
{
	for (size_t count = 0;; count++) {
		uv_run(loop, UV_RUN_NOWAIT);
		if (channel_receive(channel, broker_msg_fields, &m, NULL) == -EAGAIN)
			return count;
		assert_int_equal(m.type, BROKER_OUTCOME);
		assert_int_equal(m.body.data[0], count);
	}
}

static void only_so_many_outcomes_wait_for_a_broker(void **state)
{
	uv_loop_t loop;
	int ends[2];

	(void)state;
	assert_int_equal(uv_loop_init(&loop), 0);
	assert_int_equal(channel_pair(ends), 0);
	broker_link_init(&loop);
	for (int i = 0; i < 100; i++)
		tell_outcome(i);
	broker_link_replace(ends[1], 0);
	/* Each counts its peer, and a few words that are too few to matter here. */
	assert_int_equal(hear_outcomes(&loop, ends[0]), 4 * MIB / (sizeof(bytes) + sizeof(peer)));
	tell_outcome(0);
	assert_int_equal(hear_outcomes(&loop, ends[0]), 1);
	broker_link_done();
	uv_run(&loop, UV_RUN_DEFAULT);
	assert_int_equal(uv_loop_close(&loop), 0);
	close(ends[0]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(deed_is_left_out_when_the_network_and_the_policy_need_its_room),
		cmocka_unit_test(only_so_many_outcomes_wait_for_a_broker),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
