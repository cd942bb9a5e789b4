/* The scenery, with policies at each level. */
#pragma once

#include "supervisor/broker/access/keys.h"
#include "supervisor/broker/policy/policies.h"
#include "tests/broker/scenery.h"

#define charter_test(name) cmocka_unit_test_setup_teardown(name, start_charter, stop_charter)
#define KEY_LIFE_MS 3600000

static inline void compile_into(struct buf *out, const char *text)
{
	struct error err;

	out->len = 0;
	if (policy_compile(span_text(text), out, NULL, &err) < 0)
		fail_msg("%s", err.text);
}

static inline void open_state(void)
{
	broker.state_dir = open("state", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	assert_non_null(broker.policies = policies_open(broker.state_dir));
	keys_load(&broker);
}

/* For "", the node's. */
static inline void put_policy(const char *tenant, const char *text)
{
	cleanup_buf struct buf policy = BUF_INIT(POLICY_BYTES_MAX);
	struct error err;

	compile_into(&policy, text);
	assert_int_equal(
		policies_put(broker.policies, tenant, buf_span(&policy), span_text(text), &err), 0);
}

static inline void apply(const char *tenant, const char *text)
{
	put_policy(tenant, text);
	standings_review(&broker, tenant[0] ? tenant : NULL);
	turn();
}

/* For NULL, the caller shows none. */
static inline void show_key(const struct key *key)
{
	strcpy(caller.key, key ? key->digest : "");
}

/* From the key that the caller shows, if any. */
static inline struct key mint(char digit, const char *text)
{
	const struct key *parent = key_of_peer(&broker, &caller);
	cleanup_buf struct buf policy = BUF_INIT(POLICY_BYTES_MAX);
	struct key key = { .minter = { "acme", "minter" },
			   .expires_ms = now_ms + wall_ahead_ms + KEY_LIFE_MS };
	struct error err;

	compile_into(&policy, text);
	key.policy = buf_span(&policy);
	memset(key.digest, digit, DIGEST_SIZE - 1);
	strcpy(key.parent, parent ? parent->id : "");
	assert_true(key_name(&broker, &key) && keys_have_room(&broker, &key, &err));
	assert_int_equal(keys_add(&broker, &key, &err), 0);
	key.policy = span_of(NULL, 0);
	return key;
}

static inline void revoke_key(const struct key *key)
{
	struct error err;

	assert_int_equal(keys_drop(&broker, key_by_id(&broker, key->id), &err), 0);
	assert_int_equal(keys_settle(&broker, &err), 0);
	standings_review(&broker, "acme");
	turn();
}

static inline void broker_restarts(void)
{
	int dir = broker.state_dir;

	on_new_broker = open_state;
	broker_dies();
	on_new_broker = NULL;
	close(dir);
	depot_lists();
}

/* Returns its serial. */
static inline uint64_t offer_one(void)
{
	struct core_msg m = { CORE_OFFER, .slot.serial = free_serial("") };
	cleanup_fds struct channel_fds lent = make_slot(m.slot.serial);

	guests[m.slot.serial].awake = true;
	strcpy(m.slot.sandbox, guests[m.slot.serial].id);
	core_says(&m, &lent);
	return m.slot.serial;
}

static inline uint64_t ask_run(void)
{
	return ask_with(&(struct broker_msg){ BROKER_ASK_RUN, .run.command = "true",
					      .mounts = mounts, .wish = buf_span(&wish_bytes),
					      .policy = buf_span(&own_policy) });
}

static struct channel_fds leases[SERIALS];

/* The run goes on until finish_run(). Returns its serial. */
static inline uint64_t expect_run(uint64_t id)
{
	expect_with(BROKER_GRANT, id, GRANT_FDS);
	channel_fds_done(&leases[core.taken]);
	leases[core.taken] = granted;
	granted.count = 0;
	return core.taken;
}

static inline uint64_t begin_run(void)
{
	offer_one();
	return expect_run(played(ask_run()));
}

static inline void finish_run(uint64_t serial)
{
	channel_fds_done(&leases[serial]);
	end_run(serial);
	turn();
}

/* Both the client and the log have the rule. */
static inline void expect_ruled(uint64_t id, enum refusal_reason reason, const char *what,
				const char *rule)
{
	expect_no(id, reason, what);
	assert_contains(answer.refusal.message, rule);
	assert_string_equal(logbook_last("outcome"), "refused");
	assert_contains(logbook_last("rule"), rule);
}

static inline void expect_denial(uint64_t id, const char *what, const char *rule)
{
	expect_ruled(id, REFUSED_BY_POLICY, what, rule);
}

static inline uint64_t ask_narrow(const char *sandbox, const char *text)
{
	cleanup_buf struct buf policy = BUF_INIT(POLICY_BYTES_MAX);
	struct broker_msg m = { BROKER_ASK_USE, .use.action = USE_NARROW };

	compile_into(&policy, text);
	m.policy = buf_span(&policy);
	strcpy(m.use.pass.sandbox, sandbox);
	return played(ask_with(&m));
}

static inline int start_charter(void **state)
{
	if (start_scene(state) < 0 || mkdir("state", 0700) < 0)
		return -1;
	hears_only_answers = true;
	open_state();
	return 0;
}

static inline int stop_charter(void **state)
{
	close(broker.state_dir);
	for (size_t i = 0; i < SERIALS; i++)
		channel_fds_done(&leases[i]);
	return stop_scene(state);
}
