/*
 * The connections to the node. A handshake is costly, so they are kept, only a few are made at a
 * time, and whoever waits takes the first that is made or comes free.
 */
#pragma once

#include "cli/endpoint.h"
#include "cli/tunnel/leg.h"

/* A wish for a connection. When it has been met, it has a leg or has failed. */
struct wish {
	struct list node;
	struct task *task; /* is made due then, and becomes the leg's */
	struct leg *leg;
	bool failed;
	struct error why;
};

/* Loads the client's certificate. The endpoint is borrowed for good. */
int pool_open(const struct endpoint *endpoint, struct error *err);
/* As credential_refresh(). No new request goes by a connection with the old certificate. */
void pool_refresh(bool forced);

/* It may be met at once. */
void pool_ask(struct wish *wish, struct task *task);
/* Gives up a wish that was not taken. One that is all zeros needs nothing. */
void pool_withdraw(struct wish *wish);
/* Takes a connection whose exchange has ended, and leaves NULL. */
void pool_return(struct leg **leg);
