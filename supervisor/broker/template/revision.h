/*
 * Changes to one name's versions take turns. A tag moves by one write, to the version that gets it, so
 * no power cut finds it on none or on two. The claim that this leaves behind is struck out in the name's
 * next turn, before anything could bring it back into force.
 */
#pragma once

#include "supervisor/broker/storage/change.h"
#include "supervisor/broker/template/library.h"

struct revision {
	struct change change; /* its release must call revision_release() */
	struct list node;
	char owner[TENANT_NAME_MAX + 1];
	char name[TEMPLATE_REF_SIZE];
	step_fn *in_turn;
	bool untidy; /* the maker's: it leaves old claims alone, and so writes nothing */
	struct enlist_wait *baking;
};

void revision_init(struct revision *r, const char *owner, const char *reference);
/* Gives up its turn and its bake, if it has either. */
step_fn revision_release;

/* Each is a step's last call. The next comes only after a success; otherwise the change fails. */
void revision_take_turn(struct broker *b, struct revision *r, step_fn *next);
void revision_bake(struct broker *b, struct revision *r, const struct recruit *recruit,
		   step_fn *next);

/* Makes s the record of the entry, with the name's highest serial, as a change_ask(). */
void revision_write(struct broker *b, struct revision *r, const struct entry *e, struct stock *s,
		    step_fn *next);
/* Whether it was aborted or its last request failed, and so has ended. */
bool revision_stops(struct broker *b, struct revision *r);
