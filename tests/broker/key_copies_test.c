/* One key on several nodes. The scenery's node plays another by forgetting a key without revoking it. */
#include "supervisor/broker/access/key_copies.h"

#include "lib/file.h"
#include "supervisor/broker/access/struck_keys.h"
#include "tests/broker/keyring.h"

#define HOUR_MS (3600 * 1000ULL)

struct carried {
	struct minted key;
	size_t len;
	uint8_t record[4096];
};

static struct carried carry(const struct minted *key)
{
	struct carried c = { .key = *key };

	expect_with(BROKER_REPLY, ask_of_key(KEY_RECORD, key->facts.id, ""), 0);
	c.len = answer.body.len;
	memcpy(c.record, answer.body.data, c.len);
	return c;
}

static void forget(const struct minted *key)
{
	struct error err;

	assert_int_equal(keys_drop(&broker, key_by_id(&broker, key->facts.id), &err), 0);
	assert_int_equal(keys_settle(&broker, &err), 0);
}

static struct carried mint_elsewhere(void)
{
	struct minted key = mint("cpus: 1", 0);
	struct carried c = carry(&key);

	forget(&key);
	return c;
}

static uint64_t ask_adopt(const struct carried *c, bool shows_key)
{
	struct key_request q = { KEY_ADOPT, .record = span_of(c->record, c->len) };

	strcpy(q.id, c->key.facts.id);
	strcpy(q.order.digest, shows_key ? c->key.digest : "");
	return ask_body(BROKER_ASK_KEY, key_request_fields, &q);
}

static uint64_t ask_to_remember(const char *id)
{
	struct key_request q = { KEY_REVOKE, .remembers = true };

	strcpy(q.id, id);
	return ask_body(BROKER_ASK_KEY, key_request_fields, &q);
}

static struct carried altered(const struct carried *c, void (*change)(struct key *key))
{
	struct carried other = *c;
	struct buf out = { other.record, 0, sizeof(other.record), other.record,
			   sizeof(other.record) };
	struct key key = { .id = "" };

	assert_int_equal(wire_decode(key_fields, &key, span_of(c->record, c->len)), 0);
	change(&key);
	assert_int_equal(wire_encode(key_fields, &key, &out), 0);
	other.len = out.len;
	return other;
}

static void copy_has_the_same_life_and_policy_and_can_be_sent_twice(void **state)
{
	struct carried c = mint_elsewhere();

	(void)state;
	wait_ms(1000);
	for (int i = 0; i < 2; i++)
		expect_keys(ask_adopt(&c, true));
	assert_recorded("key.copy", "allowed");

	const struct key *key = key_by_id(&broker, c.key.facts.id);

	assert_int_equal(key->expires_ms, c.key.facts.expires_ms);
	assert_true(span_equal(key->policy, compiled("cpus: 1")));
}

static void rename_minter(struct key *key)
{
	strcpy(key->minter.name, "boss");
}

static void lengthen(struct key *key)
{
	key->expires_ms += HOUR_MS;
}

static void orphan(struct key *key)
{
	key->parent[0] = '\0';
}

static void client_copies_only_what_it_could_have_minted(void **state)
{
	struct carried c = mint_elsewhere(), forged = altered(&c, rename_minter);
	const struct peer minter = caller;

	(void)state;
	expect_no(ask_adopt(&c, false), REFUSED_FORBIDDEN, "without showing it");
	expect_no(ask_adopt(&forged, true), REFUSED_FORBIDDEN, "that it comes from");
	strcpy(caller.serial, "0b");
	expect_no(ask_adopt(&c, true), REFUSED_FORBIDDEN, "that it comes from");
	caller = minter;
	caller.not_after_s = c.key.facts.expires_ms / 1000 - 1;
	expect_no(ask_adopt(&c, true), REFUSED_FORBIDDEN, "that it comes from");
	caller = minter;
	strcpy(caller.tenant, "other");
	expect_no(ask_adopt(&c, true), REFUSED_FORBIDDEN, "another tenant's");
	expect_no(ask_of_key(KEY_LIST_ALL, "", ""), REFUSED_FORBIDDEN, "operator");
	strcpy(caller.role, "operator");
	expect_keys(ask_adopt(&c, false));
	assert_string_equal(logbook_last("for_tenant"), "acme");
	assert_true(expect_keys(ask_of_key(KEY_LIST_ALL, "", "")).facts.len > 0);
}

static void key_copies_only_its_own_descendants_within_its_life(void **state)
{
	struct minted parent = mint("{}", 0), stranger = mint("{}", 0);

	(void)state;
	show_key(&parent);

	struct carried c = mint_elsewhere(), longer = altered(&c, lengthen),
		       free = altered(&c, orphan);

	expect_no(ask_adopt(&longer, true), REFUSED_INVALID, "does not fit");
	expect_no(ask_adopt(&free, true), REFUSED_FORBIDDEN, "that it comes from");
	show_key(&stranger);
	expect_no(ask_adopt(&c, true), REFUSED_FORBIDDEN, "that it comes from");
	expect_no(ask_to_remember(c.key.facts.id), REFUSED_NO_SUCH, "not found");
	show_key(&parent);
	expect_keys(ask_adopt(&c, true));
	show_key(NULL);
	expect_keys(ask_of_key(KEY_REVOKE, parent.facts.id, ""));
	expect_no(ask_adopt(&c, true), REFUSED_NO_SUCH, "minted from");
}

static char foster_parent[KEY_ID_SIZE];

static void foster(struct key *key)
{
	strcpy(key->parent, foster_parent);
}

static void key_does_not_gain_the_saves_of_one_that_has_ended(void **state)
{
	struct minted taker = mint("{}", 0), parent = mint("{}", 0);

	(void)state;
	strcpy(foster_parent, taker.facts.id);
	show_key(&parent);

	struct minted saver = mint("{}", 0), idler = mint("{}", 0);
	struct carried saved = carry(&saver), idle = carry(&idler);

	saved = altered(&saved, foster);
	idle = altered(&idle, foster);
	show_key(&saver);
	checkpoint(create().id, "private");
	show_key(NULL);
	expect_keys(ask_of_key(KEY_REVOKE, parent.facts.id, ""));
	play_out();
	show_key(&taker);
	expect_no(ask_adopt(&saved, true), REFUSED_CONFLICT, "has left saves");
	expect_keys(ask_adopt(&idle, true));
}

static void revoked_key_does_not_come_back_even_where_it_never_was(void **state)
{
	struct minted key = mint("{}", 0);
	struct carried had = carry(&key), never = mint_elsewhere(), spared = mint_elsewhere();

	(void)state;
	expect_keys(ask_of_key(KEY_REVOKE, key.facts.id, ""));
	expect_no(ask_of_key(KEY_REVOKE, never.key.facts.id, ""), REFUSED_NO_SUCH, "not found");
	expect_keys(ask_to_remember(never.key.facts.id));
	strcpy(caller.tenant, "other");
	expect_keys(ask_to_remember(spared.key.facts.id));
	strcpy(caller.tenant, "acme");
	restart();
	expect_with(BROKER_REPLY, ask_of_key(KEY_REVOKED, "", ""), 0);
	assert_int_equal(answer.body.len, 2 * KEY_NUMBER_BYTES);
	expect_no(ask_adopt(&had, true), REFUSED_CONFLICT, "has been revoked");
	expect_no(ask_adopt(&never, true), REFUSED_CONFLICT, "has been revoked");
	expect_keys(ask_adopt(&spared, true));

	forget(&spared.key);
	send_trust(caller.serial);
	strcpy(caller.serial, "0b");
	strcpy(caller.role, "operator");
	expect_no(ask_adopt(&spared, false), REFUSED_CONFLICT, "certificate");
}

static void older_keys_are_refused_once_a_revocation_may_have_been_lost(void **state)
{
	struct error err;

	(void)state;
	for (int erased = 0; erased < 2; erased++) {
		struct carried before = mint_elsewhere();

		if (erased) {
			mint("{}", 0);
			minting_erase(&broker, "acme");
		} else {
			assert_int_equal(file_write(broker.state_dir, "acme.revoked",
						    span_text("x"), 0600),
					 0);
		}
		expect_no(ask_adopt(&before, true), REFUSED_CONFLICT, "may have been revoked");
		wait_ms(1000);

		struct carried after = mint_elsewhere();

		expect_keys(ask_adopt(&after, true));
	}
	assert_int_equal(struck_keys_add(broker.state_dir, "acme", "../x", 0, &err), -EINVAL);
}

static void any_cut_or_altered_record_is_refused_or_within_the_callers_rights(void **state)
{
	const struct carried sound = mint_elsewhere();
	struct key_request q = { KEY_ADOPT, .id = "" };
	size_t accepted = 0;

	(void)state;
	strcpy(q.id, sound.key.facts.id);
	strcpy(q.order.digest, sound.key.digest);
	for (size_t i = 0; i < 3000; i++) {
		struct carried c = sound;
		const struct key *known = NULL;
		struct key key = { .id = "" };
		struct refusal why;

		if (i >= sound.len)
			c.record[random_below(c.len)] = random_below(256);
		q.record = span_of(c.record, MIN(i, c.len));
		if (!key_copy_read(&broker, &caller, &q, &key, &known, &why))
			continue;
		accepted++;
		assert_true(i >= sound.len && key.expires_ms / 1000 <= caller.not_after_s);
		assert_string_equal(key.digest, sound.key.digest);
		assert_string_equal(key.minter.tenant, caller.tenant);
		assert_string_equal(key.minter.name, caller.name);
	}
	assert_true(accepted > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		keyring_test(copy_has_the_same_life_and_policy_and_can_be_sent_twice),
		keyring_test(client_copies_only_what_it_could_have_minted),
		keyring_test(key_copies_only_its_own_descendants_within_its_life),
		keyring_test(key_does_not_gain_the_saves_of_one_that_has_ended),
		keyring_test(revoked_key_does_not_come_back_even_where_it_never_was),
		keyring_test(older_keys_are_refused_once_a_revocation_may_have_been_lost),
		keyring_test(any_cut_or_altered_record_is_refused_or_within_the_callers_rights),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
