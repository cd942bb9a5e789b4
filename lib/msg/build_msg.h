/*
 * What a kiln-build and the broker say to each other. Core starts one for each build, with no network
 * and no files. It asks one thing at a time, and the broker answers BUILD_YES or BUILD_NO. It reads
 * what guests write, so the broker holds it to its tenant's cache and to its own build.
 *
 * A root is a stack of erofs images in one file (lib/storage/root_layers.h). A layer, here, is a
 * whole root in the tenant's cache: a clone of its parent's, and one more image. Those that a build
 * has been told of stay until it ends.
 */
#pragma once

#include "lib/msg/template_msg.h"

#define ROOT_BYTES_MAX (64 * GIB)
#define LAYER_NOTE_MAX (32 * KIB)

enum build_fd {
	BUILD_FD_BROKER = 3, /* a channel; the build ends when either side closes it */
	BUILD_FD_RECIPE,     /* sealed */
	BUILD_FD_LOG,	     /* to append to, up to BUILD_LOG_MAX */
};

enum build_msg_type {
	/* Broker to build. */
	BUILD_BEGIN, /* first, and unasked: size; note, with the PEM of `egress.ca` if it fits */
	BUILD_YES,   /* always with free_bytes */
	BUILD_NO,    /* problem */
	/* Build to broker. */
	BUILD_FIND_LAYER, /* key; layer, bytes and note, or an empty layer if the cache lacks it */
	/* name, a reference to any template that the tenant can use; layer, bytes and the scripts. */
	BUILD_FIND_TEMPLATE,
	BUILD_OPEN_UPLOAD, /* name; layer (an id that is new with each upload), bytes, and a descriptor */
	/*
	 * key, note, layer (the parent, or none), bytes; with a stream that brings so many unless that is 0.
	 * Answered with the new layer and its bytes. It takes the place of any of that key.
	 */
	BUILD_STORE,
	BUILD_ADOPT, /* key, name (an upload that is a whole root); as BUILD_STORE */
	/*
	 * A new sandbox of `base`, at least as large as the template, whose network is `egress.build`.
	 * Answered with the descriptors of enum grant_fd. The last one has ended by then.
	 */
	BUILD_SANDBOX,
	BUILD_ATTACH, /* layer, bay: read-only, to that sandbox, which may be running */
	/* layer; the scripts, without a TRUST; step_count. Answered once it is baked and named. */
	BUILD_FINISH,
	BUILD_FAIL, /* problem, step, step_count; not answered */
	BUILD_MSG_TYPES
};

struct build_msg {
	uint32_t type; /* enum build_msg_type */
	char key[DIGEST_SIZE];
	char name[UPLOAD_KEY_SIZE];
	char layer[ITEM_ID_SIZE];
	uint64_t bytes;
	uint64_t free_bytes; /* what the state disk can still take */
	uint32_t bay, step, step_count;
	struct span note; /* kiln-build's own, kept with a layer */
	struct template_size size;
	struct span setup, prepare, rehearse; /* as in struct sandbox_spec */
	char problem[BUILD_PROBLEM_SIZE];
};

wire_fn build_msg_fields;
