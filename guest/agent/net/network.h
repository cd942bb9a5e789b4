/*
 * The guest's way out. It has no card: routes lead to a dummy (interface.h), whose TCP and DNS the
 * kernel turns to us (nftables.h), and we call egress on the host for each connection and look-up. None of
 * this guards anything. It lets unchanged programs speak to egress, and tells them what that decided.
 */
#pragma once

#include "lib/error.h"

/* Sets it all up, and starts the one thread that serves it, which sleeps until it is used. */
int network_start(struct error *err);
