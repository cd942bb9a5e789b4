/*
 * `kiln tunnel` or `kiln forward` in a child, between clients and a node that the test plays, on any
 * number of connections. Each call blocks, and fails the test if it cannot be done.
 */
#pragma once

#include <sys/socket.h>

#include "cli/tunnel/limits.h"
#include "lib/tls/tls.h"
#include "tests/cli/lab.h"
#include "tests/support/test.h"

#define KEY "e2b_0123456789abcdef0123456789abcdef01234567"
#define HOST "Host: localhost\r\n"
#define WITH_KEY HOST "X-API-Key: " KEY "\r\n"
#define FOR_ENVD HOST "E2b-Sandbox-Id: box1\r\nE2b-Sandbox-Port: 49983\r\n"
#define LIST "GET /v2/sandboxes HTTP/1.1\r\n" WITH_KEY "\r\n"
#define NO_CONTENT "HTTP/1.1 204 No Content\r\n\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"

/* One end of a connection. The rig frees them all when the test ends. */
struct end {
	int fd;
	struct tls *tls;
	struct buf in;
};

/* The child, and the port that it listens on. */
extern pid_t rig_child;
extern int rig_port;

/* For cmocka, on top of lab_enter(). The file "key" holds KEY. A child must stop cleanly. */
int rig_enter(void **state);
int rig_leave(void **state);
#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_enter, rig_leave)

/* With --api-key-file key, and these words. */
void rig_tunnel(const char *const *words);
int rig_wait(void);

/* -1 if it is refused. */
int rig_connect(void);
struct end *rig_client(void);
struct end *rig_secure_client(const char *host);
/* Takes a connection of the child's; the second also answers its greeting, as a node does. */
struct end *rig_bare_node(void);
struct end *rig_node(void);
/* Makes the second from the first. */
struct end *rig_greet(struct end *node);
bool rig_node_is_called(void);
void rig_node_stops_listening(void);
void rig_node_listens(void);

void end_send(struct end *e, const char *text);
void end_answer(struct end *node, int status, const char *body);
/* Sends filler until the peer takes no more for a while, and returns how much it sent. */
size_t end_fill(struct end *e);
void end_send_filler(struct end *e, size_t len);
/* Reads that much filler. */
void end_skip(struct end *e, size_t len);
/* What comes up to and with the mark, until the next call. */
const char *end_until(struct end *e, const char *mark);
#define end_head(e) end_until(e, "\r\n\r\n")
/* A head with a Content-Length, and its body, in which NUL is shown as a dot. */
const char *end_message(struct end *e);
void end_expect(struct end *e, const char *text);
/* Nothing more comes but the end: 0 if that is in order, or else an error. */
int end_ending(struct end *e);
/* Waits for the peer's close or reset, whatever is unread. */
void end_await_hangup(struct end *e);
void end_finish(struct end *e);
void end_close(struct end *e);
