/*
 * The recipe of a template: a JSON object, which docs/builds.md describes. The gateway checks one
 * before it asks for a build, and kiln-build reads it again.
 */
#pragma once

#include "lib/msg/template_msg.h"
#include "lib/text/json_bytes.h"

#define RECIPE_STEPS_MAX 1000
#define RECIPE_LIST_MAX 4096 /* of one step's words, sources or values */
/* Linux takes no longer argument. */
#define RECIPE_COMMAND_MAX (128 * KIB - 1)
#define RECIPE_START_MAX (4 * KIB)
#define RECIPE_TEXT_MAX (16 * KIB)
#define RECIPE_IMAGE_MAX 512

/* The members of a recipe, for a list of a request's fields. */
#define RECIPE_KEYS "from", "steps", "start", "ready", "force", "e2b"

enum source_kind {
	SOURCE_IMAGE,
	SOURCE_ARCHIVE,
	SOURCE_TEMPLATE,
	SOURCE_ROOT,
	SOURCE_SCRATCH,
	SOURCE_KINDS
};

/* In all of these, text that is absent is empty, and a list that is absent is NULL. */
struct recipe_source {
	enum source_kind kind;
	const char *name; /* the image, the upload's key or the template's reference */
	const char *username, *password, *ca;
	bool plain_http, pull;
	const char *reference; /* within an archive */
	const char *settings;  /* of a root */
};

enum step_type {
	STEP_RUN,
	STEP_COPY,
	STEP_ENV,
	STEP_ARG,
	STEP_USER,
	STEP_WORKDIR,
	STEP_TYPES
};

extern const char *const step_type_names[STEP_TYPES];

/* Shell text, or a list of a program and its arguments, or neither. */
struct recipe_command {
	const char *text;
	json_t *argv;
};

struct recipe_step {
	enum step_type type;
	uint32_t line; /* or 0 */
	bool force;
	struct recipe_command command; /* RUN */
	const char *user;	       /* RUN's own, USER's name, or COPY's owner */
	const char *path;	       /* WORKDIR's, or COPY's destination */
	const char *upload, *mode;     /* COPY */
	json_t *sources;	       /* COPY: strings */
	json_t *values;		       /* ENV, ARG: pairs of strings; an ARG's second may be null */
};

struct recipe {
	json_t *document; /* which all the rest borrows */
	struct recipe_source from;
	struct recipe_step *steps;
	uint32_t step_count;
	struct recipe_command start, ready;
	bool force, e2b;
};

/*
 * Each returns 0, after which the caller calls recipe_done(); or -EINVAL, -EMSGSIZE or -ENOMEM, with a
 * message that names the field. A member that is null counts as absent, and an unknown one is refused.
 */
int recipe_read(json_t *document, struct recipe *recipe, struct error *err);
int recipe_parse(struct span text, struct recipe *recipe, struct error *err);
void recipe_done(struct recipe *recipe);

/* COPY's mode, once it is expanded: its bits, or -EINVAL. */
int recipe_mode(const char *text);
