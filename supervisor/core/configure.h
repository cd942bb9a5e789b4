/*
 * Puts a configuration from the keeper into force, at boot and on a live node alike: SMT, the
 * network, the state disk if that is not mounted yet, and then the egress ceiling, the rules for
 * storage and the pool. Core never reads the text.
 */
#pragma once

#include "lib/msg/core_msg.h"

/* Takes over the sealed text. It replaces an order that has not been begun. */
void configure_order(const struct config_order *order, int text);
/* A new keeper must not get the answer that was meant for the last. */
void configure_keeper_ended(void);
/* Returns when to call again. */
uint64_t configure_tend(uint64_t now_ms);
bool configure_is_busy(void);
/*
 * For a locked node that is not busy: goes on with its configuration, with the key that comes on that
 * stream, which is borrowed. It ends in lock_note().
 */
void configure_unlock(int stream);
/* For the broker's CORE_SERVING. */
void configure_tell_broker(void);

/* Starts the network as an empty configuration has it. */
void configure_default_network(void);
/* For kiln-net's CORE_SERVING and CORE_DONE. */
void configure_network_serving(void);
void configure_network_done(void);
