/* Plans: a verdict for each step, and the key that allows just those. Nothing is kept but that key. */
#pragma once

#include "supervisor/broker/access/approvals.h"

void plans_ask(struct broker *b, const struct broker_msg *m);

/* Whether the plans of the standing's keys, if they have any, have the deed. If not, *denial says so. */
bool plans_allow(const struct broker *b, const struct standing *s, const struct deed *deed,
		 struct ruling *denial);
/* The same for a deed that is only asked about: makes its ruling a denial unless those of the levels do. */
void plans_narrow(const struct broker *b, const struct authority *a, const struct deed *deed,
		  struct ruling *ruling);

/*
 * Uses up the approval of a step that the petition is for, and gives the id of the plan's. Returns
 * false if none is left. The question is as for approvals_clear().
 */
bool plans_spend(struct broker *b, const struct broker_msg *m, const struct petition *petition,
		 char id[APPROVAL_ID_SIZE]);
