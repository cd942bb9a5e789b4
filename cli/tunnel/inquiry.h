/* One question of the tunnel's own to a node of its fleet. */
#pragma once

#include "cli/fleet/journey.h"
#include "lib/list.h"

/* Those of one journey. */
struct inquiries {
	struct list open;
	const char *minted; /* the key in whose name they are asked; empty for the certificate's */
	bool for_stranger;
	/* Never called from inquiry_start(). */
	void (*hear)(struct inquiries *all, size_t node, const struct heard *heard);
};

/* Returns 0, or an error and calls nothing. */
int inquiry_start(struct inquiries *all, const struct question *question, struct error *err);
/* They go on unheard, so that their connections can be kept. */
void inquiries_forget(struct inquiries *all);
