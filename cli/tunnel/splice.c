#include "cli/tunnel/splice.h"

static bool pour(struct leg *from, struct leg *to)
{
	if (from->in.len > 0 && !leg_congested(to)) {
		leg_put(to, buf_span(&from->in));
		buf_drop(&from->in, from->in.len);
		return true;
	}
	if (from->in.len > 0 || !from->ended || leg_cut(from) || to->finishing)
		return false;
	leg_finish(to);
	return true;
}

bool splice_move(struct leg *client, struct leg *node)
{
	bool sent = pour(client, node);

	return pour(node, client) || sent;
}

static bool delivered(const struct leg *from, const struct leg *to)
{
	return from->ended && from->in.len == 0 && leg_unsent(to) == 0;
}

bool splice_ended(struct leg **client, struct leg **node)
{
	struct leg *c = *client, *n = *node;

	/* What the node sent before it failed still counts. Nobody waits for a client that failed. */
	if (c->error || (leg_cut(c) && delivered(c, n)) || (leg_cut(n) && delivered(n, c))) {
		leg_reset(client);
		leg_reset(node);
	} else if (c->finished && delivered(n, c) && n->hung_up) {
		/* The node closes first, when it has passed everything on. */
		leg_close(client);
		leg_close(node);
	}
	return !*client;
}
