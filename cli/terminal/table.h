/* The cells of a table that shows a node's list. */
#pragma once

#include "cli/terminal/text.h"

/* Of the column that shows that member of each item. */
int table_width(const json_t *items, const char *key, const char *title);
/* From now to a member that is a time. sign is 1 for the time until it, and -1 for the time since. */
struct date_text table_distance(const json_t *item, const char *key, int sign);
struct date_text table_amount(const json_t *item, const char *key);
