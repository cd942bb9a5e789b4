/* Making input, and looking at results, in the gateway's tests. */
#pragma once

#include "tests/gateway/checks.h"
#include "tests/support/test.h"

void put_text(struct buf *out, const char *text);
void put_repeated(struct buf *out, const char *text, size_t times);
/* Characters of every width, with bytes that are not UTF-8 among them if "dirty". */
void put_random_text(struct buf *out, size_t characters, bool dirty);
/* Overwrites, inserts or cuts off at a few random places. */
void damage(struct buf *bytes);

/* What an agent says. */
void say(struct buf *out, enum agent_msg_type type, const char *text);
void say_exit(struct buf *out, uint32_t code, uint32_t signal);
void say_file(struct buf *out, const char *path, uint32_t mode, struct span content);
void say_denied(struct buf *out, const char *host, uint16_t port, uint32_t count);
void say_problem(struct buf *out, enum agent_msg_type type, const char *path, const char *text);

/* The frames in words, such as "EXEC(a b;) DATA(hi) END". The text lasts until the next call. */
const char *describe(struct span frames);

/* The value has each member that "wanted" has, which is JSON with ' for ". */
void assert_members(const json_t *value, const char *wanted);
/* JSON with ' for ". It lasts until the next call. */
const char *quoted(const char *text);
