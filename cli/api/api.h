/*
 * Requests to a node, one after another, on a connection that is kept for as long as both sides
 * allow. Sending and receiving go on together.
 */
#pragma once

#include <poll.h>

#include "cli/api/connection.h"
#include "cli/api/reply.h"

#define API_WAIT_MS 30000
/* For one of several tries. */
#define API_TRY_MS 10000
/* For what a sandbox must answer. The node gives up sooner, and says why. */
#define API_SANDBOX_MS (3 * 60 * 1000)
/* Likewise, for what may wait for a save or a resume. */
#define API_STORAGE_MS (16 * 60 * 1000)
#define API_WATCHED_MAX 3

struct api {
	const struct endpoint *endpoint;
	struct connection connection;
	bool sent; /* the head of the latest request, so the node may have acted on it */
	bool body_open;
	uint64_t body_left;	/* of one whose length was stated */
	uint64_t held_until_ms; /* while the request waits for an approver, silence is no fault */
	struct reply reply;
	struct api_trip *trip; /* the latest request's, if the endpoint is a fleet */
	bool is_lent;	       /* the connection, if there is one, is at rest */
};

/* The endpoint is borrowed, and may be filled in later. */
#define API_INIT(to) ((struct api){ .endpoint = (to), .connection = CONNECTION_INIT })
#define cleanup_api __attribute__((cleanup(api_done)))

/* A reply that is not complete is hung up on. */
void api_done(struct api *api);

/* Errors here name the cause and the cure. -EKEYREJECTED means that a certificate, or a variable of asking.h, is at fault. */

/* A whole request, whose body may be NULL. The next one replaces api->reply.document. */
int api_ask(struct api *api, const char *method, const char *path, const json_t *body, int wait_ms,
	    struct error *err);
/* The same for a change to what is stored, which may take long. It takes the reference to its body. */
int api_change(struct api *api, const char *method, const char *path, json_t *taken,
	       struct error *err);

/* These only queue a request, or its head. api_step() does the rest. */

/* What api_ask() sends. */
int api_begin(struct api *api, const char *method, const char *path, const json_t *body,
	      struct error *err);
/* A POST of one document, whose reply is one JSON object a line. */
int api_begin_lines(struct api *api, const char *path, const json_t *body, reply_event_fn *on_event,
		    void *context, struct error *err);
/* A POST whose body and reply are one JSON object a line. */
int api_stream(struct api *api, const char *path, reply_event_fn *on_event, void *context,
	       struct error *err);
/* A GET whose reply is plain bytes. */
int api_download(struct api *api, const char *path, reply_bytes_fn *on_bytes, void *context,
		 struct error *err);
/* A PUT whose body is plain bytes. */
int api_upload(struct api *api, const char *path, struct error *err);
/* The same, with another method and media type. */
int api_upload_as(struct api *api, const char *method, const char *path, const char *type,
		  struct error *err);
/* A PUT of just so many bytes, whose body ends with the last of them. */
int api_upload_sized(struct api *api, const char *path, uint64_t bytes, struct error *err);

/* Queues a piece of the body; or, given no bytes, the body's end. */
int api_send(struct api *api, struct span bytes, struct error *err);
/* Queues a value as one line of the body. */
int api_send_line(struct api *api, const json_t *value, struct error *err);
/* Whether all that was queued has been sent. */
bool api_wants_more(const struct api *api);

/*
 * Waits until the connection or one of the caller's descriptors is ready, and sends and receives
 * what it can. -ETIMEDOUT if nothing happened; a wait_ms of -1 never ends. The caller goes on until
 * api->reply.complete.
 */
int api_step(struct api *api, struct pollfd *watched, size_t count, int wait_ms, struct error *err);

/* If the endpoint is a fleet: the node that gave the last reply, and otherwise NULL. */
const struct fleet_node *api_last_node(const struct api *api);
/* Has later uploads and builds go to that node. */
void api_build_beside(const struct api *api);
/* Whether any list of a fleet has left out a node, which the user has then been told. */
bool api_list_was_partial(void);

/* Prints the id of what a node has made, or with as_json all that it said of it. */
int api_show_id(const json_t *made, bool as_json, struct error *err);

/* What came of a request, also of one that failed. */
struct answer {
	bool sent;  /* so the node may have acted on it */
	int status; /* of HTTP; 0 if there was no whole reply */
	json_t *document;
	struct pki_info node; /* the certificate that it showed in the handshake */
};

static inline void answer_done(struct answer *answer)
{
	json_decref(answer->document);
}

#define cleanup_answer __attribute__((cleanup(answer_done)))

/* As api_ask(), on a connection of its own. answer starts as all zeros. */
int api_call(const struct endpoint *endpoint, const char *method, const char *path,
	     const json_t *body, int wait_ms, struct answer *answer, struct error *err);
/* Whether a node that is starting could fail like that. */
bool api_may_recover(int code, const struct answer *answer);
/* Whether the last request may have failed only because a part of the node has restarted. */
bool api_may_ask_again(const struct api *api, int code);
/* Waits between two tries, or returns false if it is too late for another. */
bool api_pause(uint64_t end_ms);

/* A whole GET. The caller owns *document. */
int api_get(const struct endpoint *endpoint, const char *path, int wait_ms, json_t **document,
	    struct error *err);
