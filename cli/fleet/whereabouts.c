#include "cli/fleet/whereabouts.h"

#include "lib/clock.h"

#define SLOTS 16384
#define FNV_START 0xcbf29ce484222325ULL
#define FNV_PRIME 0x100000001b3ULL

/* A newcomer takes the place of whatever is in its slot. */
static struct slot {
	uint64_t key, until_ms;
	struct node_set nodes;
} slots[SLOTS];
static struct node_set room;

uint64_t whereabouts_key(uint64_t kind, const char *name)
{
	uint64_t key = (FNV_START ^ kind) * FNV_PRIME;

	for (; *name; name++)
		key = (key ^ (uint8_t)*name) * FNV_PRIME;
	/* FNV's low bits depend only on the low bits of its input. */
	return key ^ key >> 32;
}

void whereabouts_put(uint64_t key, struct node_set nodes, uint64_t for_ms)
{
	slots[key % SLOTS] = (struct slot){ key, monotonic_ms() + for_ms, nodes };
}

struct node_set whereabouts_get(uint64_t key)
{
	const struct slot *slot = &slots[key % SLOTS];

	return slot->key == key && monotonic_ms() < slot->until_ms ? slot->nodes : NO_NODES;
}

struct node_set whereabouts_room(void)
{
	return room;
}

void whereabouts_note_room(size_t node, bool has_room)
{
	room = (has_room ? node_set_or : node_set_minus)(room, node_set_of(node));
}
