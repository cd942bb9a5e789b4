/*
 * What kiln-disks tells core. It runs as root among core's own mounts, writes one encoded answer to
 * standard output and exits with 0, also when the answer holds a problem.
 *
 * "kiln-disks survey [BOOT]" runs first, once. BOOT is the GUID of the boot partition, if the boot
 * loader named one. It finishes what a first boot does to the node's own disk, and finds the identity
 * partition and the boot configuration.
 *
 * "kiln-disks state" gets the configuration in force on standard input, and mounts the state at
 * STATE_DIR. If the state has to move, that takes as long as copying it. After a problem nothing is
 * mounted, and it may be run again. Nor is a state that needs a key: the answer says so.
 *
 * These two also get an operator's stream (lib/msg/admin.h) at DISKS_FD_STREAM, and serve it.
 * "kiln-disks unlock" is "state" with the key that comes on it. "kiln-disks key" is for a state that
 * is mounted, and checks its key or changes it; of its answer only wrong_key counts.
 */
#pragma once

#include "lib/msg/slots_msg.h"
#include "lib/node.h"
#include "lib/util.h"

#define STATE_DIR "/state"
#define DISKS_FD_STREAM 3
#define DISKS_ANSWER_MAX (2 * CONFIG_BYTES_MAX)

#define STATE_IS_PLAIN \
	"state.encrypted: the state has been used without encryption, and its old blocks would stay readable. Export what you need, erase its disks and write the image again; or remove that key."
#define STATE_STAYS_ENCRYPTED \
	"state.encrypted: the state is encrypted, and stays so until the image is written again. Keep that key true."

struct survey {
	char problem[ERROR_SIZE]; /* cause and cure; what else was found still counts */
	char identity[64];	  /* the partition's path under /dev; empty if there is none */
	uint32_t source;	  /* enum config_source */
	struct span config;	  /* at most one byte over the limit, so that a parser names it */
	struct slots slots;
};

struct state_answer {
	char problem[ERROR_SIZE];
	char warning[ERROR_SIZE]; /* it is mounted, but not as it should be */
	uint32_t disks;		  /* that hold it now */
	bool encrypted;
	bool locked; /* there may be a problem too */
	bool needs_first_key;
	bool wrong_key;
};

wire_fn survey_fields, state_answer_fields;
