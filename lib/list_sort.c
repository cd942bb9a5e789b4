#include "lib/list_sort.h"

static void move_before(struct list *next, struct list *node)
{
	list_remove(node);
	list_append(next, node);
}

/* NOLINTNEXTLINE(misc-no-recursion): it halves the list each time */
void list_sort(struct list *head, list_compare_fn *compare)
{
	struct list front;
	size_t count = 0;

	for (const struct list *node = head->next; node != head; node = node->next)
		count++;
	if (count < 2)
		return;
	list_init(&front);
	for (size_t i = 0; i < count / 2; i++)
		move_before(&front, head->next);
	list_sort(&front, compare);
	list_sort(head, compare);
	for (struct list *at = head->next; !list_empty(&front);) {
		if (at != head && compare(at, front.next) < 0)
			at = at->next;
		else
			move_before(at, front.next);
	}
}

void list_insert_sorted(struct list *head, struct list *node, list_compare_fn *compare)
{
	struct list *next = head;

	while (next->prev != head && compare(next->prev, node) > 0)
		next = next->prev;
	list_append(next, node);
}
