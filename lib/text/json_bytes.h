/*
 * Bytes in JSON: a string where they are UTF-8, and {"base64": "..."} where they may not be. Text
 * may hold NUL, so load documents with JSON_ALLOW_NUL. A function that makes a value returns a new
 * reference, or NULL when memory runs out.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "lib/buf.h"
#include "lib/error.h"
#include "lib/text/utf8.h"

static inline void json_release(json_t **value)
{
	json_decref(*value);
}

#define cleanup_json __attribute__((cleanup(json_release)))

/* For a jailed program, before its first value: left alone, jansson would look for /dev/urandom. */
int json_seed(struct error *err);

bool utf8_valid(struct span bytes);

/* A string in which each byte that is not part of a character becomes U+FFFD. */
json_t *json_from_lossy(struct span bytes);
/* A string of base64. */
json_t *json_from_base64(struct span bytes);
/* The exact bytes: a string if they are UTF-8, or else {"base64": ...}. */
json_t *json_from_bytes(struct span bytes);

/* The bytes of a string, borrowed from it. */
static inline struct span json_span(const json_t *string)
{
	return span_of(json_string_value(string), json_string_length(string));
}

/*
 * Each appends to out. Returns 0; or, with out unchanged, -EINVAL for a value of another shape (or
 * NULL), -EILSEQ for bad base64, or an error of buf_put().
 */

/* A string of padded base64, which may be broken into lines. */
int json_to_base64(const json_t *string, struct buf *out);
/* A string, or an object whose one member is "base64". */
int json_to_bytes(const json_t *value, struct buf *out);
/* The value as compact JSON, which never holds a line end. */
int json_put(struct buf *out, const json_t *value);
