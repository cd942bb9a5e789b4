#include "cli/tunnel/pool.h"

#include "cli/text.h"
#include "cli/tunnel/dial.h"
#include "cli/tunnel/limits.h"

static const struct endpoint *node;
static struct tunnel_credential credential;
static struct task keeper;
/* The oldest is first in both. */
static struct list wishes = { &wishes, &wishes }, spares = { &spares, &spares };
static uint32_t wish_count, dial_count;
/* What the log has last said of the node; empty while all is well. */
static struct error trouble;

static bool is_fit(const struct leg *leg)
{
	return !leg->hung_up && !leg->ended && leg->in.len == 0 && leg_unsent(leg) == 0 &&
	       leg->generation == credential.generation &&
	       task_now_ms() < leg->read_ms + tunnel_limits.spare_ms;
}

static void keep_spares(struct task *task)
{
	uint32_t count = 0;

	list_for_each(struct leg, leg, &spares)
		count++;
	list_for_each(struct leg, leg, &spares) {
		leg_move(leg);
		leg_trim(leg);
		leg_watch(leg);
		if (count-- > tunnel_limits.spares || !is_fit(leg))
			leg_close(&leg);
	}
	task_due(task, list_empty(&spares) ? NEVER :
					     container_of(spares.next, struct leg, node)->read_ms +
						     tunnel_limits.spare_ms);
}

static void meet(struct wish *wish, struct leg *leg, const struct error *why)
{
	list_remove(&wish->node);
	wish_count--;
	wish->leg = leg;
	wish->failed = !leg;
	if (leg)
		leg->task = wish->task;
	else
		wish->why = *why;
	task_due(wish->task, 0);
}

static void offer(struct leg *leg)
{
	if (!is_fit(leg)) {
		leg_close(&leg);
	} else if (wish_count > 0) {
		meet(container_of(wishes.next, struct wish, node), leg, NULL);
	} else {
		leg->task = &keeper;
		list_append(&spares, &leg->node);
		leg_watch(leg);
		task_due(&keeper, task_now_ms() + MIN(tunnel_limits.spare_ms, 1000));
	}
}

static void fail_wishes(const struct error *why)
{
	if (strcmp(trouble.text, why->text) != 0)
		say("%s", why->text);
	trouble = *why;
	list_for_each(struct wish, wish, &wishes)
		meet(wish, NULL, why);
}

static void dial_more(void);

static void on_dialled(struct leg *leg, const struct error *why)
{
	dial_count--;
	if (!leg) {
		fail_wishes(why);
		return;
	}
	if (trouble.text[0])
		say("%s answers again", node->url);
	trouble.text[0] = '\0';
	offer(leg);
	dial_more();
}

static void dial_more(void)
{
	while (dial_count < MIN(wish_count, tunnel_limits.dials)) {
		if (dial_start(node, &credential, on_dialled) == 0)
			dial_count++;
		else
			fail_wishes(&(struct error){ "the tunnel is out of memory" });
	}
}

int pool_open(const struct endpoint *endpoint, struct error *err)
{
	node = endpoint;
	task_init(&keeper, keep_spares);
	if (node->inward)
		return 0;
	credential = (struct tunnel_credential){ .name = "the client certificate",
						 .paths = { node->cert, node->key, node->ca },
						 .role = TLS_CLIENT };
	return credential_load(&credential, err);
}

void pool_refresh(bool forced)
{
	credential_refresh(&credential, forced);
	task_due(&keeper, 0);
}

void pool_ask(struct wish *wish, struct task *task)
{
	*wish = (struct wish){ .task = task };
	list_append(&wishes, &wish->node);
	wish_count++;
	/* The newest first, so that those which are not needed grow old. */
	while (!wish->leg && !list_empty(&spares)) {
		struct leg *leg = container_of(spares.prev, struct leg, node);

		list_remove(&leg->node);
		/* It may have been closed since the loop last looked. */
		leg->readable = leg->reused = true;
		leg_move(leg);
		offer(leg);
	}
	dial_more();
}

void pool_withdraw(struct wish *wish)
{
	if (wish->task && !list_empty(&wish->node)) {
		list_remove(&wish->node);
		wish_count--;
	}
	if (wish->leg)
		offer(wish->leg);
	*wish = (struct wish){};
}

void pool_return(struct leg **leg)
{
	(*leg)->reused = true;
	offer(*leg);
	*leg = NULL;
}
