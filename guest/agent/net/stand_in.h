/* The addresses that programs get for names, in 198.18.0.0/15. Real ones stay on the host. */
#pragma once

#include "lib/ip.h"

/* Past this, the name that was used longest ago is forgotten. Its address comes last for reuse. */
#define STAND_INS_MAX 4096

/* The same each time for a name. Returns 0 or -ENOMEM. */
int stand_in_for(const char *name, struct ip *address);
/* NULL if it stands for none. The text lasts until the next stand_in_for(). */
const char *stand_in_name(const struct ip *address);
