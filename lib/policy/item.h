/* Compiles one item of a list in a policy's document. */
#pragma once

#include "lib/policy/clause.h"

/* As an error shows what the list should look like. */
const char *policy_list_example(enum clause_shape shape);

/* Appends the item's value. Returns 0, an error of buf_put(), or -EINVAL with the mistake noted. */
int policy_item_compile(const struct config_value *item, enum clause_key key, struct buf *out);
/* Likewise, for a number within the key's range. */
int policy_number_compile(const struct config_value *value, enum clause_key key, struct buf *out);
