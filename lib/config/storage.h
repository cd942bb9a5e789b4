/* The configuration's `storage`: how much tenants may store, and for how long. */
#pragma once

#include "lib/config/value.h"
#include "lib/storage/item.h"

/* Notes its mistakes. What the file leaves out stays as it was. */
void storage_config_read(const struct config_value *map, struct storage_rules *rules);
int storage_config_encode(const struct storage_rules *rules, struct buf *out);
