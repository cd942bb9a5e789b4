/*
 * The record that the broker stores with an item, and that an archive carries. The depot's checksum
 * covers it. Its layout is its own and is kept for ever: docs/storage.md has it. No I/O.
 */
#pragma once

#include "supervisor/broker/sandbox/sandboxes.h"

/* The newest. A record is written in the first version that holds it, which older nodes can import. */
#define RECORD_VERSION 3

struct record {
	uint32_t kind;		   /* enum item_kind */
	char name[ITEM_NAME_SIZE]; /* of a volume or a checkpoint */
	char token[TOKEN_SIZE];	   /* of a volume, like the next */
	uint32_t labels;
	struct transit transit;
	/* Of a save. */
	bool vouched;		 /* it is foreign, and only an operator has carried it */
	bool renamed;		 /* its guest has another sandbox's identity */
	bool stale_memory;	 /* a volume that its memory knows is not as it was */
	struct sandbox *sandbox; /* it has no slot */
};

/* Frees what record_parse() made. */
void record_done(struct record *r);
#define cleanup_record __attribute__((cleanup(record_done)))

/* The bytes last until the next call, which wipes them, as does record_wipe(). */
bool record_encode(const struct record *r, struct span *bytes, struct refusal *obstacle);
void record_wipe(void);
/*
 * Returns 0, -EBADMSG or -ENOMEM. It checks the layout, and no more: travel.h has what a record from
 * elsewhere must pass besides.
 */
int record_parse(struct span bytes, const char *tenant, struct record *r, struct error *err);
