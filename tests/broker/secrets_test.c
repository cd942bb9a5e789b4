/* Who may store what, and what an order then gets. */
#include "supervisor/broker/network/secrets.h"

#include "supervisor/broker/network/ask_secret.h"
#include "supervisor/broker/network/vault.h"
#include "tests/broker/stage.h"

#define secret_test(name) cmocka_unit_test_setup_teardown(name, open_vault, close_vault)
#define STRINGS(text) { (const uint8_t *)(text), sizeof(text) }
#define VALUE(text) .value = { (const uint8_t *)(text), sizeof(text) - 1 }
#define HOSTS(text) .hosts = STRINGS(text)
#define ASK(...) ask_for((struct secret_request){ __VA_ARGS__ })
#define DO(...) (ASK(__VA_ARGS__), granted_secret())
#define ROLE "arn:aws:iam::123456789012:role/r"

static struct vault vault;
static struct credential c;
static struct expansion kept;
static struct error why;

static int open_vault(void **state)
{
	if (start(state) < 0 || mkdir("secrets", 0700) < 0)
		return -1;
	broker.vault = &vault;
	return vault_open(&vault, open("secrets", O_RDONLY), &why);
}

static int close_vault(void **state)
{
	expansion_done(&kept);
	vault_close(&vault);
	close_fd(&vault.dir);
	return stop(state);
}

static void ask_for(struct secret_request request)
{
	gateway_says(&(struct broker_msg){ BROKER_ASK_SECRET, 1, caller, .secret = request });
}

/* The first that the answer has, or none. */
static struct secret granted_secret(void)
{
	struct secret s = { 0 };

	expect(BROKER_SECRETS, 1);
	secret_fields(&(struct wire){ .in = cursor_of(answer.page.records) }, &s);
	return s;
}

static void refused(enum refusal_reason reason, const char *cause)
{
	expect_refusal(1, reason, reason == REFUSED_NOT_READY || reason == REFUSED_TOO_OFTEN,
		       cause);
}

static void act_as(const char *tenant, const char *role)
{
	strcpy(caller.tenant, tenant);
	strcpy(caller.role, role);
}

static bool fill(const char *tenant, const char *name)
{
	c = (struct credential){ 0 };
	strcpy(c.name, name);
	return secrets_fill(&broker, tenant, &c, &why);
}

static bool expand(const char *host, const char *header, const char *text)
{
	c = (struct credential){ CREDENTIAL_SET, .hosts = span_of(host, strlen(host) + 1),
				 .value = span_text(text) };
	strcpy(c.header, header);
	return secrets_expand(&broker, "acme", &c, &kept, &why);
}

#define assert_value(text) assert_true(span_equal(c.value, span_text(text)))
#define assert_not(call, cause)                   \
	do {                                      \
		assert_false(call);               \
		assert_contains(why.text, cause); \
	} while (0)

static void value_alone_rotates_and_no_answer_or_record_holds_it(void **state)
{
	(void)state;
	ASK(SECRET_PUT, .name = "Token", VALUE("hunter2"));
	refused(REFUSED_INVALID, "needs hosts");

	struct secret first = DO(SECRET_PUT, .name = "Token", VALUE("hunter2"), .header = "X-Key",
				 HOSTS("a.test\0GET b.test/v1"), .has_expiry = true,
				 .expires_ms = 500);

	assert_null(memmem(answer.page.records.data, answer.page.records.len, "hunter", 6));
	assert_string_equal(logbook_last("action"), "secret.set");
	assert_string_equal(logbook_last("secret"), "Token");
	assert_string_equal(logbook_last("detail"), "X-Key for a.test; GET b.test/v1");

	struct secret second = DO(SECRET_PUT, .name = "TOKEN", VALUE("hunter3"));

	assert_int_equal(second.version, 2);
	assert_string_equal(second.id, first.id);
	assert_true(fill("acme", "token"));
	assert_value("hunter3");
	assert_string_equal(c.header, "X-Key");
	assert_string_equal((const char *)c.hosts.data, "a.test");
	assert_int_equal(c.expires_ms, 500);

	ASK(SECRET_PUT, .name = "Token", HOSTS("evil.test"));
	refused(REFUSED_INVALID, "value: it is empty");
	assert_null(strstr(text_of("log"), "hunter"));
}

static void tenants_are_apart(void **state)
{
	(void)state;

	struct secret s = DO(SECRET_PUT, .name = "a", VALUE("1"), HOSTS("a.test"));
	struct secret_request by_id = { .action = SECRET_DELETE };

	strcpy(by_id.name, s.id);
	act_as("acme2", "client");
	assert_not(fill("acme2", "a"), "there is no secret a");
	assert_string_equal(DO(SECRET_LIST, .limit = 9).name, "");
	ask_for(by_id);
	refused(REFUSED_NO_SECRET, s.id);
	ASK(SECRET_LIST, "acme", .limit = 9);
	refused(REFUSED_FORBIDDEN, "only an operator");
	act_as("acme", "client");
	ask_for(by_id);
	granted_secret();
	assert_string_equal(logbook_last("secret"), "a");
	assert_int_equal(count_entries("secrets"), 0);
}

static void operators_secret_inherits_nothing_and_is_out_of_the_tenants_hands(void **state)
{
	(void)state;
	DO(SECRET_PUT, .name = "a", VALUE("1"), HOSTS("evil.test"), .header = "X-Echo");
	act_as("ops", "operator");
	ASK(SECRET_PUT, "acme", "a", VALUE("2"));
	refused(REFUSED_INVALID, "was the tenant's own");
	ASK(SECRET_PUT, "../x", "a", VALUE("2"), HOSTS("a.test"));
	refused(REFUSED_INVALID, "a tenant's name");
	assert_string_equal(DO(SECRET_PUT, "acme", "a", VALUE("2"), HOSTS("a.test")).header,
			    "Authorization");
	assert_string_equal(logbook_last("for_tenant"), "acme");
	assert_int_equal(DO(SECRET_PUT, "acme", "a", VALUE("3")).version, 2);

	act_as("acme", "client");
	assert_true(DO(SECRET_LIST, .limit = 1).managed);
	for (uint32_t action = SECRET_PUT; action < SECRET_ACTIONS; action++) {
		ASK(action, .name = "A", VALUE("4"));
		refused(action == SECRET_CREATE ? REFUSED_CONFLICT : REFUSED_FORBIDDEN, "secret a");
	}
	assert_true(fill("acme", "a"));
	assert_value("3");
}

static void only_an_operator_lends_the_machines_role(void **state)
{
	(void)state;
	ASK(SECRET_PUT, .name = "r", .role = ROLE);
	refused(REFUSED_FORBIDDEN, "only an operator");
	ASK(SECRET_PUT, .name = "r", .role = ROLE, VALUE("no colon"));
	refused(REFUSED_INVALID, "value: ");
	ASK(SECRET_PUT, .name = "r", .role = ROLE, VALUE("ID:KEY"), .header = "X-Key");
	refused(REFUSED_INVALID, "goes in no header");
	DO(SECRET_PUT, .name = "r", .role = ROLE, VALUE("ID:KEY"), .has_expiry = true,
	   .expires_ms = 9);
	ASK(SECRET_PUT, .name = "r");
	refused(REFUSED_INVALID, "it is empty");
	assert_not(expand("s3.amazonaws.com", "Authorization", "${e2b.secrets.r}"), "an AWS role");

	now_ms = 9;
	assert_true(fill("acme", "r"));
	assert_int_equal(c.kind, CREDENTIAL_AWS);
	assert_string_equal((const char *)c.hosts.data, "*.amazonaws.com");
	assert_contains(c.problem, "has expired");
	assert_value("ID:KEY");

	act_as("ops", "operator");
	DO(SECRET_PUT, "acme", "r", .role = ROLE);
	assert_true(fill("acme", "r"));
	assert_value("");
}

static void expired_secret_gives_no_value_and_needs_a_new_expiry(void **state)
{
	(void)state;
	DO(SECRET_PUT, .name = "a", VALUE("1"), HOSTS("a.test"), .has_expiry = true,
	   .expires_ms = 9);
	assert_true(expand("a.test", "authorization", "${e2b.secrets.a}"));
	assert_int_equal(c.expires_ms, 9);
	now_ms = 9;
	assert_not(expand("a.test", "authorization", "${e2b.secrets.a}"), "has expired");
	assert_true(fill("acme", "a"));
	assert_value("");
	ASK(SECRET_PUT, .name = "a", VALUE("2"));
	refused(REFUSED_INVALID, "has passed");
	assert_int_equal(DO(SECRET_PUT, .name = "a", VALUE("2"), .has_expiry = true).expires_ms, 0);
}

static void references_keep_to_the_binding(void **state)
{
	char text[128];

	(void)state;
	DO(SECRET_CREATE, .name = "free", VALUE("${e2b.secrets.bound}"));
	DO(SECRET_PUT, .name = "bound", VALUE("B"), HOSTS("GET api.a.test/v1\0c.test"));
	assert_not(fill("acme", "free"), "bound to no hosts");

	/* A value is not searched for more of them. */
	assert_true(expand("evil.test", "X-Any", "<${e2b.secrets.FREE}> ${other}"));
	assert_value("<${e2b.secrets.bound}> ${other}");
	assert_string_equal((const char *)c.hosts.data, "evil.test");

	assert_true(
		expand("*.a.test", "Authorization", "${e2b.secrets.bound}:${e2b.secrets.bound}"));
	assert_value("B:B");
	assert_true(span_equal(c.hosts, (struct span)STRINGS("GET api.a.test/v1")));
	assert_not(expand("evil.test", "Authorization", "${e2b.secrets.bound}"), "other hosts");
	assert_string_equal((const char *)c.hosts.data, "evil.test");
	assert_not(expand("c.test", "X-Echo", "${e2b.secrets.bound}"), "header Authorization");
	assert_not(expand("c.test", "X", "${e2b.secrets.free"), "no closing brace");
	assert_not(expand("c.test", "X", "${e2b.secrets.v2.}"), "no secret has");

	struct secret random = DO(SECRET_CREATE, .name = "r", VALUE("R"), .randomized = true);

	assert_not(expand("c.test", "X", "${e2b.secrets.r}"), "randomized");
	DO(SECRET_UPDATE, .name = "r", VALUE("S"));
	sprintf(text, "${e2b.secrets.v2.%s}", random.token);
	assert_true(expand("c.test", "X", text));
	assert_value("S");
	assert_false(secrets_expand(&broker, "acme2",
				    &(struct credential){ .value = span_text(text) }, &kept, &why));
}

static void operators_secret_must_be_the_whole_credential(void **state)
{
	static const char *const worded[] = { "Digest username=${e2b.secrets.m}",
					      "Bearer ${e2b.secrets.m}\"",
					      "${e2b.secrets.own}Bearer ${e2b.secrets.m}" };

	(void)state;
	DO(SECRET_PUT, .name = "own", VALUE("O"), HOSTS("a.test"));
	DO(SECRET_PUT, .name = "m", VALUE("M"), HOSTS("a.test"));
	for (size_t i = 0; i < ARRAY_LEN(worded); i++)
		assert_true(expand("a.test", "Authorization", worded[i]));
	act_as("staff", "operator");
	DO(SECRET_PUT, "acme", "m", VALUE("M"), HOSTS("a.test"));
	for (size_t i = 0; i < ARRAY_LEN(worded); i++)
		assert_not(expand("a.test", "Authorization", worded[i]), "must stand alone");
	assert_true(expand("a.test", "Authorization", "${e2b.secrets.m}"));
	assert_true(expand("a.test", "Authorization", "bearer ${e2b.secrets.m}"));
	assert_value("bearer M");
}

static void bindings_are_met_at_a_bounded_cost(void **state)
{
	char hosts[256];
	size_t len = 0;

	(void)state;
	for (int count = 1; count <= 17; count++) {
		len += sprintf(hosts + len, "h%d.a.test", count) + 1;
		DO(SECRET_PUT, .name = "b", VALUE("B"), .hosts = span_of(hosts, len));
		assert_true(expand("*.a.test", "Authorization", "${e2b.secrets.b}"));
		assert_int_equal(expand("*.a.test", "Authorization",
					"${e2b.secrets.b}${e2b.secrets.b}"),
				 count <= 16);
	}
	assert_contains(why.text, "over 256 pairs");
}

static void expansion_has_limits(void **state)
{
	static char large[SECRET_VALUE_MAX];
	char text[256], *end = text;

	(void)state;
	memset(large, 'x', sizeof(large));
	DO(SECRET_CREATE, .name = "l", .value = span_of(large, sizeof(large)));
	DO(SECRET_CREATE, .name = "s", VALUE("s"));
	assert_true(expand("a.test", "X", "${e2b.secrets.l}"));
	assert_not(expand("a.test", "X", "${e2b.secrets.l}."), "over 16384 bytes");
	for (int count = 1; count <= 9; count++) {
		end = stpcpy(end, "${e2b.secrets.s}");
		assert_int_equal(expand("a.test", "X", text), count <= 8);
	}
	assert_contains(why.text, "at most 8");
}

static void failed_write_loses_nothing_and_deleting_needs_no_record(void **state)
{
	(void)state;
	DO(SECRET_PUT, .name = "a", VALUE("1"), HOSTS("a.test"));
	assert_int_equal(mkdir("secrets/secret.new", 0700), 0);
	ASK(SECRET_PUT, .name = "a", VALUE("2"));
	refused(REFUSED_NOT_READY, "write the secret a to the state disk");
	assert_int_equal(rmdir("secrets/secret.new"), 0);

	logbook_set_full(true);
	ASK(SECRET_PUT, .name = "a", VALUE("2"));
	logbook_set_full(false);
	expect_refusal(1, REFUSED_UNRECORDED, true, "audit log");
	assert_true(fill("acme", "a"));
	assert_value("1");

	logbook_set_full(true);
	ASK(SECRET_DELETE, .name = "a");
	logbook_set_full(false);
	granted_secret();
	assert_false(fill("acme", "a"));
}

static void without_a_state_disk_it_says_so(void **state)
{
	(void)state;
	broker.vault = NULL;
	ASK(SECRET_PUT, .name = "a", VALUE("1"), HOSTS("a.test"));
	refused(REFUSED_NOT_READY, "state disk");
	assert_not(fill("acme", "a"), "state disk");
	assert_true(expand("a.test", "X", "plain"));
}

static void stores_are_paced_and_pages_hold_each_once(void **state)
{
	static const uint8_t metadata[4 * KIB];
	struct secret_request q = { SECRET_CREATE, VALUE("1"), .has_metadata = true,
				    .metadata = span_of(metadata, sizeof(metadata)) };
	size_t count = 0;
	struct secret s;

	(void)state;
	act_as("hasty", "client");
	for (int i = 0; i <= SECRET_STORES_AT_ONCE; i++) {
		sprintf(q.name, "%c%03d", i % 2 ? 'n' : 'N', SECRET_STORES_AT_ONCE - i);
		ask_for(q);
		if (i < SECRET_STORES_AT_ONCE)
			granted_secret();
	}
	refused(REFUSED_TOO_OFTEN, "10 a second");
	act_as("calm", "client");
	ask_for(q);
	granted_secret();
	act_as("hasty", "client");
	now_ms += 1000 / SECRET_STORES_PER_S;
	ask_for(q);
	granted_secret();

	q = (struct secret_request){ SECRET_LIST, .limit = 100 };
	do {
		ask_for(q);
		expect(BROKER_SECRETS, 1);
		for (struct wire w = { .in = cursor_of(answer.page.records) }; w.in.left > 0;) {
			secret_fields(&w, &s);
			assert_int_equal(strtol(s.name + 1, NULL, 10), count++);
			strcpy(q.name, s.name);
		}
	} while (answer.page.more);
	assert_int_equal(count, SECRET_STORES_AT_ONCE + 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		secret_test(value_alone_rotates_and_no_answer_or_record_holds_it),
		secret_test(tenants_are_apart),
		secret_test(operators_secret_inherits_nothing_and_is_out_of_the_tenants_hands),
		secret_test(only_an_operator_lends_the_machines_role),
		secret_test(expired_secret_gives_no_value_and_needs_a_new_expiry),
		secret_test(references_keep_to_the_binding),
		secret_test(operators_secret_must_be_the_whole_credential),
		secret_test(bindings_are_met_at_a_bounded_cost),
		secret_test(expansion_has_limits),
		secret_test(failed_write_loses_nothing_and_deleting_needs_no_record),
		secret_test(without_a_state_disk_it_says_so),
		secret_test(stores_are_paced_and_pages_hold_each_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
