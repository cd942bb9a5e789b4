/*
 * A gateway that has been taken over, before a broker with one sandbox. Each stretch of the input makes a
 * message, and another its body. The broker must stay whole, and hold nothing once it is done.
 *
 * Setting that scene takes far longer than most inputs, which are only refused or read something. So it
 * is set anew only after one that may have changed it, or that has added many refusals to its log.
 */
#include <assert.h>
#include <time.h>

#include "lib/audit/msg.h"
#include "lib/msg/approval_msg.h"
#include "lib/msg/outcome_msg.h"
#include "lib/msg/output_msg.h"
#include "lib/msg/plan_msg.h"
#include "lib/msg/policy_msg.h"
#include "lib/msg/review_msg.h"
#include "supervisor/broker/network/vault.h"
#include "tests/support/improvise.h"

/* libFuzzer needs the real clock. */
#define clock_gettime stage_clock_gettime
#include "tests/broker/keyring.h"

#define MESSAGES_MAX 4
#define SCENE_LOG_BYTES (16 * KIB)

static wire_fn *const bodies[BROKER_MSG_TYPES] = {
	[BROKER_ASK_POLICY] = policy_request_fields,	 [BROKER_ASK_KEY] = key_request_fields,
	[BROKER_ASK_APPROVAL] = approval_request_fields, [BROKER_ASK_PLAN] = plan_request_fields,
	[BROKER_ASK_OUTPUT] = output_question_fields,	 [BROKER_ASK_AUDIT] = audit_question_fields,
	[BROKER_ASK_REVIEW] = review_request_fields,	 [BROKER_OUTCOME] = outcome_fields,
};

int fsync(int fd)
{
	(void)fd;
	return 0;
}

int fdatasync(int fildes)
{
	return fsync(fildes);
}

/* An empty peer, which the caller replaces, stands between the type and the rest. */
static bool make_message(struct cursor *input, struct broker_msg *m)
{
	static uint8_t rooms[2][IMPROVISED_MAX], start[KIB];
	static max_align_t body[256 * KIB / sizeof(max_align_t)];
	struct buf bytes = { start, 0, sizeof(start), start, sizeof(start) };
	struct wire w = { .out = &bytes };
	uint32_t type = next_byte(input) % BROKER_MSG_TYPES;
	struct span rest = next_stretch(input);

	wire_u32(&w, &type);
	wire_u64(&w, &(uint64_t){ 0 });
	peer_fields(&w, &(struct peer){ 0 });
	if (!bodies[type])
		buf_put(&bytes, rest.data, rest.len);
	*m = (struct broker_msg){ 0 };
	if (improvise(broker_msg_fields, m, buf_span(&bytes), rooms[0]).len == 0)
		return false;
	if (bodies[type])
		m->body = improvise(bodies[type], body, rest, rooms[1]);
	return true;
}

static struct {
	void *dir;
	int fds; /* how many it has open */
	struct vault vault;
	struct sandbox_record sandbox;
} scene;

static void set_scene(void)
{
	struct error err;

	assert(start_keyring(&scene.dir) == 0);
	assert(vault_open(&scene.vault, broker.state_dir, &err) == 0);
	broker.vault = &scene.vault;
	broker.policies = policies_open(broker.state_dir);
	assert(broker.policies);
	scene.sandbox = create();
	scene.fds = count_open_fds() - fds_before;
}

/* libFuzzer opens descriptors of its own between inputs, so the caller says how many there were. */
static void strike_scene(int open_fds)
{
	fds_before = open_fds - scene.fds;
	close_fd(&broker.state_dir);
	assert(stop(&scene.dir) == 0);
	vault_close(&scene.vault);
}

static void strike_last_scene(void)
{
	strike_scene(count_open_fds());
}

/* Returns whether it may have changed anything. Whatever does is on record as allowed, or waits. */
static bool play(struct broker_msg *m)
{
	uint64_t seq = logbook.last_seq;
	uint32_t refusals = 0;

	played(ask_with(m));
	while (hear() == 0) {
		assert(answer.id <= last_id);
		refusals += answer.type == BROKER_REFUSAL;
	}
	return logbook.last_seq > seq + refusals || !list_empty(&broker.pending) ||
	       broker.runs.count + broker.held.count + broker.changes.count > 0;
}

static bool play_all(struct cursor input)
{
	static const char *const roles[] = { "client", "operator", "approver", "monitor" };
	static struct broker_msg m;
	bool changed = false;

	for (int i = 0; i < MESSAGES_MAX && input.left > 0; i++) {
		uint8_t how = next_byte(&input);

		if (!make_message(&input, &m))
			continue;
		strcpy(caller.role, roles[how % ARRAY_LEN(roles)]);
		if (how & 4 && m.type == BROKER_ASK_USE)
			strcpy(m.use.pass.sandbox, scene.sandbox.id);
		if (how & 4 && m.type == BROKER_ASK_STORAGE)
			strcpy(m.storage.sandbox, scene.sandbox.id);
		changed |= play(&m);
	}
	return changed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* libFuzzer's paths are relative to the working directory. */
	cleanup_close int back = open(".", O_PATH);

	if (!scene.dir) {
		setenv("CMOCKA_TEST_ABORT", "1", 0);
		set_scene();
		atexit(strike_last_scene);
		assert(fchdir(back) == 0);
	}

	int open_fds = count_open_fds();

	/* Both are done within one input, as libFuzzer hunts for leaks after any that frees too little. */
	if (play_all(cursor_of(span_of(data, size))) || logbook.bytes > SCENE_LOG_BYTES ||
	    count_open_fds() != open_fds) {
		strike_scene(open_fds);
		set_scene();
		assert(fchdir(back) == 0);
	}
	return 0;
}
