/* The inside of a connection, for the conn*.c files alone. */
#pragma once

#include "lib/list.h"
#include "supervisor/gateway/conn/conn.h"
#include "supervisor/gateway/watch.h"

enum conn_state {
	CONN_HANDSHAKE,
	CONN_IDLE,
	CONN_HEAD,     /* a request has begun */
	CONN_EXCHANGE, /* until the reply's last piece is queued */
	CONN_CLOSING,  /* sends what is queued, and drops input until the client closes too */
	CONN_BROKEN,   /* closes at the next step */
	CONN_CLOSED,
};

struct exchange {
	struct handler *handler;
	enum dialect dialect;
	enum http_framing framing;
	bool keep_alive, legacy, bodiless_reply;
	bool request_done;
	bool request_bad; /* the rest of it is dropped */
	bool untimed, paused, shielded;
	bool replying, by_lines, mid_line, wants_room;
	uint64_t reply_left; /* of a reply that is framed by its length */
	bool upgraded;
	bool input_ended; /* the client has announced its end, which may wait behind "in" */
	bool hung_up;	  /* it has closed its socket, in which we may have more to read */
};

struct conn {
	struct list node;
	struct watch watch;
	uv_timer_t timer;
	int open_handles;
	int fd;
	struct tls *tls;
	conn_route_fn *route;
	enum conn_state state;
	bool certified; /* its handshake succeeded, or the broker vouches for it */
	bool end_announced, shut;
	uint64_t trim_ms;	   /* 0 if nothing has happened since the last time */
	uint64_t since_ms;	   /* in this state */
	uint64_t read_ms, sent_ms; /* the last progress each way */
	struct buf in;		   /* plain text that is not parsed yet */
	struct http_parser parser;
	struct exchange x;
	struct peer peer;
	struct peer asker; /* that, with what the last request added */
	bool peer_valid;
	struct party *party;
	struct list member, in_line; /* of that */
	struct {
		uint8_t address[16];
		bool has_spoken;
	} origin;
	bool awaits_turn; /* for the next step of its handshake */
	size_t memory;
};

/* conn.c */
uint64_t conn_now_ms(const struct conn *c);
/* A broken connection stays so. */
void conn_enter(struct conn *c, enum conn_state state);
void conn_arm(struct conn *c);
void conn_close_now(struct conn *c);

/* conn_crowd.c */
void crowd_note_origin(struct conn *c, const struct sockaddr_storage *from);
/* Each puts it in its party, if need be after closing another. If false, it is to be closed. */
bool crowd_admit_stranger(struct conn *c);
bool crowd_admit_client(struct conn *c);
bool crowd_is_full(void);
void crowd_leave(struct conn *c);
/* A stranger waits for its turn, until that returns it. NULL if none waits. */
void crowd_line_up(struct conn *c);
struct conn *crowd_next(void);

/* conn_guest.c */
/* Returns 0, perhaps after closing one of the guests' in the list; or a negative errno. */
int conn_admit_guest(struct list *conns, const struct peer *guest, struct problem *problem);
/* Closes the socket. */
void conn_turn_guest_away(int fd, const struct problem *problem);

/* conn_send.c */
void conn_queue(struct conn *c, struct span bytes);
void conn_flush(struct conn *c);
void conn_close_gracefully(struct conn *c);

/* conn_receive.c */
void conn_receive(struct conn *c, bool readable);
void conn_refuse_request(struct conn *c, const struct problem *problem);
bool conn_can_read(const struct conn *c);
bool conn_drops_input(const struct conn *c);
/* Whether there is input to act on that polling would not show. */
bool conn_input_waits(const struct conn *c);

/* conn_time.c */
uint64_t conn_deadline(const struct conn *c);
void conn_keep_time(struct conn *c);
/* Sets read_ms or sent_ms. */
void conn_note_progress(struct conn *c, uint64_t *last_ms);
