/*
 * JSON on its way out. Long strings wait as their raw bytes and are encoded a piece at a time, so
 * that a large reply neither swells in memory (six times, for control characters) nor holds up
 * the loop. The first error sticks.
 */
#pragma once

#include "lib/text/json_bytes.h"

enum json_coding {
	JSON_VERBATIM, /* it is JSON already */
	JSON_TEXT,     /* the inside of a string; bytes that are not UTF-8 are replaced */
	JSON_BASE64,   /* the inside of a string */
};

/* All zero is an empty queue. */
struct json_queue {
	struct json_part *first, *last;
	size_t held_bytes;
	int error;
};

void json_queue_done(struct json_queue *q);

void json_queue_literal(struct json_queue *q, const char *text);
/* An object's members, without its braces. Takes the reference; NULL is an error. */
void json_queue_members(struct json_queue *q, json_t *object);
/* A string, with its quotes. Takes the bytes, and leaves the buffer empty. */
void json_queue_string(struct json_queue *q, struct buf *bytes, enum json_coding coding);
/* As json_queue_string(), for a copy of text. */
void json_queue_text(struct json_queue *q, const char *text);
/* Moves all of from to the end of q. */
void json_queue_splice(struct json_queue *q, struct json_queue *from);

/* Moves JSON to out until that holds enough bytes, or none is left. Returns the queue's error. */
int json_queue_take(struct json_queue *q, struct buf *out, size_t enough);

static inline bool json_queue_empty(const struct json_queue *q)
{
	return !q->first;
}
