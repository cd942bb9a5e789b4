/* Minting, showing and revoking keys in the scenery, with a state disk in the test's directory. */
#pragma once

#include "supervisor/broker/access/minting.h"
#include "supervisor/broker/policy/policies.h"
#include "tests/broker/scenery.h"

#define keyring_test(name) cmocka_unit_test_setup_teardown(name, start_keyring, stop_keyring)

/* It has no policy. */
struct minted {
	struct key_facts facts;
	char digest[DIGEST_SIZE];
};

/* It lasts until the next call. */
static inline struct span compiled(const char *text)
{
	static uint8_t room[POLICY_BYTES_MAX];
	struct buf policy = { room, 0, sizeof(room), room, sizeof(room) };
	struct error err;

	if (policy_compile(span_text(text), &policy, NULL, &err) < 0)
		fail_msg("%s", err.text);
	return buf_span(&policy);
}

static inline void bind_tenant(const char *text)
{
	struct error err;

	broker.policies = broker.policies ?: policies_open(-1);
	assert_int_equal(
		policies_put(broker.policies, "acme", compiled(text), span_text(text), &err), 0);
}

static inline uint64_t ask_body(enum broker_msg_type type, wire_fn *fields, const void *question)
{
	cleanup_buf struct buf body = BUF_INIT(BODY_BYTES_MAX);

	assert_int_equal(wire_encode(fields, question, &body), 0);
	return ask_with(&(struct broker_msg){ type, .body = buf_span(&body) });
}

static char last_digest[DIGEST_SIZE];

static inline struct key_order new_order(uint64_t life_ms)
{
	struct key_order made = { .name = "agent", .life_ms = life_ms };
	char text[KEY_TEXT_SIZE];

	assert_int_equal(key_text_random(text), 0);
	key_digest(text, made.digest);
	strcpy(last_digest, made.digest);
	return made;
}

static inline uint64_t ask_mint(const char *policy, uint64_t life_ms)
{
	const struct key_request q = { KEY_MINT, .order = new_order(life_ms),
				       .policy = compiled(policy) };

	return ask_body(BROKER_ASK_KEY, key_request_fields, &q);
}

static inline struct key_page expect_keys(uint64_t id)
{
	struct key_page page;

	expect_with(BROKER_REPLY, id, 0);
	assert_int_equal(wire_decode(key_page_fields, &page, answer.body), 0);
	return page;
}

static inline struct minted mint(const char *policy, uint64_t life_ms)
{
	struct key_page page = expect_keys(ask_mint(policy, life_ms));
	struct minted key;

	assert_int_equal(wire_decode(key_facts_fields, &key.facts, page.facts), 0);
	key.facts.policy = span_of(NULL, 0);
	strcpy(key.digest, last_digest);
	return key;
}

/* For the questions that follow; NULL for the certificate alone. */
static inline void show_key(const struct minted *key)
{
	strcpy(caller.key, key ? key->digest : "");
}

static inline uint64_t ask_of_key(enum key_action action, const char *id, const char *tenant)
{
	struct key_request q = { .action = action };

	strcpy(q.id, id);
	strcpy(q.tenant, tenant);
	return ask_body(BROKER_ASK_KEY, key_request_fields, &q);
}

static inline void restart(void)
{
	broker_dies();
	depot_lists();
}

static inline int start_keyring(void **state)
{
	if (start_scene(state) < 0 || mkdir("secrets", 0700) < 0)
		return -1;
	hears_only_answers = true;
	broker.state_dir = open("secrets", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return 0;
}

static inline int stop_keyring(void **state)
{
	close_fd(&broker.state_dir);
	return stop_scene(state);
}
