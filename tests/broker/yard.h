/* The scenery, with a plan from core, and the test as each build's kiln-build. */
#pragma once

#include "lib/msg/agent_msg.h"
#include "supervisor/broker/template/foreman.h"
#include "tests/broker/scenery.h"

#define yard_test(name) cmocka_unit_test_setup_teardown(name, start_yard, stop_yard)
#define STRINGS(text) span_of(text, sizeof(text))
#define NO_TAGS span_of(NULL, 0)
#define UNSTATED ((struct template_size){ .warm = WARM_UNSTATED })
/* Longer than the pool keeps what nobody wants, and than a removal waits to try again. */
#define LONG_MS 600000
#define LAYER_BYTES (10 * MIB)

/* What the requests that follow have. */
static bool as_shared;
static struct template_size asked_size;

static struct buf setup_script = { .max = SCRIPT_MAX }, rehearsal = { .max = SCRIPT_MAX };
static struct channel_fds handed; /* with the last answer to a kiln-build */
static int hands[2 * BUILDS_MAX], hand_count;

static inline void act_as(const char *tenant, const char *role)
{
	strcpy(caller.tenant, tenant);
	strcpy(caller.role, role);
}

static inline void quota_fields(struct wire *w, void *rules)
{
	storage_rules_fields(w, rules);
}

static inline void set_quota(uint64_t bytes)
{
	send_sealed(CORE_STORAGE, quota_fields, &(struct storage_rules){ .quota_bytes = bytes });
}

static inline void set_free_bytes(uint64_t bytes)
{
	core.node.state.free_bytes = bytes;
	send_status(0);
	turn();
}

static inline uint64_t ask_library(struct template_request q)
{
	q.shared = as_shared;
	return ask_with(&(struct broker_msg){ BROKER_ASK_TEMPLATE, .library = q });
}

static inline uint64_t ask_named(enum template_action action, const char *name, struct span tags)
{
	struct template_request q = { action, .tags = tags, .size = asked_size, .limit = 100 };

	strcpy(q.name, name);
	return ask_library(q);
}

/* It may be taken from the front of a page. */
static inline void one_version_fields(struct wire *w, void *version)
{
	template_version_fields(w, version);
	answer.page.records = span_of(w->in.at, w->in.left);
	w->in.left = 0;
}

static inline struct template_version next_version(void)
{
	struct template_version v;

	assert_int_equal(wire_decode(one_version_fields, &v, answer.page.records), 0);
	return v;
}

static inline struct template_version expect_version(uint64_t id)
{
	expect_with(BROKER_TEMPLATES, id, 0);
	return next_version();
}

static inline struct template_version show(const char *reference)
{
	return expect_version(ask_named(TEMPLATE_SHOW, reference, NO_TAGS));
}

static inline void assert_means(const char *reference, const char *version)
{
	struct template_version v = show(reference);

	assert_string_equal(v.version, version);
}

static inline void assert_unknown(const char *reference)
{
	expect_no(ask_named(TEMPLATE_SHOW, reference, NO_TAGS), REFUSED_NO_TEMPLATE, "template");
}

static inline void remove_template(const char *reference)
{
	expect_with(BROKER_TEMPLATES, played(ask_named(TEMPLATE_REMOVE, reference, NO_TAGS)), 0);
}

static inline struct storage_usage own_usage(void)
{
	struct storage_usage u;

	expect_with(BROKER_STORED,
		    ask_storage("", (struct storage_request){ .action = STORAGE_USAGE }), 0);
	assert_int_equal(wire_decode(storage_usage_fields, &u, answer.page.records), 0);
	return u;
}

static inline size_t count_on_disk(enum item_kind kind)
{
	size_t count = 0;

	for (size_t i = 0; i < disk.count; i++)
		count += disk.at[i].m.item.kind == kind;
	return count;
}

/* Uploads. */

static inline uint64_t ask_upload(enum template_action action, const char *key, uint64_t bytes,
				  const char *token)
{
	struct template_request q = { action, token ? CALLER_ANONYMOUS : CALLER_HOLDER,
				      .bytes = bytes };

	strcpy(q.upload, key);
	strcpy(q.token, token ?: "");
	return ask_library(q);
}

static inline struct upload_status find_upload(const char *key)
{
	expect_with(BROKER_UPLOAD, ask_upload(TEMPLATE_UPLOAD_FIND, key, 0, NULL), 0);
	return answer.upload;
}

/* Leaves its outcome in the answer. */
static inline void finish_upload(uint64_t id)
{
	expect_with(BROKER_UPLOAD, id, 2);
	play_out();
	assert_int_equal(channel_receive(granted.fd[1], broker_msg_fields, &answer, NULL), 0);
}

static inline void upload(const char *key, uint64_t bytes)
{
	finish_upload(ask_upload(TEMPLATE_UPLOAD, key, bytes, NULL));
	assert_true(answer.type == BROKER_UPLOAD && answer.upload.present);
}

/* Builds, as their clients see them. */

static inline struct build_status new_build(const char *name, struct span tags)
{
	expect_with(BROKER_BUILD, ask_named(TEMPLATE_BUILD_NEW, name, tags), 0);
	return answer.build;
}

static inline uint64_t ask_start(const char *build, const char *digest)
{
	cleanup_fds struct channel_fds recipe = { { sealed_new(span_text("password")) }, 1 };
	struct broker_msg m = { BROKER_ASK_TEMPLATE, ++last_id, caller,
				.library.action = TEMPLATE_BUILD_START };

	strcpy(m.library.build, build);
	strcpy(m.library.digest, digest);
	assert_int_equal(channel_send(gateway, broker_msg_fields, &m, &recipe), 0);
	broker_hear_gateway(&broker, broker.gateways.at);
	turn();
	return last_id;
}

static inline struct build_status submit(const char *name, struct span tags, const char *digest)
{
	struct build_status made = new_build(name, tags);

	expect_with(BROKER_BUILD, ask_start(made.id, digest), 0);
	assert_int_equal(answer.build.state, BUILD_RUNNING);
	return made;
}

static inline uint64_t ask_build(enum template_action action, const char *build)
{
	struct template_request q = { .action = action };

	strcpy(q.build, build);
	return ask_library(q);
}

static inline struct build_status status_of(const char *build)
{
	ask_build(TEMPLATE_BUILD_SHOW, build);
	assert_int_equal(hear(), 0);
	assert_int_equal(answer.type, BROKER_BUILD);
	return answer.build;
}

static inline void assert_failed(const char *build, const char *cause)
{
	struct build_status status = status_of(build);

	assert_contains(status.problem, cause);
	assert_int_equal(status.state, BUILD_FAILED);
}

static inline void cancel_build(const char *build)
{
	expect_with(BROKER_BUILD, played(ask_build(TEMPLATE_BUILD_CANCEL, build)), 0);
}

/* And as their kiln-builds do. A hand is the channel of one. */

static inline int hand_hears(int hand, struct build_msg *m)
{
	static uint8_t room[CHANNEL_MESSAGE_MAX];

	channel_fds_done(&handed);
	return channel_receive_in(room, hand, build_msg_fields, m, &handed);
}

/* That which core has just been asked to start. */
static inline int take_hand(void)
{
	struct build_msg begin;

	assert_int_equal(core.build.count, 3);

	int *hand = &hands[hand_count++ % ARRAY_LEN(hands)];

	close_fd(hand);
	*hand = take_fd(&core.build.fd[0]);
	channel_fds_done(&core.build);
	assert_int_equal(hand_hears(*hand, &begin), 0);
	assert_int_equal(begin.type, BUILD_BEGIN);
	return *hand;
}

static inline void hand_says(int hand, struct build_msg m)
{
	cleanup_fds struct channel_fds stream = { .count = 0 };

	if (m.type == BUILD_STORE && m.bytes > 0)
		stream = (struct channel_fds){ { sealed_new(span_text("stream")) }, 1 };
	assert_int_equal(channel_send(hand, build_msg_fields, &m, &stream), 0);
	foremen_hear(&broker);
	turn();
}

static inline struct build_msg hand_asks(int hand, struct build_msg m)
{
	hand_says(hand, m);
	play_out();
	assert_int_equal(hand_hears(hand, &m), 0);
	return m;
}

static inline struct build_msg hand_gets(int hand, struct build_msg m)
{
	m = hand_asks(hand, m);
	if (m.type != BUILD_YES)
		fail_msg("refused: %s", m.problem);
	return m;
}

static inline void hand_is_refused(int hand, struct build_msg m, const char *cause)
{
	m = hand_asks(hand, m);
	assert_contains(m.problem, cause);
	assert_int_equal(m.type, BUILD_NO);
}

static inline struct build_msg about(enum build_msg_type type, const char *word, const char *layer)
{
	struct build_msg m = { type, .bytes = type == BUILD_STORE ? LAYER_BYTES : 0 };

	strcpy(m.key, word);
	strcpy(m.name, word);
	strcpy(m.layer, layer);
	if (type == BUILD_FINISH) {
		m.setup = buf_span(&setup_script);
		m.rehearse = buf_span(&rehearsal);
		m.step_count = 2;
	}
	return m;
}

/* The cached layer of that key, or else a new one. */
static inline struct build_msg layer_for(int hand, const char *key, const char *parent)
{
	struct build_msg found = hand_gets(hand, about(BUILD_FIND_LAYER, key, ""));

	return found.layer[0] ? found : hand_gets(hand, about(BUILD_STORE, key, parent));
}

/* The index of what core was last asked to enlist. */
static inline uint32_t last_enlisted(void)
{
	uint32_t last = 0;

	for (uint32_t i = 0; i < SERIALS; i++)
		if (core.enlisted[i].token > core.enlisted[last].token)
			last = i;
	assert_true(core.enlisted[last].token > 0);
	return TEMPLATES_MAX + last;
}

static inline void bake_ends(const char *problem)
{
	conclude(last_enlisted(), problem);
	turn();
}

/* Up to its bake, if it needs one. */
static inline void hand_in(int hand, const char *layer)
{
	hand_says(hand, about(BUILD_FINISH, "", layer));
	play_out();
}

static inline void finish_build(int hand, const char *layer)
{
	struct build_msg m;

	hand_in(hand, layer);
	if (hand_hears(hand, &m) == -EAGAIN) {
		bake_ends("");
		play_out();
		assert_int_equal(hand_hears(hand, &m), 0);
	}
	assert_string_equal(m.problem, "");
	assert_int_equal(m.type, BUILD_YES);
}

/* Builds the layer of that key on the layer "base". */
static inline struct build_status build_template(const char *name, struct span tags,
						 const char *key)
{
	struct build_status made = submit(name, tags, key);
	int hand = take_hand();
	struct build_msg base = layer_for(hand, "base", ""), top = layer_for(hand, key, base.layer);

	now_ms++;
	finish_build(hand, top.layer);
	made = status_of(made.id);
	assert_int_equal(made.state, BUILD_READY);
	return made;
}

static inline void send_plan(void)
{
	static struct plan plan = { .template_count = 2 };

	plan.selftest = (struct template_plan){ "base", "base", "its root", .warm = 0,
						.spec = { 1, 64 * MIB, SANDBOX_DISK_MIN,
							  buf_span(&setup_script), NO_TAGS,
							  buf_span(&rehearsal) } };
	plan.templates[BASE] = plan.templates[TINY] = plan.selftest;
	strcpy(plan.templates[TINY].name, "tiny");
	send_sealed(CORE_PLAN, plan_fields, &plan);
}

static inline int start_yard(void **state)
{
	as_shared = false;
	asked_size = UNSTATED;
	setup_script.len = rehearsal.len = 0;
	memset(hands, -1, sizeof(hands));
	agent_put(&setup_script, &(struct agent_msg){ .type = AGENT_SETUP });
	agent_put(&rehearsal, &(struct agent_msg){ AGENT_EXEC, .exec.argv = STRINGS("true") });
	agent_put_mark(&rehearsal, AGENT_END);
	if (start_scene(state) < 0)
		return -1;
	core.node.machine.cpus = 4;
	set_free_bytes(4 * GIB);
	send_plan();
	return 0;
}

static inline int stop_yard(void **state)
{
	channel_fds_done(&handed);
	for (size_t i = 0; i < ARRAY_LEN(hands); i++)
		close_fd(&hands[i]);
	return stop_scene(state);
}
