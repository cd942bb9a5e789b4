/* A secret's file, the vault's limits, and where two lists of rules meet. */
#include "tests/support/temp_dir.h"

#include "supervisor/broker/network/meet.h"
#include "supervisor/broker/network/vault.h"
#include "tests/broker/secret_laws.h"

#define STRINGS(text) { (const uint8_t *)(text), sizeof(text) }
#define PICK(array) (array)[random_below(ARRAY_LEN(array))]

static const struct secret sample = {
	"acme",
	"Token",
	"sec_1",
	"ab",
	3,
	4,
	5,
	6,
	true,
	false,
	STRINGS("a.test"),
	"X-Key",
	"",
	STRINGS("k\0v"),
	{ (const uint8_t *)"hunter2", 7 },
};

static struct vault vault;
static struct error err;

static void every_cut_and_every_changed_byte_is_noticed(void **state)
{
	cleanup_buf struct buf file = BUF_INIT(SECRET_FILE_MAX);
	struct secret s;

	(void)state;
	assert_int_equal(secret_file_put(&file, &sample), 0);
	assert_int_equal(check_secret_file(buf_span(&file)), 0);
	for (size_t i = 0; i < file.len; i++) {
		uint8_t change = 1 + random_below(255);

		assert_int_equal(check_secret_file(span_of(file.data, i)), -EBADMSG);
		file.data[i] ^= change;
		assert_int_equal(check_secret_file(buf_span(&file)), -EBADMSG);
		file.data[i] ^= change;
	}
	file.data[8] = 2;
	assert_int_equal(secret_file_parse(buf_span(&file), &s, &err), -EBADMSG);
	assert_contains(err.text, "its format is 2");
}

static void damaged_fields_under_a_right_checksum_are_taken_whole_or_not_at_all(void **state)
{
	int taken = 0, rounds = 2000;

	(void)state;
	for (int round = 0; round < rounds; round++) {
		cleanup_buf struct buf file = BUF_INIT(SECRET_FILE_MAX);

		secret_file_put(&file, &sample);
		buf_drop(&file, 12);
		file.len -= DIGEST_SIZE - 1;
		random_fill(file.data + random_below(file.len), 1);
		taken += check_secret_fields(buf_span(&file)) == 0;
	}
	assert_in_range(taken, 1, rounds - 1);
}

static void largest_secret_fits_its_file(void **state)
{
	static const uint8_t zeros[SECRET_VALUE_MAX];
	cleanup_buf struct buf file = BUF_INIT(SECRET_FILE_MAX);
	struct secret s = { .hosts = span_of(zeros, SECRET_HOSTS_BYTES_MAX),
			    .metadata = span_of(zeros, SECRET_METADATA_MAX),
			    .value = span_of(zeros, SECRET_VALUE_MAX) };

	(void)state;
#define FILL(text) memset(text, 'a', sizeof(text) - 1)
	FILL(s.tenant), FILL(s.name), FILL(s.id), FILL(s.token), FILL(s.header), FILL(s.role);
	assert_int_equal(secret_file_put(&file, &s), 0);
	assert_int_equal(check_secret_file(buf_span(&file)), 0);
	assert_true(secret_file_name_parse(secret_file_name(&s).text, &s));
	assert_in_range(strlen(secret_file_name(&s).text), 1, NAME_MAX);
}

static void only_names_that_it_gives_are_read(void **state)
{
	static const char *const others[] = { "ca.key",	      "a@B.secret",    "a@b.secret~",
					      "@b.secret",    "a@.secret",     "a@b@c.secret",
					      "a/b@c.secret", "a@sec_1.secret" };
	struct secret s;

	(void)state;
	assert_true(secret_file_name_parse("..@b-c.secret", &s));
	assert_string_equal(s.tenant, "..");
	for (size_t i = 0; i < ARRAY_LEN(others); i++)
		assert_false(secret_file_name_parse(others[i], &s));
}

static void put(const char *tenant, const char *name)
{
	struct secret s = sample;

	strcpy(s.tenant, tenant);
	strcpy(s.name, name);
	assert_int_equal(vault_put(&vault, &s, &err), 0);
}

static void bad_file_harms_no_other_and_a_copy_serves_nobody(void **state)
{
	cleanup_close int dir = open(".", O_RDONLY);

	(void)state;
	assert_int_equal(vault_open(&vault, dir, &err), 0);
	put("acme", "Good");
	put("acme", "bad");
	assert_int_equal(stat_of("acme@good.secret").st_mode & 0777, 0600);
	assert_int_equal(truncate("acme@bad.secret", 100), 0);
	assert_int_equal(link("acme@good.secret", "thief@good.secret"), 0);
	write_file("secret.new", "left by a power cut");
	write_file("ca.key", "another's");
	vault_close(&vault);

	assert_int_equal(vault_open(&vault, dir, &err), 0);
	assert_int_equal(vault.count, 3);
	assert_true(span_equal(vault_find(&vault, "acme", "GOOD")->value, sample.value));
	assert_true(vault_find(&vault, "acme", "bad")->damaged);
	assert_true(vault_find(&vault, "thief", "good")->damaged);
	assert_int_equal(vault_find(&vault, "thief", "good")->value.len, 0);
	assert_int_equal(vault_remove(&vault, vault_find(&vault, "acme", "bad"), &err), 0);
	assert_int_equal(count_entries("."), 3);
	vault_close(&vault);
}

/* Stands it in the vault so many times, for a tenant that comes last, with no file. */
static void pretend(struct secret *s, size_t count)
{
	for (vault.count = 0; vault.count < count; vault.count++)
		vault.secrets[vault.count] = s;
	vault.bytes = count * (sizeof(*s) + s->value.len);
}

static void limits_hold_and_leave_room_to_rotate(void **state)
{
	const size_t large = sizeof(struct secret) + SECRET_VALUE_MAX;
	const struct {
		size_t most, value_len;
		const char *tenant, *words;
	} limits[] = {
		{ TENANT_SECRETS_MAX, 1, "z", "a tenant has at most 1000" },
		{ TENANT_SECRET_BYTES_MAX / large, SECRET_VALUE_MAX, "z", "of 4 MiB" },
		{ NODE_SECRETS_MAX, 1, "a", "a node has at most 10000" },
		{ NODE_SECRET_BYTES_MAX / large, SECRET_VALUE_MAX, "a", "of 32 MiB" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(limits); i++) {
		struct secret old = { "z", "old", .value.len = limits[i].value_len }, fresh = old;

		strcpy(fresh.tenant, limits[i].tenant);
		strcpy(fresh.name, "fresh");
		pretend(&old, limits[i].most - 1);
		assert_true(vault_has_room(&vault, &fresh, &err));
		pretend(&old, limits[i].most);
		assert_false(vault_has_room(&vault, &fresh, &err));
		assert_contains(err.text, limits[i].words);
		assert_true(limits[i].tenant[0] != 'z' || vault_has_room(&vault, &old, &err));
	}
	vault.count = 0;
}

static void add_random_rules(struct buf *list)
{
	static const char *const methods[] = { "", "", "GET ", "GET,POST ", "PUT " };
	static const char *const hosts[] = { "*",	 "a.test",	 "b.a.test",
					     "*.a.test", "*.test",	 "*.b.a.test",
					     "ba.test",	 "198.51.100.7", "198.51.100.0/24" };
	static const char *const ports[] = { "", "", ":443", ":80", ":400-500" };
	static const char *const paths[] = { "", "", "/v1", "/v1/", "/v1/x", "/v10" };
	char text[RULE_TEXT_SIZE];

	for (uint32_t left = 1 + random_below(3); left > 0;) {
		snprintf(text, sizeof(text), "%s%s%s%s", PICK(methods), PICK(hosts), PICK(ports),
			 PICK(paths));
		left -= rules_add(list, text, &err) == 0;
	}
}

static void rules_meet_just_where_both_match(void **state)
{
	static const char *const names[] = { "a.test", "b.a.test", "c.b.a.test", "ba.test", "" };
	static const char *const methods[] = { "GET", "POST", "PUT" };
	static const char *const paths[] = { "/", "/v1", "/v1/", "/v1/x?q", "/v10", "/v1/../x" };
	static const uint16_t ports[] = { 80, 443, 450 };
	int matches = 0;

	(void)state;
	for (int round = 0; round < 1000; round++) {
		cleanup_buf struct buf a = BUF_INIT(RULES_BYTES_MAX), b = a, both = a;

		add_random_rules(&a);
		add_random_rules(&b);
		assert_int_equal(rules_meet(buf_span(&a), buf_span(&b), 9, &both), 0);
		for (int i = 0; i < 20; i++) {
			const char *method = PICK(methods), *path = PICK(paths);
			struct target t = { .port = PICK(ports) };

			strcpy(t.name, PICK(names));
			ip_parse(random_below(2) ? "198.51.100.7" : "198.51.100.8", &t.address);

			bool wanted = rules_match(buf_span(&a), &t, method, path) &&
				      rules_match(buf_span(&b), &t, method, path);

			assert_int_equal(rules_match(buf_span(&both), &t, method, path), wanted);
			matches += wanted;
		}
		if (both.len > 0)
			assert_int_equal(rules_meet(buf_span(&a), buf_span(&b), 0, &both), -E2BIG);
	}
	assert_true(matches > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_cut_and_every_changed_byte_is_noticed),
		cmocka_unit_test(
			damaged_fields_under_a_right_checksum_are_taken_whole_or_not_at_all),
		cmocka_unit_test(largest_secret_fits_its_file),
		cmocka_unit_test(only_names_that_it_gives_are_read),
		temp_dir_test(bad_file_harms_no_other_and_a_copy_serves_nobody),
		cmocka_unit_test(limits_hold_and_leave_room_to_rotate),
		cmocka_unit_test(rules_meet_just_where_both_match),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
