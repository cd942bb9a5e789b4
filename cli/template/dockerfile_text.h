/* A Dockerfile's text, below the meaning of its instructions: lines, here-documents and words. */
#pragma once

#include "lib/buf.h"
#include "lib/error.h"

struct dockerfile_text {
	struct cursor rest;
	uint32_t lines_read;
	uint8_t escape;
};

/* Takes the directives at the top. */
int dockerfile_text_open(struct dockerfile_text *text, struct span all, struct error *err);

/*
 * Appends the next instruction, with its lines joined, and gives the number of the first. That is 0
 * at the end. Returns 0 or an error of buf_put().
 */
int dockerfile_text_next(struct dockerfile_text *text, struct buf *out, uint32_t *line);

/*
 * Appends the script that a RUN's shell text stands for, having taken the lines of its
 * here-documents.
 */
int dockerfile_text_script(struct dockerfile_text *text, struct span command, struct buf *out,
			   struct error *err);

/*
 * Takes one word and the blanks after it, or with whole all that is left. Appends it and a NUL,
 * without its quotes and as lib/build/expand.h reads it.
 */
int dockerfile_text_word(const struct dockerfile_text *text, struct cursor *words, bool whole,
			 struct buf *out, struct error *err);

/* Takes a word as it is written, and the blanks after it. */
struct span dockerfile_text_plain(struct cursor *words);
/* In any letter case. */
bool dockerfile_text_is(struct span word, const char *keyword);
