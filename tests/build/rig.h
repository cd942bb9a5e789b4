/* Runs a build, with a thread that plays the broker and its sandboxes. */
#pragma once

#include "supervisor/build/build.h"

#define RIG_LAYERS_MAX 64

extern struct rig {
	/* What a test sets. */
	const char *summary; /* of any image */
	struct span reply;   /* unless empty, what a sandbox says to any request before it exits */
	const char *upload_id;
	struct scripts parent; /* of any template */
	uint64_t free_bytes;
	bool refuses_stores;

	/* The cache, which lasts until rig_clear(). A layer's id is "layer" and its index. */
	struct {
		char key[DIGEST_SIZE];
		char note[KIB];
		uint64_t bytes;
	} layers[RIG_LAYERS_MAX];
	int layer_count;

	/* Of the last build. */
	char story[KIB];     /* a word for each sandbox, attachment and request */
	json_t *requests;    /* as the sandboxes got them */
	uint64_t room_bytes; /* that the last of them was given */
	struct build_msg end;
	struct scripts made;
	struct buf log; /* its lines, and a NUL */
} rig;

void rig_clear(void);
/* The recipe has ' for ". Returns the story. */
const char *rig_build(const char *recipe);
