/* Plays a server in a sandbox, with its agent, and a client that looks at every byte. */
#pragma once

#include "lib/msg/agent_port_msg.h"
#include "tests/gateway/rig.h"

#define PORT_PATH "/v1/sandboxes/dev1/ports/80"
#define FORWARD_PATH "/v1/sandboxes/dev1/forward/80"
#define TCP_UPGRADE "Connection: Upgrade\r\nUpgrade: tcp\r\n\r\n"

/* The next frame from the gateway. It lasts until the next call. */
const struct agent_msg *port_next_frame(struct sandbox *s);
struct port_msg port_expect_open(struct sandbox *s);
/* Allows the use, and connects. */
struct port_msg port_accept(struct sandbox *s);
/* The server gets exactly this next. */
void port_expect(struct sandbox *s, const char *text);
void port_expect_closed(const struct sandbox *s);
void port_say(struct sandbox *s, const char *text);
void port_say_mark(struct sandbox *s, enum agent_msg_type type);
void port_say_news(struct sandbox *s, enum port_msg_type type);
/* Says the letter over and over until the stream stays full. Returns how many times. */
size_t port_flood(struct sandbox *s, char letter);

/* Opens a client, whose forwarded port is then ready for bytes. */
void port_forward(struct client *c, const struct pki_pair *identity, struct sandbox *s);
/* The client gets exactly this next. */
void client_expect_text(struct client *c, const char *text);
/* It gets nothing more, and the end is either announced or a cut. */
void client_expect_last(struct client *c, bool announced);
void client_half_close(struct client *c);
