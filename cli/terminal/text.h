/* Text on its way to a terminal or a shell. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>

#include <jansson.h>

#include "lib/cursor.h"
#include "lib/error.h"

/*
 * Writes UTF-8 text as it is, and as \xNN each byte that is not UTF-8 or is part of a control or
 * formatting character other than a tab. So the text can neither drive a terminal nor forge a line.
 */
void text_put_harmless(FILE *out, struct span text);

/* Writes "kiln: " and one harmless line to standard error. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The same for what ends the command, with that word in red. */
void say_failure(const char *text);
/* Writes one harmless line to standard output. */
void show(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Writes JSON and a line end to standard output, in ASCII, so that it is harmless too. */
void show_json(const json_t *value, bool on_one_line);

/* Writes the text's lines harmlessly, each after the prefix. A line may end in CRLF. */
void text_put_lines(FILE *out, const char *prefix, struct span text);

/* Whether it needs none of that: harmless lines, perhaps after a byte order mark. */
bool text_is_plain(struct span text);

/*
 * A text file as people save it: gives it without its byte order mark, or says in which line it is
 * not UTF-8, or has lines that end in CR alone. name is for that message.
 */
int text_of_file(const char *name, struct span *text, struct error *err);

struct date_text {
	char text[32];
};

/* Such as 2031-05-04 13:05 UTC. */
struct date_text text_date(time_t when);

/* Reads one of the node's times, such as 2031-05-04T13:05:07.250Z, to the second. 0 or -EINVAL. */
int text_parse_time(const char *text, time_t *when);
/* The same as Unix time in milliseconds, or 0. */
uint64_t text_time_ms(const char *text);

/* Roughly: 45s, 4m59s, 2h05m or 6d23h. What is negative is 0s. */
struct date_text text_duration(long long seconds);

/* Roughly: 12 B or 1.5 MiB. */
struct date_text text_amount(double bytes);

/* The text as one word of a POSIX shell, for the caller to free; NULL if memory runs out. */
char *text_shell_word(const char *text);

struct quoted_text {
	char text[PATH_MAX];
};

/* The same, cut to fit, for a command that a message suggests. */
struct quoted_text text_quoted(const char *text);
