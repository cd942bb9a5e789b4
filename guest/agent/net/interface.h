/* eth0, a dummy that gives programs the addresses, routes and resolver of an ordinary machine. */
#pragma once

#include <stdint.h>

#include "lib/error.h"

/* Returns its index. */
int interface_set_up(struct error *err);
/* Gives a clone a hardware address of its own, as UUIDs are made from it. Does nothing before the above. */
int interface_make_unique(const uint8_t machine_id[16], struct error *err);
