/* Wishes in the broker: what is admitted, what each egress is told, and what is recorded. */
#include "lib/aws/role_msg.h"
#include "lib/egress/link_msg.h"
#include "supervisor/broker/network/issuer.h"
#include "supervisor/broker/network/links.h"
#include "supervisor/broker/network/order.h"
#include "supervisor/broker/network/vault.h"
#include "tests/broker/stage.h"

#define STRINGS(text) span_of(text, sizeof(text))
#define assert_strings(span, text) assert_true(span_equal(span, STRINGS(text)))
#define assert_text(span, text) assert_true(span_equal(span, span_text(text)))
#define network_test(name) cmocka_unit_test_setup_teardown(name, start_open, stop_open)
#define ROLE "arn:aws:iam::123456789012:role/r"

static struct vault vault;
static struct egress_ceiling ceiling;
static struct egress_wish wish;
static struct egress_order order;
static struct egress_view view;
static struct buf order_bytes = { .max = ORDER_BYTES_MAX };
static int egresses[SERIALS];
static uint64_t last_id;

/* The real one needs the broker's jail, and has tests of its own. */
int issuer_get(struct span *cert, struct span *key, struct error *err)
{
	(void)err;
	*cert = span_text("cert");
	*key = span_text("key");
	return 0;
}

static void send_ceiling(void)
{
	cleanup_buf struct buf bytes = BUF_INIT(CEILING_BYTES_MAX);

	assert_int_equal(wire_encode(egress_ceiling_fields, &ceiling, &bytes), 0);

	cleanup_fds struct channel_fds fds = { { sealed_new(buf_span(&bytes)) }, 1 };

	core_says(&(struct core_msg){ .type = CORE_CEILING }, &fds);
}

static int start_open(void **state)
{
	struct error err;

	if (start(state) < 0 || mkdir("secrets", 0700) < 0 ||
	    vault_open(&vault, open("secrets", O_RDONLY | O_CLOEXEC), &err) < 0)
		return -1;
	broker.vault = &vault;
	ceiling = (struct egress_ceiling){ STRINGS("*.test"), STRINGS("free.test"),
					   .limits = { 100, 200, 0, 5000 },
					   .aws = { "https://sts.test", "here", "" } };
	wish = (struct egress_wish){ .allow = STRINGS("a.test") };
	memset(egresses, -1, sizeof(egresses));
	send_ceiling();
	return 0;
}

static int stop_open(void **state)
{
	for (size_t i = 0; i < SERIALS; i++)
		close_fd(&egresses[i]);
	close(vault.dir);
	vault_close(&vault);
	return stop(state);
}

static void store(const char *tenant, const char *name, const char *value, const char *role)
{
	struct secret s = { .hosts = STRINGS("a.test"), .value = span_text(value) };
	struct error err;

	strcpy(s.tenant, tenant);
	strcpy(s.name, name);
	strcpy(s.role, role);
	strcpy(s.header, role[0] ? "" : "X-Key");
	assert_int_equal(vault_put(&vault, &s, &err), 0);
	links_refresh(&broker, tenant);
}

static struct credential *want(const char *name)
{
	struct credential *c = &wish.credentials[wish.credential_count++];

	*c = (struct credential){ .stored = true };
	strcpy(c->name, name);
	return c;
}

static void want_own(enum credential_kind kind, const char *name, const char *value)
{
	struct credential *c = want(name);

	c->kind = kind;
	c->stored = false;
	c->hosts = STRINGS("a.test");
	c->value = span_text(value);
	strcpy(c->header, "X-Key");
}

static void say_with(struct broker_msg *m, const struct egress_wish *w)
{
	cleanup_buf struct buf bytes = BUF_INIT(WISH_BYTES_MAX);

	assert_true(!w || wire_encode(egress_wish_fields, w, &bytes) == 0);
	m->id = ++last_id;
	m->peer = caller;
	m->wish = buf_span(&bytes);
	gateway_says(m);
}

static void ask_run(const struct egress_wish *w)
{
	say_with(&(struct broker_msg){ .type = BROKER_ASK_RUN }, w);
}

static void run(uint64_t serial, const struct egress_wish *w)
{
	offer(serial, BASE, false);
	ask_run(w);
	expect(BROKER_GRANT, last_id);
}

static void run_is_refused(enum refusal_reason reason, const char *cause)
{
	ask_run(&wish);
	expect_refusal(last_id, reason, false, cause);
	assert_int_equal(core.queue.queue.count, 0);
}

static void create(void)
{
	offer(1, BASE, false);
	say_with(&(struct broker_msg){ BROKER_ASK_CREATE, .order.life_ms = SANDBOX_LIFE_MAX_MS },
		 &wish);
	assert_int_equal(hear(), 0);
	say_with(&(struct broker_msg){ BROKER_ASK_KEEP, .create_id = last_id }, NULL);
	expect(BROKER_SANDBOX, last_id);
}

static void ask_change(uint32_t parts)
{
	say_with(&(struct broker_msg){ BROKER_ASK_USE,
				       .use = { USE_NETWORK_SET, .pass.sandbox = "slot1",
						.wish_parts = parts } },
		 &wish);
}

static void expect_view(void)
{
	expect(BROKER_SANDBOX, last_id);
	assert_int_equal(wire_decode(egress_view_fields, &view, answer.view), 0);
}

static void look(void)
{
	say_with(&(struct broker_msg){ BROKER_ASK_USE,
				       .use = { USE_NETWORK, .pass.sandbox = "slot1" } },
		 NULL);
	expect_view();
}

static void start_egress_with(uint64_t serial, const struct channel_fds *sealed)
{
	struct core_msg m = { CORE_EGRESS, .slot.serial = serial };
	cleanup_close int ledger =
		sealed_new(span_of(&(struct ledger){ 0 }, sizeof(struct ledger)));
	int ends[2];

	assert_int_equal(channel_pair(ends), 0);
	sprintf(m.slot.sandbox, "slot%d", (int)serial);
	core_says(&m,
		  &(struct channel_fds){ { ends[0], ledger, sealed->fd[0] }, 2 + sealed->count });
	close(ends[0]);
	close_fd(&egresses[serial]);
	egresses[serial] = ends[1];
}

/* Reads all that wait, and keeps the last. Returns their count. */
static int read_orders(uint64_t serial)
{
	struct channel_fds fds;
	struct link_msg m;
	int count = 0;

	for (; channel_receive(egresses[serial], link_msg_fields, &m, &fds) == 0; count++) {
		order_bytes.len = 0;
		assert_int_equal(sealed_read(fds.fd[0], &order_bytes), 0);
		assert_int_equal(wire_decode(egress_order_fields, &order, buf_span(&order_bytes)),
				 0);
		channel_fds_done(&fds);
	}
	return count;
}

static void start_egress(uint64_t serial)
{
	start_egress_with(serial, &core.wishes[serial]);
	assert_int_equal(read_orders(serial), 1);
}

static bool holds(struct span bytes, const char *text)
{
	return memmem(bytes.data, bytes.len, text, strlen(text));
}

static void no_wish_costs_nothing_and_gets_the_default(void **state)
{
	(void)state;
	run(1, NULL);
	assert_int_equal(core.wishes[1].count + answer.variables.len, 0);
	start_egress(1);
	assert_strings(order.policy.ceiling, "*.test");
	assert_strings(order.policy.base, "free.test");
	assert_int_equal(order.limits.connections, 100);
	assert_int_equal(order.issuer_key.len, 0);

	run(2, &wish);
	assert_contains(text_of("log"), "\"allow\":[\"a.test\"]");
	start_egress(2);
	assert_strings(order.policy.allow, "a.test");
	assert_int_equal(order.policy.base.len, 0);
}

static void more_than_the_ceiling_is_refused_before_it_queues(void **state)
{
	(void)state;
	wish.allow = STRINGS("a.test\0b.example:443");
	run_is_refused(REFUSED_FORBIDDEN, "b.example:443 is more than this node allows");
	wish.allow = STRINGS("\x1b[2J");
	run_is_refused(REFUSED_INVALID, "garbled");
	wish.allow.len = 0;
	wish.limits = (struct egress_limits){ 101, 200, GIB, 5000 };
	run_is_refused(REFUSED_FORBIDDEN, "egress.limits.connections");
	wish.limits.connections = 100;
	wish.proxy = (struct egress_proxy){ "p.example", .port = 1080 };
	run_is_refused(REFUSED_FORBIDDEN, "egressProxy: p.example:1080 is more");
	strcpy(wish.proxy.host, "p.test");
	run(1, &wish);
}

static void running_egress_follows_the_ceiling_and_the_resolvers(void **state)
{
	(void)state;
	wish.limits = (struct egress_limits){ 50, 0, 7, 4000 };
	run(1, &wish);
	start_egress(1);
	send_status(0);
	assert_int_equal(read_orders(1), 0);
	core.node.network.resolver_count = 1;
	ip_parse("192.0.2.53", &core.node.network.resolvers[0]);
	send_status(0);
	assert_int_equal(read_orders(1), 1);
	assert_string_equal(ip_text(&order.resolvers[0]).text, "192.0.2.53");

	ceiling.limits.connections = 10;
	send_ceiling();
	assert_int_equal(read_orders(1), 1);
	assert_memory_equal(&order.limits, (&(struct egress_limits){ 10, 200, 7, 4000 }),
			    sizeof(order.limits));
	assert_strings(order.policy.allow, "a.test");
	ceiling.allow = STRINGS("a.test");
	send_ceiling();
	assert_int_equal(read_orders(1), 1);
	assert_strings(order.policy.ceiling, "a.test");
}

static void issuer_goes_only_where_tls_is_ended_and_is_renewed(void **state)
{
	(void)state;
	run(1, &wish);
	start_egress(1);
	assert_int_equal(order.issuer_key.len, 0);
	wish.allow = STRINGS("GET a.test");
	run(2, &wish);
	start_egress(2);
	assert_text(order.issuer_key, "key");
	assert_int_equal(tend(), ORDER_RENEW_MS);
	pass_time(ORDER_RENEW_MS);
	assert_int_equal(read_orders(2), 1);
	assert_int_equal(read_orders(1), 0);
}

static void guest_gets_placeholders_and_egress_its_own_values(void **state)
{
	char first[PLACEHOLDER_SIZE], variables[KIB];
	const struct credential *c = order.credentials;

	(void)state;
	store("acme", "my-key", "hush-stored", "");
	store("acme", "role", "hush-role", ROLE);
	store("acme", "unasked", "hush-unasked", "");
	want("my-key");
	want("role");
	want_own(CREDENTIAL_SWAP, "OWN", "hush-own");
	run(1, &wish);

	size_t len = answer.variables.len;

	memcpy(variables, answer.variables.data, len);
	start_egress(1);
	assert_text(c[0].value, "hush-stored");
	assert_text(c[2].value, "hush-own");
	assert_string_equal(c[1].role, ROLE);
	assert_false(holds(buf_span(&order_bytes), "hush-role") ||
		     holds(buf_span(&order_bytes), "hush-unasked") ||
		     holds(span_of(variables, len), "hush") || strstr(text_of("log"), "hush"));
	assert_contains(text_of("log"), "\"secrets\":[\"my-key\",\"role\",\"OWN\"]");
	assert_memory_equal(variables, "my_key=", 7);
	assert_string_equal(variables + 7, c[0].placeholder);
	assert_true(holds(span_of(variables, len), "AWS_ACCESS_KEY_ID=AKIA") &&
		    holds(span_of(variables, len), "AWS_DEFAULT_REGION=here"));
	assert_int_equal(strlen(c[1].placeholder), 20);

	memcpy(first, c[0].placeholder, sizeof(first));
	run(2, &wish);
	start_egress(2);
	assert_string_not_equal(c[0].placeholder, first);
}

static void secret_that_cannot_be_given_refuses_the_run(void **state)
{
	(void)state;
	store("rival", "key", "hush", "");
	want("key");
	run_is_refused(REFUSED_INVALID, "there is no secret key");
	store("acme", "key", "hush", "");
	want_own(CREDENTIAL_SWAP, "key", "hush");
	run_is_refused(REFUSED_INVALID, "would both set the variable key");
	wish.credentials[1].kind = CREDENTIAL_AWS;
	run_is_refused(REFUSED_INVALID, "a role must be stored");
	wish.credential_count = 1;
	want_own(CREDENTIAL_SET, "", "${e2b.secrets.other}");
	run_is_refused(REFUSED_INVALID, "there is no secret other");
	wish.credential_count = 1;
	store("acme", "role", "hush", ROLE);
	want("role");
	ceiling.aws.sts[0] = '\0';
	send_ceiling();
	run_is_refused(REFUSED_FORBIDDEN, "egress.aws.sts");
}

static void secret_is_rotated_removed_and_expires_under_an_egress(void **state)
{
	const struct credential *c = order.credentials;
	struct error err;

	(void)state;
	store("acme", "key", "one", "");
	want("key");
	want_own(CREDENTIAL_SET, "", "Bearer ${e2b.secrets.key}");
	want_own(CREDENTIAL_SWAP, "brief", "hush");
	wish.credentials[2].expires_ms = now_ms + 500;
	run(1, &wish);
	start_egress(1);
	store("rival", "key", "theirs", "");
	assert_int_equal(read_orders(1), 0);
	store("acme", "key", "two", "");
	assert_int_equal(read_orders(1), 1);
	assert_text(c[0].value, "two");
	assert_text(c[1].value, "Bearer two");
	assert_false(c[0].problem[0] || c[1].problem[0] || c[2].problem[0]);

	assert_int_equal(vault_remove(&vault, vault_find(&vault, "acme", "key"), &err), 0);
	pass_time(500);
	assert_int_equal(read_orders(1), 1);
	assert_contains(c[0].problem, "no secret key");
	assert_strings(c[0].hosts, "a.test");
	assert_string_equal(c[0].header, "X-Key");
	assert_contains(c[1].problem, "no secret key");
	assert_contains(c[2].problem, "brief has expired");
	assert_int_equal(c[0].value.len + c[1].value.len + c[2].value.len, 0);
	run_is_refused(REFUSED_INVALID, "no secret key");
}

static void egress_that_starts_before_the_create_is_answered_hears_of_secrets(void **state)
{
	(void)state;
	store("acme", "key", "one", "");
	offer(1, BASE, false);
	say_with(&(struct broker_msg){ BROKER_ASK_CREATE, .order.life_ms = SANDBOX_LIFE_MAX_MS },
		 NULL);
	assert_int_equal(hear(), 0);
	start_egress(1);
	say_with(&(struct broker_msg){ BROKER_ASK_KEEP, .create_id = last_id }, NULL);
	expect(BROKER_SANDBOX, last_id);
	want_own(CREDENTIAL_SET, "", "${e2b.secrets.key}");
	ask_change(WISH_PART_E2B);
	expect_view();
	store("acme", "key", "two", "");
	assert_int_equal(read_orders(1), 2);
	assert_text(order.credentials[0].value, "two");
}

static void randomised_reference_is_a_condition_and_is_never_shown(void **state)
{
	const struct secret s = { "acme", "key", .token = "0123abcd", .value = span_text("hush") };
	struct error err;

	(void)state;
	assert_int_equal(vault_put(&vault, &s, &err), 0);
	want_own(CREDENTIAL_SET, "", "${e2b.secrets.v2.0123abcd}");
	want_own(CREDENTIAL_SET, "", "plain");
	create();
	start_egress(1);
	assert_text(order.credentials[0].value, "hush");
	assert_string_equal(order.credentials[0].placeholder,
			    "a735c8f5def897a55879f9d872cdc833e15461ddbf02a9f737a3690440c152d9");
	assert_string_equal(order.credentials[1].placeholder, "");
	look();
	assert_false(holds(answer.view, "0123abcd") || strstr(text_of("log"), "0123abcd"));
}

static void change_replaces_only_its_parts_and_shows_no_value(void **state)
{
	(void)state;
	store("acme", "key", "hush", "");
	want_own(CREDENTIAL_SWAP, "OWN", "hush");
	want_own(CREDENTIAL_SET, "", "hush");
	want_own(CREDENTIAL_SET, "", "Bearer ${e2b.secrets.key}");
	wish.limits.connections = 5;
	wish.proxy = (struct egress_proxy){ "p.test", 1080, "me", .password = "hush" };
	create();
	assert_contains(text_of("log"), "\"limits\":{\"connections\":5,");
	assert_contains(text_of("log"), "\"secrets\":[\"OWN\",\"key\"]");
	start_egress(1);
	look();
	assert_false(holds(answer.view, "hush") || holds(answer.view, "kiln_"));
	assert_text(view.wish.credentials[2].value, "Bearer ${e2b.secrets.key}");
	assert_strings(view.default_grant, "free.test");

	wish = (struct egress_wish){ .allow = STRINGS("b.test") };
	ask_change(0);
	assert_int_equal(read_orders(1), 1);
	expect_view();
	assert_string_equal(logbook_last("action"), "network.set");
	assert_strings(order.policy.allow, "b.test");
	assert_true(order.credential_count == 3 && order.limits.connections == 5);
	ask_change(WISH_PART_E2B);
	assert_int_equal(read_orders(1), 1);
	assert_true(order.credential_count == 1 && !order.proxy.host[0]);
	assert_text(order.credentials[0].value, "hush");
	ask_change(WISH_PART_LIMITS);
	assert_int_equal(read_orders(1), 1);
	assert_int_equal(order.limits.connections, 100);
	assert_null(strstr(text_of("log"), "hush"));
}

static void change_that_is_refused_changes_nothing(void **state)
{
	struct broker_msg by_token = { BROKER_ASK_USE,
				       .use = { USE_NETWORK_SET,
						.pass = { "slot1", .caller = CALLER_ANONYMOUS } } };

	(void)state;
	create();
	strcpy(by_token.use.pass.access_token, answer.sandbox.access_token);
	start_egress(1);
	wish.allow = STRINGS("b.example");
	ask_change(0);
	expect_refusal(last_id, REFUSED_FORBIDDEN, false, "egress.allow");
	wish.allow = STRINGS("b.test");
	say_with(&by_token, &wish);
	expect_refusal(last_id, REFUSED_BAD_TOKEN, false, "API key");
	logbook_set_full(true);
	ask_change(0);
	logbook_set_full(false);
	expect_refusal(last_id, REFUSED_UNRECORDED, true, "audit log");
	assert_int_equal(read_orders(1), 0);
	look();
	assert_strings(view.wish.allow, "a.test");
}

static void newest_wish_outlasts_a_restart_and_a_late_word_from_core(void **state)
{
	(void)state;
	create();

	cleanup_fds struct channel_fds old = { { dup(core.wishes[1].fd[0]) }, 1 };

	wish.allow = STRINGS("b.test");
	ask_change(0);
	start_egress_with(1, &old);
	assert_int_equal(read_orders(1), 1);
	assert_strings(order.policy.allow, "b.test");

	replace_broker();
	link_empty_depot();
	link_gateway();
	look();
	assert_strings(view.wish.allow, "b.test");
}

static void unreadable_wish_is_not_taken_for_none(void **state)
{
	cleanup_fds struct channel_fds junk = { { sealed_new(span_text("junk")) }, 1 };

	(void)state;
	start_egress_with(1, &junk);
	assert_int_equal(read_orders(1), 0);
}

static void full_link_ends_up_with_the_newest_order(void **state)
{
	(void)state;
	create();
	start_egress(1);
	for (int i = 0; i < 100; i++)
		send_ceiling();
	wish.allow = STRINGS("b.test");
	ask_change(0);
	assert_int_equal(hear(), 0);
	assert_contains(answer.refusal.message, "not yet in force");
	assert_in_range(read_orders(1), 2, 50);
	links_hear(&broker);
	assert_int_equal(read_orders(1), 1);
	assert_strings(order.policy.allow, "b.test");
	assert_int_equal(poll(&(struct pollfd){ broker.links.epoll, POLLIN, 0 }, 1, 0), 0);
}

static void refusals_are_recorded_as_plain_text_and_rationed(void **state)
{
	const struct link_msg m = { LINK_REFUSED, .refused = { "b\n.test", 443, "no\x1b" } };

	(void)state;
	create();
	start_egress(1);

	uint64_t before = logbook.last_seq;

	assert_int_equal(write(egresses[1], "nonsense", 8), 8);
	links_hear(&broker);
	for (int i = 0; i < RATION_RECORDS + 7; i++) {
		assert_int_equal(channel_send(egresses[1], link_msg_fields, &m, NULL), 0);
		links_hear(&broker);
	}
	assert_int_equal(logbook.last_seq, before + RATION_RECORDS);
	assert_contains(text_of("log"),
			"\"tenant\":\"acme\",\"action\":\"egress\",\"outcome\":\"refused\"");
	assert_string_equal(logbook_last("sandbox"), "slot1");
	assert_string_equal(logbook_last("host"), "b\\x0a.test");
	assert_string_equal(logbook_last("reason"), "no\\x1b");
	close_fd(&egresses[1]);
	links_hear(&broker);
	assert_true(list_empty(&broker.links.list));
	assert_contains(text_of("log"), "\"omitted\":7");
}

static void longest_list_fits_a_record_and_an_answer(void **state)
{
	cleanup_buf struct buf list = BUF_INIT(RULES_BYTES_MAX);
	char rule[512] = "a.test/";

	(void)state;
	memset(rule + 7, '"', sizeof(rule) - 8);
	while (buf_put_string(&list, rule) == 0)
		continue;
	wish.allow = ceiling.default_grant = buf_span(&list);
	send_ceiling();
	create();
	look();
	assert_true(span_equal(view.wish.allow, wish.allow));
	assert_true(view.has_default && view.default_grant.len == 0);
}

/* Returns the broker's refusal, or "" and what it has passed to core. */
static const char *assume(const char *placeholder, struct role_request *request)
{
	static struct role_answer refusal;
	static struct core_msg passed;
	static uint8_t bytes[KIB];
	cleanup_fds struct channel_fds keys = { .count = 0 }, to_core = { .count = 0 };
	struct link_msg m = { .type = LINK_ASSUME };

	memcpy(m.placeholder, placeholder, sizeof(m.placeholder));
	assert_int_equal(channel_send(egresses[1], link_msg_fields, &m, NULL), 0);
	links_hear(&broker);
	assert_int_equal(channel_receive(egresses[1], link_msg_fields, &m, &keys), 0);
	assert_true(m.type == LINK_KEYS && keys.count == 1);
	assert_int_equal(send(keys.fd[0], "x", 1, MSG_NOSIGNAL), -1);
	if (channel_receive(core.fd, core_msg_fields, &passed, &to_core) == -EAGAIN) {
		assert_int_equal(channel_receive(keys.fd[0], role_answer_fields, &refusal, NULL),
				 0);
		return refusal.problem;
	}
	assert_true(passed.type == CORE_ASSUME && to_core.count == 2);

	ssize_t len = pread(to_core.fd[0], bytes, sizeof(bytes), 0);

	assert_int_equal(wire_decode(role_request_fields, request, span_of(bytes, len)), 0);
	return "";
}

static void only_a_sandboxs_own_role_is_assumed_on_record_and_not_too_often(void **state)
{
	static const char unknown[PLACEHOLDER_SIZE] = "unknown";
	const struct credential *c = order.credentials;
	struct role_request request;
	char digest[DIGEST_SIZE] = "";

	(void)state;
	store("acme", "role", "hush-old", ROLE);
	store("acme", "key", "hush", "");
	want("role");
	want("key");
	run(1, &wish);
	start_egress(1);
	memcpy(digest, c->value.data, c->value.len);
	store("acme", "role", "hush-new", ROLE);
	assert_int_equal(read_orders(1), 1);
	assert_false(span_equal(c->value, span_text(digest)));

	assert_contains(assume(unknown, &request), "no such secret");
	assert_contains(assume(c[1].placeholder, &request), "no longer a role");
	for (int asks = 2; asks < CREDENTIALS_MAX; asks++)
		assert_string_equal(assume(c->placeholder, &request), "");
	assert_contains(assume(c->placeholder, &request), "64 times a minute");
	now_ms += 60000;
	assert_string_equal(assume(c->placeholder, &request), "");
	assert_text(request.keys, "hush-new");
	assert_string_equal(request.sandbox, "slot1");
	assert_string_equal(request.tenant, "acme");
	assert_contains(text_of("log"), "\"role.assume\"");
	assert_null(strstr(text_of("log"), "hush"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		network_test(no_wish_costs_nothing_and_gets_the_default),
		network_test(more_than_the_ceiling_is_refused_before_it_queues),
		network_test(running_egress_follows_the_ceiling_and_the_resolvers),
		network_test(issuer_goes_only_where_tls_is_ended_and_is_renewed),
		network_test(guest_gets_placeholders_and_egress_its_own_values),
		network_test(secret_that_cannot_be_given_refuses_the_run),
		network_test(secret_is_rotated_removed_and_expires_under_an_egress),
		network_test(egress_that_starts_before_the_create_is_answered_hears_of_secrets),
		network_test(randomised_reference_is_a_condition_and_is_never_shown),
		network_test(change_replaces_only_its_parts_and_shows_no_value),
		network_test(change_that_is_refused_changes_nothing),
		network_test(newest_wish_outlasts_a_restart_and_a_late_word_from_core),
		network_test(unreadable_wish_is_not_taken_for_none),
		network_test(full_link_ends_up_with_the_newest_order),
		network_test(refusals_are_recorded_as_plain_text_and_rationed),
		network_test(only_a_sandboxs_own_role_is_assumed_on_record_and_not_too_often),
		network_test(longest_list_fits_a_record_and_an_answer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
