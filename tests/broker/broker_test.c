/* Runs, their queue, and the requests of operators. */
#include "tests/broker/stage.h"

static void oldest_warm_slot_is_granted_once_without_asking_core(void **state)
{
	(void)state;
	offer(1, TINY, false);
	offer(2, BASE, false);
	offer(3, BASE, false);
	ask(BROKER_ASK_RUN, 7, "");
	expect_grant(7, 2, START_WARM);
	assert_string_equal(answer.grant.template, "base");
	assert_string_equal(logbook_last("command"), "true");
	assert_false(lease_is_closed(2));
	ask(BROKER_ASK_RUN, 8, "base");
	expect_grant(8, 3, START_WARM);
	/* The gateway's copy was the only one. */
	assert_true(lease_is_closed(2));
	ask(BROKER_ASK_RUN, 9, "base");
	assert_int_equal(hear(), -EAGAIN);
	assert_int_equal(core.questions, 0);
}

static void queue_is_served_in_order_for_each_template(void **state)
{
	(void)state;
	ask(BROKER_ASK_RUN, 7, "tiny");
	ask(BROKER_ASK_RUN, 8, "base");
	ask(BROKER_ASK_RUN, 9, "tiny");
	assert_memory_equal(&core.queue.queue, ((uint32_t[]){ 3, TINY, BASE, TINY }), 16);
	offer(1, TINY, false);
	expect_grant(7, 1, START_RESTORE);
	assert_memory_equal(&core.queue.queue, ((uint32_t[]){ 2, BASE, TINY }), 12);
	offer(2, TINY, true);
	expect_grant(9, 2, START_BOOT);
	offer(3, BASE, false);
	expect_grant(8, 3, START_RESTORE);
	assert_int_equal(core.queue.queue.count, 0);
	assert_int_equal(tend(), -1);
}

static void cancelled_request_gets_no_slot_and_no_answer(void **state)
{
	(void)state;
	ask(BROKER_ASK_RUN, 7, "");
	ask(BROKER_ASK_RUN, 8, "");
	ask(BROKER_CANCEL, 7, "");
	ask(BROKER_CANCEL, 99, "");
	assert_int_equal(core.queue.queue.count, 1);
	offer(1, BASE, false);
	expect_grant(8, 1, START_RESTORE);
	assert_int_equal(hear(), -EAGAIN);
}

static void full_pool_refuses_when_the_wait_is_up_and_no_sooner(void **state)
{
	(void)state;
	core.node.templates[TINY].slots[SLOT_BUSY] = 1;
	ask(BROKER_ASK_RUN, 7, "");
	assert_int_equal(tend(), TIMEOUT_MS);
	pass_time(TIMEOUT_MS - 1);
	send_status(0);
	assert_int_equal(hear(), -EAGAIN);
	pass_time(1);
	expect_refusal(7, REFUSED_POOL_FULL, true, "pool.queue_timeout");
	assert_int_equal(core.queue.queue.count, 0);
}

static void request_with_room_waits_on_for_its_bake_but_not_for_ever(void **state)
{
	(void)state;
	core.node.templates[BASE].state = TEMPLATE_BAKING;
	ask(BROKER_ASK_RUN, 7, "base");
	ask(BROKER_ASK_RUN, 8, "tiny");
	pass_time(TIMEOUT_MS);
	expect_refusal(8, REFUSED_POOL_FULL, true, "no slot of tiny");
	assert_in_range(tend(), 1, TIMEOUT_MS);
	pass_time(QUEUE_TIMEOUT_MAX_MS - TIMEOUT_MS - 1000);
	assert_int_equal(hear(), -EAGAIN);
	pass_time(1000);
	expect_refusal(7, REFUSED_NOT_READY, true, "still baking");
}

static void request_past_the_queues_limit_is_refused_at_once(void **state)
{
	(void)state;
	for (int id = 0; id <= QUEUE_MAX; id++)
		ask(BROKER_ASK_RUN, id, "");
	expect_refusal(QUEUE_MAX, REFUSED_POOL_FULL, true, "queue of 1024");
	assert_int_equal(core.queue.queue.count, QUEUE_MAX);
}

static void unknown_or_failed_template_is_refused_by_name(void **state)
{
	(void)state;
	ask(BROKER_ASK_RUN, 7, "huge");
	expect_refusal(7, REFUSED_NO_TEMPLATE, false, "no \"huge\"; this node has base, tiny");
	ask(BROKER_ASK_RUN, 8, "tiny");
	core.node.templates[TINY] = (struct template_status){ "tiny", TEMPLATE_FAILED,
							      .problem = "why" };
	send_status(0);
	expect_refusal(8, REFUSED_NOT_READY, true, "tiny failed: why");
	ask(BROKER_ASK_RUN, 9, "tiny");
	expect_refusal(9, REFUSED_NOT_READY, true, "tiny failed: why");
}

static void reclaimed_or_dead_slot_is_not_granted_and_a_granted_one_is_not_reclaimed(void **state)
{
	(void)state;
	for (int serial = 1; serial <= 3; serial++)
		offer(serial, BASE, false);
	core_says(&(struct core_msg){ CORE_RECLAIM, .slot.serial = 1 }, NULL);
	assert_true(lease_is_closed(1));
	close_fd(&core.slots[2].fd[GRANT_FD_AGENT]);
	ask(BROKER_ASK_RUN, 7, "");
	expect_grant(7, 3, START_WARM);
	assert_true(lease_is_closed(2));
	core_says(&(struct core_msg){ CORE_RECLAIM, .slot.serial = 3 }, NULL);
	assert_false(lease_is_closed(3));
}

static void certificate_that_expires_on_an_open_connection_gets_nothing_more(void **state)
{
	(void)state;
	offer(1, BASE, false);
	pass_time(EXPIRY_S * 1000);
	ask(BROKER_ASK_RUN, 7, "");
	expect_grant(7, 1, START_WARM);
	ask(BROKER_ASK_RUN, 8, "");
	pass_time(1000);
	offer(2, BASE, false);
	expect_refusal(8, REFUSED_EXPIRED, false, "expired");
	ask(BROKER_ASK_RUN, 9, "");
	expect_refusal(9, REFUSED_EXPIRED, false, "expired");
	ask(BROKER_ASK_NODE, 10, "");
	send_status(core.token);
	expect_refusal(10, REFUSED_EXPIRED, false, "expired");
	assert_false(lease_is_closed(2));
}

static void run_that_cannot_be_recorded_is_refused_and_keeps_the_slot(void **state)
{
	(void)state;
	offer(1, BASE, false);
	logbook_set_full(true);
	ask(BROKER_ASK_RUN, 7, "");
	ask(BROKER_ASK_NODE, 8, "");
	send_status(core.token);
	logbook_set_full(false);
	expect_refusal(7, REFUSED_UNRECORDED, true, "audit log");
	expect(BROKER_NODE, 8);
	assert_contains(answer.warning, "audit log cannot be written");
	assert_int_equal(core.taken, 0);
	ask(BROKER_ASK_RUN, 9, "");
	expect_grant(9, 1, START_WARM);
}

static void status_is_never_older_than_its_question(void **state)
{
	(void)state;
	for (int id = 7; id <= 9; id++)
		ask(BROKER_ASK_NODE, id, "");
	send_status(0);
	assert_int_equal(core.questions, 1);
	assert_int_equal(hear(), -EAGAIN);
	send_status(core.token);
	expect(BROKER_NODE, 7);
	assert_int_equal(hear(), -EAGAIN);
	core.node.uptime_ms = 42;
	send_status(core.token);
	expect(BROKER_NODE, 8);
	expect(BROKER_NODE, 9);
	assert_int_equal(answer.node.uptime_ms, 42);
	assert_int_equal(core.questions, 2);
}

static void new_gateway_inherits_the_slots_and_none_of_the_requests(void **state)
{
	(void)state;
	offer(1, BASE, false);
	ask(BROKER_ASK_RUN, 7, "tiny");
	close_fd(&gateway);
	broker_hear_gateway(&broker, broker.gateways.at);
	tend();
	assert_int_equal(core.queue.queue.count, 0);
	link_gateway();
	ask(BROKER_ASK_RUN, 7, "tiny");
	link_gateway();
	offer(2, TINY, false);
	ask(BROKER_GRANT, 7, "");
	assert_int_equal(hear(), -EAGAIN);
	ask(BROKER_ASK_RUN, 7, "");
	expect_grant(7, 1, START_WARM);
}

static void nonsense_from_core_or_its_end_stops_the_broker(void **state)
{
	static const struct core_msg bad[] = { { .type = CORE_OFFER },
					       { .type = CORE_LINK },
					       { .type = CORE_TRUST },
					       { .type = CORE_TAKEN } };

	(void)state;
	for (size_t i = 0; i <= ARRAY_LEN(bad); i++) {
		broker.broken = false;
		if (i < ARRAY_LEN(bad))
			channel_send(core.fd, core_msg_fields, &bad[i], NULL);
		else
			close_fd(&core.fd);
		broker_hear_core(&broker);
		assert_true(broker.broken);
	}
}

static void nothing_is_allowed_without_a_trust_that_can_be_read(void **state)
{
	int fd = broker.core_fd;

	(void)state;
	broker_done(&broker);
	broker_init(&broker, fd, &logbook);
	send_status(0);
	link_gateway();
	offer(1, BASE, false);
	strcpy(caller.role, "operator");
	for (int round = 0; round < 2; round++) {
		ask(BROKER_ASK_RUN, 7, "");
		expect_refusal(7, REFUSED_NOT_READY, true, "revoked");
		ask(BROKER_ASK_ADMIN, 8, "");
		expect_refusal(8, REFUSED_NOT_READY, true, "revoked");
		ask(BROKER_ASK_NODE, 9, "");
		send_status(core.token);
		expect_refusal(9, REFUSED_NOT_READY, true, "revoked");
		send_trust(NULL);
		send_trust_bytes(span_text("nonsense"));
	}
	send_trust(NULL);
	ask(BROKER_ASK_RUN, 7, "");
	expect_grant(7, 1, START_WARM);
}

static void revocation_takes_its_holders_requests_out_of_the_queue_and_no_others(void **state)
{
	(void)state;
	ask(BROKER_ASK_RUN, 7, "");
	strcpy(caller.serial, "0b");
	ask(BROKER_ASK_RUN, 8, "");
	send_trust("0a");
	expect_refusal(7, REFUSED_REVOKED, false, "revoked");
	assert_int_equal(core.queue.queue.count, 1);
	offer(1, BASE, false);
	expect_grant(8, 1, START_RESTORE);
	strcpy(caller.serial, "0a");
	ask(BROKER_ASK_RUN, 9, "");
	expect_refusal(9, REFUSED_REVOKED, false, "revoked");
}

static void operators_stream_joins_the_gateway_to_core_and_nobody_else(void **state)
{
	char byte;

	(void)state;
	ask(BROKER_ASK_ADMIN, 7, "");
	expect_refusal(7, REFUSED_FORBIDDEN, false, "role operator");
	assert_int_equal(core.stream.count, 0);
	strcpy(caller.role, "operator");
	ask(BROKER_ASK_ADMIN, 8, "");
	expect(BROKER_ADMIN, 8);
	assert_int_equal(core.admin.admin.action, ADMIN_REVOKE);
	assert_string_equal(core.admin.admin.peer.serial, "0a");
	assert_string_equal(logbook_last("detail"), "what");
	assert_int_equal(write(granted.fd[ADMIN_FD_STREAM], "x", 1), 1);
	assert_int_equal(recv(core.stream.fd[0], &byte, 1, MSG_DONTWAIT), 1);
	channel_fds_done(&core.stream);
	assert_int_equal(recv(granted.fd[ADMIN_FD_STREAM], &byte, 1, MSG_DONTWAIT), 0);
}

static void only_so_many_streams_are_open_and_refusals_take_none(void **state)
{
	int leases[ADMIN_OPEN_MAX];

	(void)state;
	for (int i = 0; i < ADMIN_OPEN_MAX; i++) {
		strcpy(caller.role, "client");
		ask(BROKER_ASK_ADMIN, 7, "");
		expect_refusal(7, REFUSED_FORBIDDEN, false, "role operator");
		strcpy(caller.role, "operator");
		ask(BROKER_ASK_ADMIN, 7, "");
		expect(BROKER_ADMIN, 7);
		leases[i] = take_fd(&granted.fd[ADMIN_FD_LEASE]);
	}
	ask(BROKER_ASK_ADMIN, 8, "");
	expect_refusal(8, REFUSED_BUSY, true, "16 requests");
	close_fd(&leases[3]);
	ask(BROKER_ASK_ADMIN, 9, "");
	expect(BROKER_ADMIN, 9);
	for (int i = 0; i < ADMIN_OPEN_MAX; i++)
		close_fd(&leases[i]);
}

static void removed_template_is_not_found_even_by_those_who_waited_for_it(void **state)
{
	(void)state;
	ask(BROKER_ASK_RUN, 7, "base");
	ask(BROKER_ASK_RUN, 8, "tiny");
	core.node.templates[BASE].state = TEMPLATE_UNUSED;
	send_status(0);
	expect_refusal(7, REFUSED_NO_TEMPLATE, false, "no \"base\"; this node has tiny");
	assert_string_equal(logbook_last("template"), "base");
	assert_int_equal(core.queue.queue.count, 1);
	ask(BROKER_ASK_RUN, 9, "base");
	expect_refusal(9, REFUSED_NO_TEMPLATE, false, "this node has tiny");

	/* Nor does one get the template that has taken its index. */
	strcpy(core.node.templates[TINY].name, "other");
	send_status(0);
	expect_refusal(8, REFUSED_NO_TEMPLATE, false, "no \"tiny\"");
	ask(BROKER_ASK_RUN, 9, "other");
	core.node.templates[BASE] = core.node.templates[TINY];
	strcpy(core.node.templates[TINY].name, "third");
	send_status(0);
	expect_refusal(9, REFUSED_NOT_READY, true, "replaced");
}

static void node_that_cannot_start_says_why_at_once(void **state)
{
	(void)state;
	strcpy(core.node.problem, "no disk");
	core.node.templates[BASE].state = TEMPLATE_BAKING;
	send_status(0);
	ask(BROKER_ASK_RUN, 7, "");
	expect_refusal(7, REFUSED_NOT_READY, true, "no disk");
	offer(1, TINY, false);
	ask(BROKER_ASK_RUN, 8, "tiny");
	expect_grant(8, 1, START_WARM);
	core.node = (struct node_status){ .problem = "no disk" };
	send_status(0);
	ask(BROKER_ASK_RUN, 9, "");
	expect_refusal(9, REFUSED_NOT_READY, true, "no disk");
	core.node.problem[0] = '\0';
	send_status(0);
	ask(BROKER_ASK_RUN, 9, "tiny");
	expect_refusal(9, REFUSED_NOT_READY, true, "still starting");
}

/* Every text is as long, and every list as full, as its field allows. */
static void largest_status_passes_from_core_to_the_gateway(void **state)
{
	struct node_status *n = &core.node;

	(void)state;
#define FILL(text) memset(text, 'x', sizeof(text) - 1)
	FILL(n->name), FILL(n->default_template), FILL(n->problem), FILL(n->state.warning);
	FILL(n->identity.problem), FILL(n->identity.warning), FILL(n->identity.fingerprint);
	FILL(n->machine.cpu), FILL(n->machine.kernel), FILL(n->machine.smt);
	FILL(n->machine.watchdog), FILL(n->network.problem), FILL(logbook.trouble.text);
	for (n->template_count = 0; n->template_count < TEMPLATES_MAX; n->template_count++) {
		FILL(n->templates[n->template_count].name);
		FILL(n->templates[n->template_count].problem);
	}
	for (uint32_t *i = &n->network.address_count; *i < ADDRESSES_MAX; ++*i) {
		FILL(n->network.addresses[*i].interface);
		FILL(n->network.addresses[*i].address);
	}
	for (uint32_t *i = &n->machine.vulnerability_count; *i < VULNERABILITIES_MAX; ++*i) {
		FILL(n->machine.vulnerabilities[*i].name);
		FILL(n->machine.vulnerabilities[*i].state);
	}
	ask(BROKER_ASK_NODE, 7, "");
	send_status(core.token);
	expect(BROKER_NODE, 7);
	assert_int_equal(answer.node.machine.vulnerability_count, VULNERABILITIES_MAX);
	assert_string_equal(answer.warning, logbook.trouble.text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		broker_test(oldest_warm_slot_is_granted_once_without_asking_core),
		broker_test(queue_is_served_in_order_for_each_template),
		broker_test(cancelled_request_gets_no_slot_and_no_answer),
		broker_test(full_pool_refuses_when_the_wait_is_up_and_no_sooner),
		broker_test(request_with_room_waits_on_for_its_bake_but_not_for_ever),
		broker_test(request_past_the_queues_limit_is_refused_at_once),
		broker_test(unknown_or_failed_template_is_refused_by_name),
		broker_test(
			reclaimed_or_dead_slot_is_not_granted_and_a_granted_one_is_not_reclaimed),
		broker_test(certificate_that_expires_on_an_open_connection_gets_nothing_more),
		broker_test(run_that_cannot_be_recorded_is_refused_and_keeps_the_slot),
		broker_test(status_is_never_older_than_its_question),
		broker_test(new_gateway_inherits_the_slots_and_none_of_the_requests),
		broker_test(nonsense_from_core_or_its_end_stops_the_broker),
		broker_test(nothing_is_allowed_without_a_trust_that_can_be_read),
		broker_test(revocation_takes_its_holders_requests_out_of_the_queue_and_no_others),
		broker_test(operators_stream_joins_the_gateway_to_core_and_nobody_else),
		broker_test(only_so_many_streams_are_open_and_refusals_take_none),
		broker_test(removed_template_is_not_found_even_by_those_who_waited_for_it),
		broker_test(node_that_cannot_start_says_why_at_once),
		broker_test(largest_status_passes_from_core_to_the_gateway),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
