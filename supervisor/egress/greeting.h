/* What a guest speaks, by its first bytes, and which server a TLS client asks for. */
#pragma once

#include "lib/egress/rule.h"
#include "supervisor/egress/side.h"

#define HELLO_BYTES_MAX (32 * KIB)
/* No more than this is needed for an answer, and no more is looked at. */
#define GREETING_BYTES_MAX SIDE_BACKLOG_BYTES

enum greeting {
	GREETING_UNSURE, /* it could still become one of the next two */
	GREETING_TLS,	 /* the start of a ClientHello */
	GREETING_HTTP,	 /* a request line of HTTP/1, with a method that llhttp knows */
	GREETING_OTHER,
};

enum greeting greeting_of(struct span bytes);

/* 1 for a line of SSH's that no web server would take for a request, 0, or -EAGAIN. */
int greeting_is_ssh(struct span bytes);

/*
 * Finds the server name in a ClientHello's records; it is empty if there is none. Returns 0, -EAGAIN
 * until all of it is there, -EBADMSG, -EMSGSIZE or -ENOMEM. The message quotes nothing of it.
 */
int greeting_server_name(struct span bytes, char name[HOST_NAME_SIZE], struct error *err);
