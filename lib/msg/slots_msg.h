/*
 * The two system slots, between core and kiln-disks. The survey finds them. "kiln-disks slots" gets
 * an encoded struct slots_order on standard input; if it fails, its output says why.
 */
#pragma once

#include "lib/update/system_status.h"

#define SYSTEM_SLOTS 2
#define SLOTS_PATH_SIZE 64
/* If the order has a slot to fill: the update file, which kiln-update has checked. */
#define SLOTS_FD_PARCEL 3

/* What GRUB's environment block says. One write changes all of it, or none. */
struct boot_choice {
	char slot[2];	    /* in use: "a" or "b" */
	char try[2];	    /* to start once; or empty */
	uint32_t trial_s;   /* that it then has */
	uint32_t templates; /* that were ready before the trial */
	bool other_was_in_use;
	struct update_attempt last;
};

struct slots_paths {
	char boot[SLOTS_PATH_SIZE]; /* empty if the node has no slots */
	char system[SYSTEM_SLOTS][SLOTS_PATH_SIZE];
};

struct slots {
	struct slots_paths paths;
	struct release releases[SYSTEM_SLOTS];
	struct boot_choice choice;
};

struct slots_order {
	struct slots_paths paths;
	struct boot_choice choice; /* stored first */
	bool fill;		   /* the slot that is not in use */
	bool migrate;		   /* the state, which is mounted */
};

void slots_fields(struct wire *w, struct slots *slots);
wire_fn slots_order_fields;

static inline unsigned int slot_index(const char *name)
{
	return name[0] == 'b';
}

static inline const char *slot_other(const char *name)
{
	return name[0] == 'b' ? "a" : "b";
}
