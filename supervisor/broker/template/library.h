/*
 * Finding users' templates in the catalog, by the references of lib/msg/template_msg.h. An owner is
 * a tenant or SHARED_TENANT. What is found lasts until the catalog next changes.
 */
#pragma once

#include "supervisor/broker/broker.h"
#include "supervisor/broker/template/enlist.h"
#include "supervisor/broker/template/stock.h"
#include "supervisor/broker/template/tags.h"

/* Of one owner. */
#define VERSIONS_MAX 4096

/*
 * The version that the reference means to the tenant, at its present size. The scripts in *out last
 * until the catalog next changes. REFUSED_NO_TEMPLATE if there is none; REFUSED_NOT_READY until the
 * catalog is listed, so call catalog_defers() first. It knows nothing of the configuration's templates.
 */
bool library_resolve(struct broker *b, const char *tenant, const char *reference,
		     struct recruit *out, struct refusal *obstacle);

/* Takes a reference apart. Returns its tag or version, or NULL if it is a bare name. */
const char *reference_split(const char *reference, char name[TEMPLATE_REF_SIZE]);

/* The owner's newest version of that name, and then each older one. Either may be NULL. */
struct stock *library_first(const struct broker *b, const char *owner, const char *name);
struct stock *library_next(const struct broker *b, const struct stock *s);
/* The version that has this tag or id, or NULL. */
struct stock *library_pick(const struct broker *b, const char *owner, const char *name,
			   const char *which);
/* The owner's own; and the tenant's, or else a shared one. Each may be damaged. Or NULL, and why. */
struct stock *library_own(const struct broker *b, const char *owner, const char *reference,
			  struct refusal *obstacle);
struct stock *library_find(const struct broker *b, const char *tenant, const char *reference,
			   struct refusal *obstacle);

/* Those of its claims that hold. */
void library_tags(const struct broker *b, const struct stock *s, struct tags *out);
/* Only a version that has a tag is kept warm. */
uint32_t library_warm(const struct broker *b, const struct stock *s);
struct recruit library_recruit(const struct stock *s, const char *owner, const char *item);
/* Whether the node can hold it, with so many warm in place of those of replaced, which may be NULL. */
bool library_fits(const struct broker *b, const char *owner, const struct sandbox_spec *spec,
		  uint32_t warm, const struct stock *replaced, struct refusal *obstacle);

/* Whether the owner may have one more version, of this name. */
bool library_takes(const struct broker *b, const char *owner, const char *name,
		   struct refusal *obstacle);
/* Whether the tenant has a version of this name, or is about to. */
bool library_has_name(const struct broker *b, const char *tenant, const char *name);

static inline const char *owner_of(const struct peer *peer, const struct template_request *q)
{
	return q->shared ? SHARED_TENANT : peer->tenant;
}

static inline bool stock_is_of(const struct stock *s, const char *owner)
{
	return strcmp(s->entry->item.tenant, owner) == 0;
}
