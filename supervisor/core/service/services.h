/* The broker, the keeper and kiln-net: their jails, and what they say to core. */
#pragma once

void services_init(void);
