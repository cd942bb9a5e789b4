/* TLS 1.2 or 1.3 between a side's bytes on the wire and its plain text. It offers HTTP/1.1 alone. */
#pragma once

#include "lib/egress/order.h"
#include "supervisor/egress/side.h"

struct veil;

/* Before any veil, and before the process is confined. roots_fd is EGRESS_FD_ROOTS, and is closed. */
int veils_init(int roots_fd, struct error *err);

/* host is a name or an address. The guest is shown a certificate for it, from the order's issuer. */
int veil_for_guest(const struct egress_order *order, const char *host, struct veil **out,
		   struct error *err);
/* The server must be host, by the word of a CA in ca (PEM) or, unless only_ca, of a public one. */
int veil_for_server(struct span ca, bool only_ca, const char *host, struct veil **out,
		    struct error *err);
void veil_free(struct veil *v);

/*
 * Advances the handshake, then decrypts wire->in into plain->in and encrypts plain->out into
 * wire->out, within side.h's backlog, and passes the ends on. Returns 1 if anything moved, 0, or a
 * negative errno: -EACCES if a certificate was refused, which the message explains.
 */
int veil_advance(struct veil *v, struct side *wire, struct side *plain, struct error *err);

/* Whether the handshake is done. */
bool veil_is_up(const struct veil *v);
/* Whether the wire ended with no close_notify, so that the plain text may have been cut short. */
bool veil_was_cut(const struct veil *v);
size_t veil_memory_bytes(const struct veil *v);
