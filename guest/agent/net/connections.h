/* A program's connection, from its SYN, which waits for egress's answer, to the end of its relay. */
#pragma once

#include "guest/agent/net/syn_queue.h"

/* Those that wait their turn included. Egress allows fewer. */
#define CONNECTIONS_MAX 2048

syn_fn connections_hold;
/* Takes the socket that a SYN which was passed has become. */
void connections_accept(int fd, const struct syn *syn);

/* How verdicts are given. Tests put their own here. */
extern void (*connections_decide)(uint32_t id, enum verdict verdict);
