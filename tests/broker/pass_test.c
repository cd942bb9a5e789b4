/* The rules of passes, on a table made by hand. */
#include "supervisor/broker/access/pass.h"

#include "tests/support/test.h"

#define NOW_S 100
/* Made by openssl, each of the text beside it. */
#define READ "v1_qzEvwAIOXC/vci53u7wbwK/rdTO7YuxEmCNyQHzdaTM"	 /* a:b:read:me:second */
#define WRITE "v1_eT3wdTae5bWTx6lVj59Tg9tIUcmqTobdMMsnRPu7EvE"	 /* f:write::first:100 */
#define EXPIRED "v1_AhYCyamrva4x6cD9/GID930L3cyN3z3UNk05NLi3TNM" /* f:write::first:99 */
#define CRAFTED "v1_I5E5uzt8D1TJTgLd+1tJe5nO9ZporOKK6SvjrlpHCAQ" /* f:write:x:read::first */
#define RIVALS "v1_J8oeZa2sXezwQAiU4n/XjNzT+B04GGIy0hTEq0JZvU4"	 /* f:read::third */

static struct sandbox open_one = { .record = { "open", .tenant = "acme", .access_token = "first",
					       .traffic_token = "traffic" } };
static struct sandbox private_one = { .record = { "private", .tenant = "acme",
						  .private_ports = true, .access_token = "second",
						  .traffic_token = "road" } };
static struct sandbox rivals = { .record = { "rivals", .tenant = "rival", .access_token = "third",
					     .traffic_token = "lane" } };
static struct list table;
static struct sandbox *found;
static struct refusal refusal;

static enum admission judge(enum sandbox_action action, uint16_t port, struct sandbox_pass pass)
{
	const struct sandbox_use use = { action, pass, .port = port };

	return pass_judge(&table, "acme", &use, NOW_S, &found, &refusal);
}

#define JUDGE(action, port, ...) \
	judge(action, port, (struct sandbox_pass){ .sandbox = __VA_ARGS__ })
#define assert_admitted(...) assert_int_equal(JUDGE(__VA_ARGS__), ADMITTED)
#define assert_refused(why, ...)                                    \
	do {                                                        \
		assert_int_equal(JUDGE(__VA_ARGS__), NOT_ADMITTED); \
		assert_int_equal(refusal.reason, why);              \
	} while (0)
#define SIGNED(sum, text) .signature = { sum }, .signed_text = span_text(text)

static void holder_needs_nothing_but_what_anyone_shows_must_be_right(void **state)
{
	(void)state;
	for (enum sandbox_action action = 0; action < SANDBOX_ACTIONS; action++) {
		assert_admitted(action, 80, "private", CALLER_HOLDER);
		for (enum caller who = 0; who < CALLERS; who++) {
			assert_refused(REFUSED_BAD_TOKEN, action, 80, "open", who, "firs");
			assert_refused(REFUSED_BAD_TOKEN, action, 80, "open", who, "firstx");
			assert_refused(REFUSED_BAD_TOKEN, action, 80, "open", who, "second");
			assert_refused(REFUSED_BAD_TOKEN, action, 80, "open", who, "traffic");
			assert_refused(REFUSED_FORBIDDEN, action, 80, "open", who, "first", "road");
			assert_refused(REFUSED_NO_SANDBOX, action, 80, "rivals", who, "third");
		}
	}
}

static void access_token_opens_the_data_plane_and_no_more(void **state)
{
	(void)state;
	for (enum caller who = CALLER_ANONYMOUS; who < CALLERS; who++) {
		for (enum sandbox_action action = USE_EXEC; action < USE_PORT; action++) {
			assert_admitted(action, 0, "open", who, "first");
			assert_refused(REFUSED_BAD_TOKEN, action, 0, "open", who);
			assert_refused(REFUSED_BAD_TOKEN, action, 0, "open", who, "", "traffic");
		}
		for (enum sandbox_action action = 0; action < USE_EXEC; action++)
			if (action != USE_HEALTH)
				assert_refused(REFUSED_BAD_TOKEN, action, 0, "open", who, "first");
		assert_int_equal(JUDGE(USE_HEALTH, 0, "private", who), ADMITTED_UNPROVEN);
	}
}

static void access_token_alone_finds_its_sandbox_for_envd_only(void **state)
{
	(void)state;
	for (enum sandbox_action action = 0; action < SANDBOX_ACTIONS; action++) {
		assert_refused(REFUSED_BAD_TOKEN, action, 80, "", CALLER_HOLDER);
		if ((action < USE_EXEC || action >= USE_PORT) && action != USE_HEALTH) {
			assert_refused(REFUSED_BAD_TOKEN, action, 80, "", CALLER_HOLDER, "second");
			continue;
		}
		assert_int_not_equal(JUDGE(action, 0, "", CALLER_ANONYMOUS, "second"),
				     NOT_ADMITTED);
		assert_ptr_equal(found, &private_one);
		assert_refused(REFUSED_NO_SANDBOX, action, 0, "", CALLER_ANONYMOUS, "third");
		assert_refused(REFUSED_NO_SANDBOX, action, 0, "", CALLER_ANONYMOUS, "road");
	}
}

static void port_needs_a_token_unless_it_is_a_public_preview(void **state)
{
	(void)state;
	assert_int_equal(JUDGE(USE_PORT, 80, "open", CALLER_PREVIEW), ADMITTED_UNPROVEN);
	assert_refused(REFUSED_FORBIDDEN, USE_PORT, 80, "open", CALLER_ANONYMOUS);
	assert_refused(REFUSED_FORBIDDEN, USE_PORT, 80, "private", CALLER_PREVIEW);
	assert_refused(REFUSED_FORBIDDEN, USE_PORT, ENVD_PORT, "open", CALLER_PREVIEW);
	assert_refused(REFUSED_FORBIDDEN, USE_PORT, INTERPRETER_PORT, "open", CALLER_PREVIEW);
	assert_admitted(USE_PORT, INTERPRETER_PORT, "open", CALLER_PREVIEW, "", "traffic");
	assert_admitted(USE_PORT, 80, "private", CALLER_ANONYMOUS, "", "road");
	assert_admitted(USE_PORT, 80, "private", CALLER_ANONYMOUS, "second");
}

static void signature_finds_its_sandbox_among_the_tenants_own(void **state)
{
	(void)state;
	assert_admitted(USE_FILE_READ, 0, "", CALLER_ANONYMOUS, SIGNED(READ, "a:b:read:me:"));
	assert_ptr_equal(found, &private_one);
	assert_admitted(USE_FILE_READ, 0, "private", CALLER_PREVIEW, SIGNED(READ, "a:b:read:me:"));
	assert_refused(REFUSED_BAD_TOKEN, USE_FILE_READ, 0, "open", CALLER_HOLDER,
		       SIGNED(READ, "a:b:read:me:"));
	assert_refused(REFUSED_BAD_TOKEN, USE_FILE_READ, 0, "", CALLER_ANONYMOUS,
		       SIGNED(READ, "a:c:read:me:"));
	assert_refused(REFUSED_BAD_TOKEN, USE_FILE_READ, 0, "", CALLER_ANONYMOUS,
		       SIGNED(RIVALS, "f:read::"));
	strcpy(rivals.record.tenant, "acme");
	assert_admitted(USE_FILE_READ, 0, "", CALLER_ANONYMOUS, SIGNED(RIVALS, "f:read::"));
	strcpy(rivals.record.tenant, "rival");
}

static void signature_is_for_one_action_and_until_its_time(void **state)
{
	(void)state;
	for (enum sandbox_action action = 0; action < SANDBOX_ACTIONS; action++) {
		assert_int_equal(JUDGE(action, 80, "", CALLER_ANONYMOUS,
				       SIGNED(CRAFTED, "f:write:x:read::")),
				 action == USE_FILE_READ ? ADMITTED : NOT_ADMITTED);
		assert_int_equal(JUDGE(action, 80, "", CALLER_ANONYMOUS, SIGNED(WRITE, "f:write::"),
				       true, 100),
				 action == USE_FILE_WRITE ? ADMITTED :
				 action == USE_HEALTH	  ? ADMITTED_UNPROVEN :
							    NOT_ADMITTED);
	}
	assert_refused(REFUSED_BAD_TOKEN, USE_FILE_WRITE, 0, "", CALLER_ANONYMOUS,
		       SIGNED(EXPIRED, "f:write::"), true, 99);
	assert_string_equal(refusal.message, "signature is already expired");
	assert_refused(REFUSED_BAD_TOKEN, USE_FILE_WRITE, 0, "", CALLER_ANONYMOUS,
		       SIGNED(EXPIRED, "f:write::"), true, 101);
	assert_refused(REFUSED_BAD_TOKEN, USE_FILE_WRITE, 0, "", CALLER_ANONYMOUS,
		       SIGNED(EXPIRED, "f:write::"));
	assert_refused(REFUSED_BAD_TOKEN, USE_FILE_WRITE, 0, "", CALLER_ANONYMOUS,
		       SIGNED(WRITE, ""));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(holder_needs_nothing_but_what_anyone_shows_must_be_right),
		cmocka_unit_test(access_token_opens_the_data_plane_and_no_more),
		cmocka_unit_test(access_token_alone_finds_its_sandbox_for_envd_only),
		cmocka_unit_test(port_needs_a_token_unless_it_is_a_public_preview),
		cmocka_unit_test(signature_finds_its_sandbox_among_the_tenants_own),
		cmocka_unit_test(signature_is_for_one_action_and_until_its_time),
	};

	list_init(&table);
	list_append(&table, &open_one.node);
	list_append(&table, &private_one.node);
	list_append(&table, &rivals.node);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
