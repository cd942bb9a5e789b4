/* eth0, a dummy that gives programs the addresses, routes and resolver of an ordinary machine. */
#pragma once

#include <stdint.h>

#include "lib/error.h"

/* From a range that is never routed (RFC 7335), and a private one, so that they hide no server. */
#define INTERFACE_ADDRESS4 "192.0.0.2"
#define INTERFACE_ADDRESS6 "fd6b:696c:6e00::2"

/* Returns its index. */
int interface_set_up(struct error *err);
/* Gives a clone a hardware address of its own, as UUIDs are made from it. Does nothing before the above. */
int interface_make_unique(const uint8_t machine_id[16], struct error *err);
