/* The node's side of one connection at a time, on loopback, driven by the test. Each call blocks. */
#pragma once

#include "lib/text/json_bytes.h"

/* Listens on the port, or a free one for 0, and returns it. dir holds a dev node's certificates. */
int mock_listen(const char *dir, int port);
/* Takes other certificates, for the connections that follow. */
void mock_load(const char *dir);
void mock_hang_up(void);
void mock_close(void);

/* Takes a connection and returns its request's head, or NULL if the handshake failed. */
const char *mock_accept(void);
/* The same for a request that must have this method and path. Returns its body, or NULL. */
const json_t *mock_request(const char *start);
/* The same, on the connection in hand. */
const json_t *mock_next(const char *start);
/* The head of its next request, whatever that is; or NULL if it ends instead. */
const char *mock_next_head(void);
/* Sets the connection in hand aside, and takes up the one that was set aside before, if any. */
void mock_switch(void);
/* Takes a connection, and says whether it ends without a byte of a request. */
bool mock_is_asked_nothing(void);
bool mock_has_caller(void);
/* The next chunk of a request, which holds no CRLF; empty at the end of the body. */
const char *mock_chunk(void);
/* The body of a request with that head, which states its length. Until the next call. */
struct span mock_body(const char *head);
/* The next line of a chunked request, until the next call; NULL at the end of the body. */
const json_t *mock_line(void);
/* Whether the client hangs up, whatever it has sent that is unread. */
bool mock_sees_hangup(void);

void mock_send(const char *text);
/* A whole reply of status 200. */
void mock_bytes(struct span body);
/* Starts a streamed reply, which runs until the connection closes. */
void mock_start(void);
void mock_document(int status, const char *body);
/* Status 200. It takes the reference. */
void mock_json(json_t *body);
/* mock_request(), then mock_document(). */
void mock_answer(const char *start, int status, const char *body);
/* mock_next(), likewise. */
void mock_answer_next(const char *start, int status, const char *body);

void assert_json(const json_t *value, const char *text);
