/*
 * A client's connection: TLS, then one HTTP exchange after another, each phase with its deadline.
 * No function here calls a handler back before it returns; a failure to send is told later, as
 * the client having gone.
 */
#pragma once

#include <uv.h>

#include "lib/tls/tls.h"
#include "supervisor/gateway/conn/http.h"

struct conn;

/* Starts an exchange: it either sends a whole reply or calls conn_attach(). */
typedef void conn_route_fn(struct conn *c, const struct http_request *request,
			   const struct peer *peer);

/* What answers a request. It is forgotten once it has sent the reply's last piece. */
struct handler {
	/* A piece of the request's body. May be NULL. */
	void (*body)(struct handler *h, struct span bytes, bool last);
	/* After conn_await_room(): all that was sent has left. */
	void (*room)(struct handler *h);
	/* Now and then, when there has been traffic: free the buffers that are empty. May be NULL. */
	void (*trim)(struct handler *h);
	/*
	 * With a problem, the rest of the request is bad or late, and the handler ends its reply.
	 * With NULL the client has gone, and the connection must not be used again.
	 */
	void (*abort)(struct handler *h, const struct problem *problem);
};

/*
 * Borrows the config for new connections until the next call; with NULL nobody gets in. Open ones
 * whose certificates it would refuse end now, and this one does call their handlers back.
 */
void conn_trust(struct tls_config *config);
/* Before any other; conn_close_all() undoes it. */
void conn_init_all(uv_loop_t *loop);
/* Takes over the socket. When there is no room for it, another is closed. */
void conn_open(uv_loop_t *loop, int fd, const struct sockaddr_storage *from, conn_route_fn *route);
/* The same for a sandbox's, in plain HTTP. With no room, it is told which limit it has met. */
void conn_open_guest(uv_loop_t *loop, int fd, const struct peer *guest, conn_route_fn *route);
bool conn_is_guest(const struct conn *c);
/* Whether its tenant has few requests in progress. */
bool conn_tenant_is_modest(const struct conn *asker);
void conn_close_all(void);
uv_loop_t *conn_loop(const struct conn *c);

/* The peer that the route was given, to add to. Each request starts with its connection's. */
struct peer *conn_asker(struct conn *c);
/* Also tells a client that waits for it to send the body. */
void conn_attach(struct conn *c, struct handler *h);
/* Lifts the body's deadlines, as the handler has one of its own from here on. */
void conn_untime_body(struct conn *c);
/* The request may itself end the trust in its client, who then still gets the reply. */
void conn_shield_reply(struct conn *c);
/* Wipes the input that has been handed on, the piece of the body in hand included. */
void conn_wipe_used(struct conn *c);
/* While it is paused, the handler gets no more of the body. */
void conn_pause_body(struct conn *c, bool paused);

/*
 * Sends a piece of the reply. The head is used with the first piece only, and if that is also the
 * last, the reply has a Content-Length. Between pieces of an HTTP_NDJSON reply that end a line,
 * the connection may put spaces of its own. A reply that does not keep to its length is cut short.
 */
void conn_send(struct conn *c, const struct http_reply *head, struct span bytes, bool last);
/* An interim reply, for a client that has asked for it: the request waits for an approver. */
void conn_send_held(struct conn *c, const char *approval, uint64_t left_ms);
/* A whole reply. */
void conn_send_json(struct conn *c, const json_t *value);
/*
 * Ends the exchange with the problem: as the whole reply, as the last line or frame of a stream, or
 * where there is no room for words by cutting the reply short.
 */
void conn_send_problem(struct conn *c, const struct problem *problem);
/* Ends the exchange and the connection, after what was sent, in a way that shows it was cut short. */
void conn_cut(struct conn *c);
/* For this exchange's problems. Each starts as DIALECT_V1. */
void conn_speak(struct conn *c, enum dialect dialect);

/*
 * Answers a request that has no body with this head of status 101. From then on conn_send() sends
 * plain bytes, and the handler gets the client's as a body, whose end is the client's half-close.
 */
void conn_upgrade(struct conn *c, const struct http_reply *head);
/* After an upgrade: nothing follows but an empty last piece, once the handler is done. */
void conn_half_close(struct conn *c);

/* Whether the socket has yet to take some of what was sent. */
bool conn_congested(const struct conn *c);
void conn_await_room(struct conn *c);
