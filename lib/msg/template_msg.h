/*
 * What the gateway asks the broker about users' templates, in a BROKER_ASK_TEMPLATE, and is told.
 *
 * A template has a name and versions. A version is what one build made, never changes but for its
 * size and warm count, and has that build's id. A reference is NAME, NAME:TAG or NAME:VERSION; the
 * first means NAME:default. A tenant's own names hide the shared ones, and none may be that of a
 * template in the node's configuration.
 */
#pragma once

#include "lib/storage/item.h"

#define DEFAULT_TAG "default"
#define TAGS_MAX 32 /* of one version */
/* A UUID, as the E2B SDKs expect. */
#define BUILD_ID_SIZE 37
/* A client's name for an upload: letters, digits, dashes and underscores. */
#define UPLOAD_KEY_SIZE 129
/* Followed by a key and "?token=", it takes an upload from a caller who has no API key. */
#define UPLOAD_URL_PATH "/template-uploads/"
#define UPLOAD_BYTES_MAX (64 * GIB)
#define RECIPE_BYTES_MAX (1 * MIB)
#define BUILD_LOG_MAX (4 * MIB)
#define BUILD_PROBLEM_SIZE 1024

#define TEMPLATE_CPUS_DEFAULT 1
#define TEMPLATE_MEMORY_DEFAULT (1 * GIB)
#define TEMPLATE_DISK_DEFAULT (20 * GIB)
#define WARM_UNSTATED UINT32_MAX

/* Each says what of the request counts, and how it is answered. */
enum template_action {
	/* name (or any), after, limit; BROKER_TEMPLATES: versions, and the configuration's templates. */
	TEMPLATE_LIST,
	TEMPLATE_SHOW, /* name, a reference; BROKER_TEMPLATES, with that version */
	TEMPLATE_RESIZE, /* name, a reference; size. As TEMPLATE_SHOW, once it is baked at that size */
	TEMPLATE_TAG,	 /* name, a reference; tags, which move to it. As TEMPLATE_SHOW */
	TEMPLATE_UNTAG, /* name; tags. An empty BROKER_TEMPLATES */
	/*
	 * name: all of its versions, or with a tag or version that one; or_checkpoint. An empty
	 * BROKER_TEMPLATES.
	 */
	TEMPLATE_REMOVE,
	TEMPLATE_BUILD_NEW, /* name, tags, size; BROKER_BUILD, waiting */
	/* build, digest, with the recipe (lib/build/recipe.h) in a sealed file; BROKER_BUILD. */
	TEMPLATE_BUILD_START,
	/* build; BROKER_BUILD, with its log to read once it has one (lib/build/log.h). */
	TEMPLATE_BUILD_SHOW,
	TEMPLATE_BUILD_CANCEL, /* build; BROKER_BUILD */
	TEMPLATE_UPLOAD_FIND,  /* upload; BROKER_UPLOAD */
	/*
	 * upload, bytes; token unless the caller is a holder. BROKER_UPLOAD at once, with two descriptors:
	 * a stream that takes just so many bytes, and a channel that brings the outcome, as BROKER_UPLOAD
	 * or BROKER_REFUSAL.
	 */
	TEMPLATE_UPLOAD,
	TEMPLATE_ACTIONS
};

/* 0 and WARM_UNSTATED leave a value as it is: as the name's default version has it, or else the default. */
struct template_size {
	uint32_t cpus;
	uint64_t memory_bytes, disk_bytes;
	uint32_t warm;
};

struct template_request {
	uint32_t action;    /* enum template_action */
	uint32_t caller;    /* enum caller */
	bool shared;	    /* an operator's, for all tenants to use */
	bool or_checkpoint; /* the name may be a checkpoint's, or its id */
	char name[TEMPLATE_REF_SIZE];
	struct span tags; /* strings; a build that has none gets DEFAULT_TAG */
	struct template_size size;
	char build[BUILD_ID_SIZE];
	char digest[DIGEST_SIZE]; /* of the recipe: builds of one name, size and digest join */
	char upload[UPLOAD_KEY_SIZE];
	char token[2 * TOKEN_SIZE];
	uint64_t bytes;
	char after[2 * TEMPLATE_REF_SIZE]; /* the last page's last place */
	uint32_t limit;
};

enum template_owner {
	OWNER_TENANT,
	OWNER_SHARED,
	OWNER_NODE, /* the configuration's: it has no version and no tags */
	TEMPLATE_OWNERS
};

/* Lists are by name, and then newest first. */
struct template_version {
	char name[TEMPLATE_NAME_SIZE];
	char version[BUILD_ID_SIZE];
	char place[2 * TEMPLATE_REF_SIZE];
	uint32_t owner;	  /* enum template_owner */
	struct span tags; /* strings */
	struct template_size size;
	uint64_t created_ms, root_bytes;
	char problem[ERROR_SIZE];
};

enum build_state {
	BUILD_WAITING, /* for its recipe */
	BUILD_RUNNING, /* or queued, or being baked */
	BUILD_READY,
	BUILD_FAILED,
	BUILD_STATES
};

struct build_status {
	char id[BUILD_ID_SIZE];
	char name[TEMPLATE_NAME_SIZE];
	struct span tags;
	struct template_size size;
	uint32_t state; /* enum build_state */
	char version
		[BUILD_ID_SIZE]; /* once it is ready: its own id, or that of the build that it joined */
	char problem[BUILD_PROBLEM_SIZE];
	/* Where it failed: 0 is the source, 1 the first step, and past the last the start command or bake. */
	uint32_t step, step_count;
};

struct upload_status {
	bool present;
	char token[2 * TOKEN_SIZE]; /* lets anyone make this upload for an hour; safe in a URL */
};

void template_size_fields(struct wire *w, struct template_size *size);
void template_request_fields(struct wire *w, struct template_request *request);
void build_status_fields(struct wire *w, struct build_status *status);
void upload_status_fields(struct wire *w, struct upload_status *status);
/* A page holds these, one after another. */
wire_fn template_version_fields;

static inline bool tags_have(struct span tags, const char *tag)
{
	return strings_have(tags, span_text(tag));
}
