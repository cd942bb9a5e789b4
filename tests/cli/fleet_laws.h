/* What holds for any fleet file, and for a journey whatever the nodes say. Each asserts. */
#pragma once

#include "cli/fleet/fleet_file.h"

/* Returns what the parser did. */
int fleet_laws_file(struct span text);
/* The bytes choose a request, and every answer to it. */
void fleet_laws_journey(struct span bytes);
/* The text is a target, a line end, and a page for each of some nodes, one a line. */
void fleet_laws_pages(struct span text);

/* ann, bob and cy, which is retiring; and old, whose heir is bob. */
const struct fleet *fleet_laws_fleet(void);
