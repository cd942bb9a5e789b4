/*
 * What the broker stores with a template's version, a layer or an upload. As with record.h, the layout
 * is its own and is kept for ever: docs/storage.md has it. No I/O.
 */
#pragma once

#include "lib/list.h"
#include "lib/msg/build_msg.h"
#include "supervisor/broker/access/authorise.h"

#define STOCK_VERSION 1
/* A root has a piece for each time that bytes were added to it. */
#define PIECES_MAX 256
#define PIECE_SIZE 16

/* Bytes that were written once, however many roots have them. */
struct piece {
	uint64_t id, bytes;
};

struct stock {
	uint32_t kind;		    /* enum item_kind */
	char name[UPLOAD_KEY_SIZE]; /* a template's name, or a layer's or an upload's key */
	char root_id[DIGEST_SIZE];
	struct span pieces; /* those that it has from its source, lowest first */
	uint32_t borrowed;  /* so many of them are a shared template's */
	bool by_operator;   /* of an upload */
	struct span note;   /* of a layer */

	/* Of a version. */
	char version[BUILD_ID_SIZE];
	struct span aliases; /* strings: the ids of builds that joined it */
	/* Strings. A tag that several versions claim is on the one with the highest serial. */
	struct span tags;
	uint64_t serial;
	uint32_t warm;
	struct sandbox_spec spec;

	/* The catalog's, and not stored. */
	struct list node;
	struct entry *entry;
	enum {
		STOCK_KEPT,
		STOCK_STALE, /* a newer one has its key */
		STOCK_WASTE,
		STOCK_LEAVING
	} fate;
	uint32_t users;		   /* a bit for each running build that has been told of it */
	uint64_t awaited_until_ms; /* an upload that no build has had yet */
};

/* The bytes last until the next call. */
bool stock_encode(const struct stock *s, struct span *bytes, struct refusal *obstacle);
/* Returns 0 or -EBADMSG. The spans borrow bytes. */
int stock_parse(struct span bytes, struct stock *s, struct error *err);

/* Of two that are each a struct sandbox_spec or a struct template_size. */
#define same_size(a, b)                                                      \
	((a)->cpus == (b)->cpus && (a)->memory_bytes == (b)->memory_bytes && \
	 (a)->disk_bytes == (b)->disk_bytes)

/* FNV-1a. */
static inline uint64_t text_hash(const char *text)
{
	uint64_t hash = 0xcbf29ce484222325;

	while (*text)
		hash = (hash ^ (uint8_t)*text++) * 0x100000001b3;
	return hash;
}

/* Those of the record, and then the item's own if it has one. */
uint32_t stock_piece_count(const struct stock *s, const struct item *item);
struct piece stock_piece(const struct stock *s, const struct item *item, uint32_t index);
/* Gives s all of the source's pieces, which last until the next call. */
bool stock_inherit(struct stock *s, const char *owner, const struct stock *source,
		   const struct item *item, struct refusal *obstacle);
/* For the bytes of a new item. */
void stock_name_root(struct stock *s, const struct item *item);
