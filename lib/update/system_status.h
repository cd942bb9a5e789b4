/* Which releases a node's two system slots hold, and how far an update has come. */
#pragma once

#include "lib/msg/wire.h"

#define RELEASE_VERSION_SIZE 32
#define RELEASE_BUILD_SIZE 25
/* With the rest of a boot record, it fits in one sector. */
#define UPDATE_WHY_SIZE 240

#define UPDATE_DRAIN_DEFAULT_S 600
#define UPDATE_TRIAL_DEFAULT_S 1200
#define UPDATE_TRIAL_MIN_S 10
#define UPDATE_WAIT_MAX_S 86400
/* A trial's clock stops for at most so long while the state is locked. */
#define UPDATE_UNLOCK_MAX_S 3600

struct release {
	char version[RELEASE_VERSION_SIZE];    /* numbers with dots; empty if there is no release */
	char build[RELEASE_BUILD_SIZE];	       /* from the digests of its kernel and initramfs */
	uint32_t oldest_format, newest_format; /* of the states that it opens */
};

enum update_phase {
	UPDATE_IDLE,
	UPDATE_WRITING,
	/* From here on the node is drained. */
	UPDATE_DRAINING,
	UPDATE_ON_TRIAL,
	UPDATE_PHASES
};

enum update_outcome {
	UPDATE_UNDECIDED,
	UPDATE_CONFIRMED,
	UPDATE_REVERTED,
	UPDATE_ABANDONED, /* before the reboot */
	UPDATE_OUTCOMES
};

/* An update or a rollback. */
struct update_attempt {
	uint32_t number;  /* from 1; 0 if there has been none */
	uint32_t outcome; /* enum update_outcome */
	char version[RELEASE_VERSION_SIZE];
	char why[UPDATE_WHY_SIZE];
};

struct system_status {
	char slot[2];	  /* that runs: "a", "b", or empty if the node has none */
	uint32_t phase;	  /* enum update_phase */
	uint64_t left_ms; /* of a drain or a trial */
	struct release running, other;
	bool other_was_in_use;
	struct update_attempt last;
};

/* An operator's word to drain the node, and to try the other slot. */
struct update_order {
	bool back;  /* it is a rollback */
	bool force; /* what the drain leaves running ends with the reboot */
	uint32_t drain_s, trial_s;
};

struct drain_progress {
	bool listed;	  /* the broker knows what is stored */
	uint32_t running; /* runs, sandboxes and builds */
	uint32_t stuck;	  /* those of them that cannot be paused */
};

/* As the API has them. */
extern const char *const update_phase_names[UPDATE_PHASES];
extern const char *const update_outcome_names[UPDATE_OUTCOMES];

wire_fn release_fields;
void update_attempt_fields(struct wire *w, struct update_attempt *attempt);
void system_status_fields(struct wire *w, struct system_status *status);
void update_order_fields(struct wire *w, struct update_order *order);
void drain_progress_fields(struct wire *w, struct drain_progress *progress);
