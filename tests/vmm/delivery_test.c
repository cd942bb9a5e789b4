#include "supervisor/vmm/snapshot/delivery.h"

#include <poll.h>

#include "lib/msg/channel.h"
#include "tests/support/test.h"

static int ends[2], waited_ms, answers_at_ms;

/* No time passes. The depot gives its word when so much would have. */
int poll(struct pollfd *fds, nfds_t nfds, int timeout)
{
	static const struct vmm_msg finish = { .type = VMM_FINISH };

	(void)fds;
	(void)nfds;
	waited_ms += timeout;
	return waited_ms >= answers_at_ms &&
	       channel_send(ends[1], vmm_msg_fields, &finish, NULL) == 0;
}

static int conclude(uint64_t sent_bytes, int answer_ms, struct error *err)
{
	struct delivery d = DELIVERY_INIT;

	assert_int_equal(channel_pair(ends), 0);
	d.channel = ends[0];
	d.sent_bytes = sent_bytes;
	waited_ms = 0;
	answers_at_ms = answer_ms;

	int r = delivery_conclude(&d, err);

	close(ends[0]);
	close(ends[1]);
	return r;
}

static void depot_has_a_minute_and_longer_for_a_large_save(void **state)
{
	struct error err;

	(void)state;
	assert_int_equal(conclude(0, 60000, &err), 1);
	assert_int_equal(conclude(0, 60001, &err), -ETIMEDOUT);
	assert_contains(err.text, "for 60 s");
	assert_int_equal(conclude(GIB, 92768, &err), 1);
	assert_int_equal(conclude(GIB, 92769, &err), -ETIMEDOUT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(depot_has_a_minute_and_longer_for_a_large_save),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
