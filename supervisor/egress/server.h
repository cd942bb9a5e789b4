/* The socket towards a server, and the TLS around all that it carries if it leads to such a proxy. */
#pragma once

#include "supervisor/egress/loop.h"
#include "supervisor/egress/veil.h"

struct server {
	struct watch socket;
	struct side *plain;
	struct veil *veil; /* owned, or NULL */
	struct side veiled;
	bool shut;   /* we have sent our end */
	bool deaf;   /* it takes no more, so that out is thrown away */
	bool reset;  /* what it has sent does not end cleanly */
	bool silent; /* nothing more will be read */
};

/* Takes fd, also when it fails. Returns 0 or a negative errno. */
int server_start(struct server *s, int fd, struct side *plain, struct task *task);
/* The same for a Unix socket, whose peer cannot tell a reset from an end. */
int server_start_local(struct server *s, int fd, struct side *plain, struct task *task);
/* The peer gets a reset unless clean is set; so it does if this process dies. */
void server_close(struct server *s, bool clean);

/* What is on the socket. */
static inline struct side *server_wire(struct server *s)
{
	return s->veil ? &s->veiled : s->plain;
}

/* One read of at most len bytes. Returns whether anything changed. */
bool server_read(struct server *s, size_t len);
/* Between the wire and plain. Returns as veil_advance() does. */
int server_unveil(struct server *s, struct error *err);
/* One write of at most len bytes, and the end if it is due. Returns the count. */
size_t server_write(struct server *s, size_t len);
/* Whether the kernel is done with the connection, in whatever way. */
bool server_has_closed(const struct server *s);
