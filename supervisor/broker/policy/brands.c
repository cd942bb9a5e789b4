#include "supervisor/broker/policy/brands.h"

#include <stdio.h>

#include "lib/clock.h"
#include "supervisor/broker/save/save.h"

/* A volume has at most one, so that no write undoes another's. */
struct brand {
	struct change change;
	char volume[ITEM_ID_SIZE];
	uint32_t labels;
	bool faulty; /* its last try failed, as fault says */
	struct refusal fault;
};

static void write_labels(struct broker *b, struct change *c);

static void written(struct broker *b, struct change *c)
{
	struct brand *brand = (struct brand *)c;

	brand->faulty = c->failed && !change_outcome_is_unknown(c);
	brand->fault = c->failure;
	c->not_before_ms = brand->faulty ? monotonic_ms() + CHANGE_RETRY_MS : 0;
	b->stirred = b->volumes.stirred = true;
	change_go(b, c, write_labels);
}

static void write_labels(struct broker *b, struct change *c)
{
	struct brand *brand = (struct brand *)c;
	const struct entry *e = catalog_get(b, brand->volume);
	cleanup_record struct record record = { .kind = 0 };

	if (c->aborted || (b->catalog.listed && (!e || !(brand->labels & ~e->labels)))) {
		change_end(b, c);
	} else if (monotonic_ms() < c->not_before_ms) {
		change_due(b, c->not_before_ms);
	} else if (change_may_ask(b)) {
		if (!entry_read(e, &record, &c->failure)) {
			change_end(b, c);
			return;
		}
		record.labels |= brand->labels;
		save_amend(b, c, e, &record, written);
	}
}

static struct brand *find(const struct broker *b, const char *volume)
{
	list_for_each(struct change, c, &b->changes.list)
		if ((c->step == write_labels || c->step == written) &&
		    strcmp(((struct brand *)c)->volume, volume) == 0)
			return (struct brand *)c;
	return NULL;
}

enum intake brands_put(struct broker *b, const char *tenant, const char *volume, uint32_t labels,
		       struct refusal *obstacle)
{
	const struct entry *e = catalog_get(b, volume);
	const char *name = e ? e->name : volume;

	if (!labels || (b->catalog.listed && (!e || !(labels & ~e->labels))))
		return INTAKE_DONE;
	if (e && !entry_is_whole(e, obstacle))
		return INTAKE_REFUSED;

	struct brand *brand = find(b, volume) ?:
				      (struct brand *)change_new(b, sizeof(*brand), tenant, NULL,
								 write_labels, obstacle);

	if (!brand)
		return INTAKE_REFUSED;
	snprintf(brand->volume, sizeof(brand->volume), "%s", volume);
	brand->labels |= labels;
	if (brand->faulty) {
		refuse(obstacle, brand->fault.reason, "label the volume %s: %s", name,
		       brand->fault.message);
		return INTAKE_REFUSED;
	}
	refuse(obstacle, REFUSED_BUSY, "the labels of the volume %s are not yet on the disk", name);
	return INTAKE_AWAITED;
}

uint32_t brands_of(const struct broker *b, const struct entry *volume)
{
	const struct brand *brand = find(b, volume->item.id);

	return volume->labels | (brand ? brand->labels : 0);
}
