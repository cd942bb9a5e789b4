#include "guest/agent/net/stand_in.h"

#include "lib/list.h"

#define RANGE_START 0xc6120000U
#define RANGE_SIZE (1U << 17)

struct stand_in {
	struct list node;
	uint32_t address; /* in network order */
	char name[];
};

/* The one that was used last is last, and searches start there. */
static struct list table = { &table, &table };
static size_t count;

static struct stand_in *find(const char *name, uint32_t address)
{
	for (struct list *at = table.prev; at != &table; at = at->prev) {
		struct stand_in *s = container_of(at, struct stand_in, node);

		if (name ? strcmp(s->name, name) == 0 : s->address == address)
			return s;
	}
	return NULL;
}

static void touch(struct stand_in *s)
{
	list_remove(&s->node);
	list_append(&table, &s->node);
}

/* Some programs take an address that ends in 0 or 255 for a network's. */
static uint32_t next_address(void)
{
	static uint64_t turn;
	uint32_t address;

	do
		address = RANGE_START + ++turn % RANGE_SIZE;
	while (address % 256 == 0 || address % 256 == 255 ||
	       (turn >= RANGE_SIZE && find(NULL, htonl(address))));
	return htonl(address);
}

static struct stand_in *add(const char *name)
{
	size_t size = strlen(name) + 1;
	struct stand_in *s = malloc(sizeof(*s) + size);

	if (!s)
		return NULL;
	s->address = next_address();
	memcpy(s->name, name, size);
	list_init(&s->node);
	if (count == STAND_INS_MAX) {
		struct stand_in *oldest = container_of(table.next, struct stand_in, node);

		list_remove(&oldest->node);
		free(oldest);
	} else {
		count++;
	}
	return s;
}

int stand_in_for(const char *name, struct ip *address)
{
	struct stand_in *s = find(name, 0) ?: add(name);

	if (!s)
		return -ENOMEM;
	touch(s);
	*address = (struct ip){ .family = AF_INET, .prefix = 32 };
	memcpy(address->bytes, &s->address, sizeof(s->address));
	return 0;
}

const char *stand_in_name(const struct ip *address)
{
	uint32_t number;

	memcpy(&number, address->bytes, sizeof(number));
	if (address->family != AF_INET || ntohl(number) - RANGE_START >= RANGE_SIZE)
		return NULL;

	struct stand_in *s = find(NULL, number);

	if (!s)
		return NULL;
	touch(s);
	return s->name;
}
