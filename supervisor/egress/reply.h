/* Finds where each of a server's replies ends. It keeps and changes nothing of them. */
#pragma once

#include <llhttp.h>

#include "lib/cursor.h"

struct reply {
	llhttp_t parser;
	bool answers_head;
	int status; /* 0 until it is complete; one that ends with the connection never is */
};

void reply_init(struct reply *r);

/* Returns how many of the bytes, at most INT_MAX, belong to it; or -EBADMSG. */
int reply_follow(struct reply *r, struct span bytes, bool answers_head);
