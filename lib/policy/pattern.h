/*
 * Patterns for names and for argument vectors. A person writes * for any text, and \* and \\ for those
 * characters. Compiled, a pattern is a string for each word, whose wildcards are bytes that UTF-8 lacks.
 * Matching takes time in proportion to the two lengths together.
 */
#pragma once

#include "lib/buf.h"

#define PATTERN_ANY '\xff'
#define PATTERN_REST "\xfe" /* a last word that was ** */

/* Appends one word, which is UTF-8. Returns 0 or an error of buf_put(). */
int pattern_put(struct buf *out, struct span word);
/* As a person writes it, with a space between its words. Cut to fit; twice its length is enough. */
void pattern_text(struct span pattern, char *text, size_t size);
bool pattern_is_sound(struct span pattern);
bool pattern_is_literal(struct span pattern);

bool pattern_fits(const char *word, const char *text);
/* For short ones, in any letter case. */
bool pattern_fits_any_case(const char *word, const char *text);

/*
 * Whether the vector, which is strings, is one that the pattern grants. A program that the pattern
 * names without a directory must have none, or one of the system's own.
 */
bool pattern_grants(struct span pattern, struct span vector);
/* Whether it is one that the pattern restricts: the program's directory makes no difference. */
bool pattern_catches(struct span pattern, struct span vector);
