/*
 * The real gateway in a child process, on a loopback port. The test plays core, the broker, the
 * agents and the clients. Every wait has a deadline, and fails the test when it passes.
 */
#pragma once

#include <llhttp.h>

#include "lib/msg/admin.h"
#include "lib/msg/channel.h"
#include "lib/tls/pki.h"
#include "lib/tls/tls.h"
#include "supervisor/gateway/limits.h"
#include "tests/gateway/script.h"

#define RIG_WAIT_MS 20000
#define rig_test(name) cmocka_unit_test_teardown(name, rig_stop)

/* Change the limits first. Stopping checks that the gateway exits cleanly, and restores them. */
void rig_start(void);
/* The same, but core has yet to send the trust. */
void rig_start_untrusting(void);
int rig_stop(void **state);
/* Gives the gateway a new channel to the broker. The old one is closed unless "keep_old". */
void rig_relink(bool keep_old);
size_t rig_descriptors(void);
/* Of the listening socket, from which connections inherit it. */
int rig_socket_option(int level, int name);
/* Stops the gateway, or lets it go on. It then finds all that has come meanwhile, in that order. */
void rig_freeze(bool frozen);
struct pki_pair rig_issue(const char *subject, time_t not_after);
/* With a NULL issuer, an authority is a root and anything else is signed by the rig's CA. */
struct pki_pair rig_issue_by(const struct pki_pair *issuer, enum pki_use use, const char *subject);

/* At the start: the rig's CA, which is also all that its clients trust, and no revocation. */
extern struct trust rig_trust;
extern struct pki_pair rig_node;
/* Sends those two, and waits until the gateway has taken them. */
void rig_send_trust(void);
void rig_revoke(const struct pki_pair *pair);

struct client {
	int fd;
	struct tls_config *config;
	struct tls *tls;
	llhttp_t parser;
	struct buf in;
	/* Of the latest reply. */
	struct buf head, body;
	int status, interim;
	bool complete;
};

#define cleanup_client __attribute__((cleanup(client_close)))

int rig_connect(void);
/* From that address of loopback's, which is otherwise the first. */
int rig_connect_from(uint32_t host);
/* With a NULL identity, as tenant "dev", role "operator", name "me". */
void client_open(struct client *c, const struct pki_pair *identity);
/* The same in two steps, of which the first leaves the gateway waiting for a certificate. */
void client_greet(struct client *c, const struct pki_pair *identity);
void client_finish_handshake(struct client *c);
/* As that sandbox, on a stream that the broker has made. */
void client_open_guest(struct client *c, const char *tenant, const char *sandbox);
void client_close(struct client *c);
void client_send(struct client *c, const char *text);
void client_send_bytes(struct client *c, struct span bytes);
/* POST /v1/run, with more header lines and a body that has ' for ". */
void client_post(struct client *c, const char *headers, const char *body);
void client_send_chunk(struct client *c, const char *text);
/* Sends the bytes over and over until the socket stays full. Returns how many times. */
size_t client_flood(struct client *c, struct span bytes);
/* Parses what comes next, which is at least a byte. */
void client_receive(struct client *c);
/* Reads a whole reply, and checks its status and members. The value lasts until the next call. */
json_t *client_expect(struct client *c, int status, const char *members);
json_t *client_expect_line(struct client *c, const char *members);
/* The gateway closes in good order, with no reset. */
void client_expect_end(struct client *c);

struct sandbox {
	int agent, lease;
	struct buf in;
};

#define cleanup_sandbox __attribute__((cleanup(sandbox_close)))

/* The message lasts until the next call. */
const struct broker_msg *broker_expect(enum broker_msg_type type);
const struct broker_msg *broker_expect_with(enum broker_msg_type type, struct channel_fds *fds);
bool broker_has_news(int within_ms);
void broker_send(const struct broker_msg *m);
void broker_send_with(const struct broker_msg *m, const struct channel_fds *fds);
void broker_send_with_stream(const struct broker_msg *m, struct sandbox *s);
/* For an archive or an upload. The "agent" is the depot's stream, and the "lease" the outcome's. */
void broker_open_transfer(enum broker_msg_type type, uint64_t id, struct sandbox *s);
void broker_grant(uint64_t id, struct sandbox *s);
/* Expects an operator's request and allows it. The stream's far end is the "agent". */
const struct broker_msg *broker_admit(struct sandbox *s);
/* Expects a use of a sandbox, and allows it with a stream. */
const struct broker_msg *broker_allow(struct sandbox *s);
const struct broker_msg *broker_allow_as(struct sandbox *s, const struct sandbox_record *record);
/* Expects a run, and grants it. */
void broker_serve(struct sandbox *s);
/* Asks for /v1/node and answers it, which shows that the gateway is serving. */
void rig_ping(struct client *c);

void sandbox_close(struct sandbox *s);
/* One read gives exactly these frames. */
void sandbox_expect(struct sandbox *s, const char *description);
/* Sends the frames, and empties them. */
void sandbox_say(struct sandbox *s, struct buf *frames);
/* Writes to standard output and exits with 0. */
void sandbox_finish(struct sandbox *s, const char *output);
/* Reads an operator's request to its end. It lasts until the next call. */
const char *server_read(struct sandbox *s);
/* Writes an admin_reply, and closes the stream. */
void server_reply(struct sandbox *s, enum admin_outcome outcome, struct span body);
bool sandbox_leased(const struct sandbox *s);
void sandbox_expect_release(const struct sandbox *s);

/* Whether the events come within that time. */
bool comes_within(int fd, short events, int ms);

/* For rig_client.c and rig_broker.c. */
extern int rig_broker;
void rig_await(int fd, short events);
struct tls_config *rig_client_config(const struct pki_pair *identity);
