/* Keeping a list in order. Nodes that compare equal stay in the order in which they came. */
#pragma once

#include "lib/list.h"

/* Negative if a comes first. */
typedef int list_compare_fn(const struct list *a, const struct list *b);

void list_sort(struct list *head, list_compare_fn *compare);
/* It looks from the end. */
void list_insert_sorted(struct list *head, struct list *node, list_compare_fn *compare);
