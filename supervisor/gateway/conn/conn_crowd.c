/*
 * Who gives way when there is no room, and whose handshake goes next. Connections are in parties: a
 * client's is its tenant, and a stranger's its address, and whether it has spoken. The largest party pays
 * for a lack of room, and all take turns. Strangers and clients each have a room of their own.
 */
#include <netinet/in.h>
#include <stdio.h>

#include "supervisor/gateway/conn/conn_state.h"
#include "supervisor/gateway/limits.h"

/* One machine usually has so much of IPv6. */
#define NETWORK_BYTES 8
/* A tenant with no more than one part in so many of the streams is never refused another. */
#define MODEST_PARTS 32

struct party {
	struct list node; /* in its room */
	struct list turn; /* while any of it waits */
	struct room *room;
	struct list members, waiting; /* each oldest first */
	uint32_t count;
	size_t len;
	uint8_t name[];
};

static struct room {
	struct list parties;
	uint32_t count;
} strangers = { { &strangers.parties, &strangers.parties }, 0 },
  clients = { { &clients.parties, &clients.parties }, 0 };

static struct list turns = { &turns, &turns };

static struct conn *member_at(struct list *at)
{
	return container_of(at, struct conn, member);
}

void crowd_leave(struct conn *c)
{
	struct party *p = c->party;

	if (!p)
		return;
	c->party = NULL;
	list_remove(&c->member);
	list_remove(&c->in_line);
	if (list_empty(&p->waiting))
		list_remove(&p->turn);
	p->room->count--;
	if (--p->count > 0)
		return;
	list_remove(&p->node);
	free(p);
}

static struct party *find(const struct room *room, struct span name)
{
	list_for_each(struct party, p, &room->parties)
		if (span_equal(span_of(p->name, p->len), name))
			return p;
	return NULL;
}

static bool join(struct conn *c, struct room *room, struct span name)
{
	crowd_leave(c);

	struct party *p = find(room, name);

	if (!p) {
		if (!(p = malloc(sizeof(*p) + name.len)))
			return false;
		*p = (struct party){ .room = room, .len = name.len };
		memcpy(p->name, name.data, name.len);
		list_init(&p->turn);
		list_init(&p->members);
		list_init(&p->waiting);
		list_append(&room->parties, &p->node);
	}
	c->party = p;
	list_init(&c->in_line);
	list_append(&p->members, &c->member);
	p->count++;
	room->count++;
	return true;
}

static struct party *largest(const struct room *room)
{
	struct party *found = NULL;

	list_for_each(struct party, p, &room->parties)
		if (!found || p->count > found->count)
			found = p;
	return found;
}

void crowd_note_origin(struct conn *c, const struct sockaddr_storage *from)
{
	const struct in6_addr *six = &((const struct sockaddr_in6 *)from)->sin6_addr;

	if (from->ss_family == AF_INET)
		memcpy(c->origin.address, &((const struct sockaddr_in *)from)->sin_addr,
		       sizeof(struct in_addr));
	else if (from->ss_family == AF_INET6)
		memcpy(c->origin.address, six,
		       IN6_IS_ADDR_V4MAPPED(six) ? sizeof(*six) : NETWORK_BYTES);
}

bool crowd_admit_stranger(struct conn *c)
{
	if (!c->party && strangers.count >= limits.strangers)
		conn_close_now(member_at(largest(&strangers)->members.next));
	return join(c, &strangers, span_of(&c->origin, sizeof(c->origin)));
}

/* The one that has waited longest with no request in progress, or NULL. */
static struct conn *idlest(const struct party *p)
{
	struct conn *found = NULL;

	for (struct list *at = p->members.next; at != &p->members; at = at->next) {
		struct conn *c = member_at(at);

		if (c->state != CONN_EXCHANGE && !conn_congested(c) &&
		    (!found || c->since_ms < found->since_ms))
			found = c;
	}
	return found;
}

/* Never one of a tenant that has fewer than the newcomer's. A request is cut only to even things out. */
static struct conn *choose_victim(uint32_t own_count)
{
	const struct party *most = largest(&clients);
	struct conn *victim = NULL;

	list_for_each(struct party, p, &clients.parties)
		if (p->count >= own_count && (!victim || p->count > victim->party->count))
			victim = idlest(p) ?: victim;
	if (victim && 2 * victim->party->count >= most->count)
		return victim;
	return most->count > own_count + 1 ? member_at(most->members.prev) : victim;
}

bool crowd_is_full(void)
{
	return clients.count >= limits.connections;
}

bool crowd_admit_client(struct conn *c)
{
	struct span tenant = span_text(c->peer.tenant);

	if (crowd_is_full()) {
		const struct party *own = find(&clients, tenant);
		struct conn *victim = choose_victim(own ? own->count : 0);

		if (!victim)
			return false;
		conn_close_now(victim);
	}
	return join(c, &clients, tenant);
}

bool conn_tenant_is_modest(const struct conn *asker)
{
	const struct list *members = &asker->party->members;
	uint32_t busy = 0;

	for (struct list *at = members->next; at != members; at = at->next)
		busy += member_at(at)->state == CONN_EXCHANGE;
	return busy <= limits.streams / MODEST_PARTS;
}

void crowd_line_up(struct conn *c)
{
	if (list_empty(&c->party->turn))
		list_append(&turns, &c->party->turn);
	if (list_empty(&c->in_line))
		list_append(&c->party->waiting, &c->in_line);
}

struct conn *crowd_next(void)
{
	if (list_empty(&turns))
		return NULL;

	struct party *p = container_of(turns.next, struct party, turn);
	struct conn *c = container_of(p->waiting.next, struct conn, in_line);

	list_remove(&c->in_line);
	list_remove(&p->turn);
	if (!list_empty(&p->waiting))
		list_append(&turns, &p->turn);
	return c;
}
