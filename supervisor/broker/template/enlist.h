/*
 * Core's table has room for few templates, and users store thousands. One is enlisted there while it is
 * wanted: to be baked, for requests that wait, or to be kept warm. It leaves soon after (posts.h), and
 * its bake stays on the disk for as long as there is room.
 */
#pragma once

#include "lib/msg/core_msg.h"
#include "lib/msg/template_msg.h"

/* Users' templates that may be kept warm at once. */
#define WARM_TEMPLATES_MAX 128

struct broker;
struct refusal;

/* All that a user's template is to core. Two that are equal share slots and a bake. */
struct recruit {
	char name[TEMPLATE_NAME_SIZE];	  /* for its sandboxes' records; it is not compared */
	char tenant[TENANT_NAME_MAX + 1]; /* its owner, or empty for a shared one; likewise */
	char item[ITEM_ID_SIZE];	  /* the stored item whose file `root` it boots from */
	char root_id[DIGEST_SIZE];	  /* the same only for the same bytes */
	struct sandbox_spec spec;	  /* without a TRUST, which is added */
};

struct enlist_wait;
struct post;
/* problem is NULL once it is ready. Never called from within the function that was given it. */
typedef void enlist_fn(struct broker *b, void *owner, const char *problem);

/*
 * Whether the machine and the pool can hold one such sandbox, and so many warm ones beside the others.
 * Those of replaced, which may be NULL, do not count.
 */
bool enlist_fits(const struct broker *b, const struct recruit *r, uint32_t warm,
		 const struct recruit *replaced, struct refusal *obstacle);
/* Has it baked, unless it is, and proved. Copies the recruit. Returns NULL without memory. */
struct enlist_wait *enlist_bake(struct broker *b, const struct recruit *r, enlist_fn *done,
				void *owner);
void enlist_cancel(struct broker *b, struct enlist_wait *wait);
/* Keeps so many of its slots warm from now on, or with 0 no more. Due for each after a start, too. */
void enlist_keep_warm(struct broker *b, const struct recruit *r, uint32_t warm);
/* The item is about to be removed. Running sandboxes go on, and requests that wait are refused. */
void enlist_dismiss(struct broker *b, const char *item);

/* A template of the configuration, without its TRUST; or NULL. It lasts until the broker next hears from core. */
const struct template_plan *enlist_configured(const struct broker *b, const char *name);
/* For CORE_PLAN and CORE_ENLISTED. */
void enlist_take_plan(struct broker *b, int fd);
void enlist_heard(struct broker *b, const struct core_msg *m);

/* As posts_hold(), if the machine and the pool can hold one such sandbox. The tenant is who asks. */
struct post *enlist_hold(struct broker *b, const char *tenant, const struct recruit *r,
			 struct refusal *obstacle);
/* Whether they can. */
bool enlist_size_fits(const struct broker *b, const struct sandbox_spec *spec,
		      struct refusal *obstacle);
/* As posts_hold(), for an isolated tenant that asks for a template of the configuration. */
struct post *enlist_hold_apart(struct broker *b, const char *tenant, const char *name,
			       struct refusal *obstacle);
/* No quota counts a running sandbox's disk, so only the operator may let a tenant that has one go past this. */
uint64_t enlist_disk_max(const struct broker *b, const char *tenant);

void enlist_init(struct broker *b);
void enlist_done(struct broker *b);
