/*
 * The connections to the node, or to each of a fleet's. A handshake is costly, so they are kept, only a few are made at a
 * time, and whoever waits takes the first that is made or comes free.
 */
#pragma once

#include "cli/api/endpoint.h"
#include "cli/tunnel/leg.h"

/* A wish for a connection. When it has been met, it has a leg or has failed. */
struct wish {
	struct list node;
	struct lane *lane;
	struct task *task; /* is made due then, and becomes the leg's */
	struct leg *leg;
	bool failed;
	struct error why;
};

/* Loads the client's certificate. */
int pool_open(const struct endpoint *endpoint, struct error *err);
/* As credential_refresh(). No new request goes by a connection with the old certificate. */
void pool_refresh(bool forced);

/* node is a place in the fleet's list, or 0 with no fleet. It may be met at once. */
void pool_ask(struct wish *wish, size_t node, struct task *task);
/*
 * Connects by the fleet's name, unless that was just done or all nodes are known to have room, and
 * notes HAProxy's choices in whereabouts.h. The wish may be NULL. It fails when there is no more to wait for.
 */
void pool_scout(struct wish *wish, struct task *task);
/* Drops the idle connections to a node that may have gone without closing them. */
void pool_distrust(size_t node);
/* Gives up a wish that was not taken. One that is all zeros needs nothing. */
void pool_withdraw(struct wish *wish);
/* Takes a connection whose exchange has ended, and leaves NULL. */
void pool_return(struct leg **leg);
