/*
 * Reading requests about templates, in both APIs. No I/O. Which characters a name or a tag may have
 * is the broker's to say. Those that return int give 0, or a negative errno with the problem.
 */
#pragma once

#include "lib/msg/template_msg.h"
#include "supervisor/gateway/problem.h"

#define SIZE_FIELDS "cpus", "memory_bytes", "disk_bytes", "warm"

enum template_api {
	TEMPLATE_V1_SHOW,
	TEMPLATE_V1_RESIZE,
	TEMPLATE_V1_REMOVE,
	TEMPLATE_V1_TAG,
	TEMPLATE_V1_UNTAG,
	TEMPLATE_E2B_EXISTS,
	TEMPLATE_E2B_REMOVE,
	TEMPLATE_E2B_TAG,
	TEMPLATE_E2B_UNTAG,
	TEMPLATE_E2B_NEW,
	TEMPLATE_APIS
};

/* The request's tags lie in the form itself, so it is never copied. */
struct template_form {
	struct template_request request;
	char tags[TAGS_MAX * TAG_SIZE];
};

/* Empties it, and leaves every size unstated. */
void template_form_init(struct template_form *form, enum template_action action);

/* The path and the query are as the request line has them. */
int template_form_read(struct template_form *form, enum template_api api, struct span path,
		       struct span query, json_t *body, struct problem *problem);

/* The members of a /v1 build that say what it makes. Others are left alone. */
#define TARGET_FIELDS "name", "tags", "shared", SIZE_FIELDS
int template_form_read_target(struct template_form *form, const json_t *body,
			      struct problem *problem);

/*
 * A reference, from a member that may be absent or from a segment of a path. E2B's may start with a
 * team, which is dropped: the certificate says whose it is.
 */
int reference_field(const json_t *object, const char *field, enum dialect dialect,
		    char out[TEMPLATE_REF_SIZE], struct problem *problem);
int reference_segment(struct span segment, enum dialect dialect, char out[TEMPLATE_REF_SIZE],
		      struct problem *problem);
