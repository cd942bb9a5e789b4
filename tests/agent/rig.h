/* The host's end of a real session, in a temporary directory that is also the account's home. */
#pragma once

#include "guest/agent/session.h"
#include "tests/support/temp_dir.h"

#define rig_test(name) cmocka_unit_test_setup_teardown(name, rig_start, rig_stop)
/* Strings from one literal, with "\0" between them. */
#define STRINGS(literal) span_of(literal, sizeof(literal))
#define NO_STRINGS span_of("", 0)

extern struct rig {
	struct session *session; /* NULL once it is over */
	struct context defaults;
	int host;
	struct buf unsent;
	bool deaf; /* the host reads nothing */

	/* What the agent has said since the last rig_finish(). */
	struct buf out, err, files; /* the last has the bytes of all files */
	struct buf story;	    /* a line for each other frame */
	bool finished;
	uint32_t pid; /* of the latest STARTED */
} rig;

int rig_start(void **state);
/* Fails if a descriptor was leaked. */
int rig_stop(void **state);

/* Sends what the socket takes, hangs up, forgets what was said, and makes a new session. */
void rig_reconnect(void);

/* These only queue frames. */
void rig_send(const struct agent_msg *m);
void rig_data(struct span bytes);
void rig_end(void);
void rig_put(const char *path, mode_t mode, struct span contents);
void rig_exec(const char *script, struct span collect);

/* One round of the agent's loop and the host's. Returns false if nothing was ready in time. */
bool rig_turn(int timeout_ms);
/* Turns until HELLO, DONE or FAILED, and returns the story. It and the buffers end with a NUL. */
const char *rig_finish(void);
/* Runs a shell script with empty input. */
const char *rig_run(const char *script, struct span collect);

#define RIG_DEADLINE_MS 60000
#define rig_until(condition) \
	while (!(condition)) \
	assert_true(rig_turn(RIG_DEADLINE_MS))
#define assert_stdout(text) assert_string_equal((const char *)rig.out.data, text)
