#include "cli/tunnel/pool.h"

#include "cli/fleet/fleet.h"
#include "cli/fleet/whereabouts.h"
#include "cli/terminal/text.h"
#include "cli/tunnel/dial.h"
#include "cli/tunnel/limits.h"

/* However many nodes share the limit on spares. */
#define LANE_SPARES_MIN 8

/* All that concerns one node. */
struct lane {
	struct endpoint node;
	struct task keeper;
	struct list wishes, spares; /* the oldest is first in both */
	uint32_t wish_count, dial_count;
	/* What the log has last said of the node; empty while all is well. */
	struct error trouble;
};

static const struct fleet *fleet;
static struct tunnel_credential credential;
static struct lane *lanes;
static size_t lane_count;
/* By the fleet's name. Its connections go to the other lanes, and its wishes get none. */
static struct lane *scouts;

static bool is_fit(const struct leg *leg)
{
	return !leg->hung_up && !leg->ended && leg->in.len == 0 && leg_unsent(leg) == 0 &&
	       leg->generation == credential.generation &&
	       task_now_ms() < leg->read_ms + tunnel_limits.spare_ms;
}

static void keep_spares(struct task *task)
{
	struct lane *lane = container_of(task, struct lane, keeper);
	uint32_t count = 0, most = fleet ? MAX(tunnel_limits.spares / lane_count, LANE_SPARES_MIN) :
					   tunnel_limits.spares;

	list_for_each(struct leg, leg, &lane->spares)
		count++;
	list_for_each(struct leg, leg, &lane->spares) {
		leg_move(leg);
		leg_trim(leg);
		leg_watch(leg);
		if (count-- > most || !is_fit(leg))
			leg_close(&leg);
	}
	task_due(task, list_empty(&lane->spares) ?
			       NEVER :
			       container_of(lane->spares.next, struct leg, node)->read_ms +
				       tunnel_limits.spare_ms);
}

static void meet(struct wish *wish, struct leg *leg, const struct error *why)
{
	list_remove(&wish->node);
	wish->lane->wish_count--;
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
	struct lane *lane = leg->lane;

	if (!is_fit(leg)) {
		leg_close(&leg);
	} else if (lane->wish_count > 0) {
		meet(container_of(lane->wishes.next, struct wish, node), leg, NULL);
	} else {
		leg->task = &lane->keeper;
		list_append(&lane->spares, &leg->node);
		leg_watch(leg);
		task_due(&lane->keeper, task_now_ms() + MIN(tunnel_limits.spare_ms, 1000));
	}
}

static void fail_wishes(struct lane *lane, const struct error *why)
{
	if (strcmp(lane->trouble.text, why->text) != 0)
		say("%s", why->text);
	lane->trouble = *why;
	list_for_each(struct wish, wish, &lane->wishes)
		meet(wish, NULL, why);
}

static void dial_more(struct lane *lane);

static void on_dialled(void *context, struct leg *leg, const struct error *why)
{
	struct lane *lane = context;

	lane->dial_count--;
	if (!leg) {
		fail_wishes(lane, why);
		return;
	}
	if (lane->trouble.text[0])
		say("%s answers again", lane->node.url);
	lane->trouble.text[0] = '\0';
	leg->lane = lane;
	offer(leg);
	dial_more(lane);
}

static void dial_more(struct lane *lane)
{
	while (lane->dial_count < MIN(lane->wish_count, tunnel_limits.dials)) {
		if (dial_start(&lane->node, &credential, on_dialled, lane) == 0)
			lane->dial_count++;
		else
			fail_wishes(lane, &(struct error){ "the tunnel is out of memory" });
	}
}

int pool_open(const struct endpoint *endpoint, struct error *err)
{
	fleet = endpoint->fleet;
	lane_count = fleet ? fleet->node_count : 1;
	lanes = calloc(lane_count + 1, sizeof(*lanes));
	if (!lanes)
		return fail(err, -ENOMEM, "out of memory");
	scouts = &lanes[lane_count];
	for (struct lane *lane = lanes; lane <= scouts; lane++) {
		lane->node = *endpoint;
		if (fleet && lane < scouts)
			fleet_aim(&lane->node, fleet, &fleet->nodes[lane - lanes]);
		list_init(&lane->wishes);
		list_init(&lane->spares);
		task_init(&lane->keeper, keep_spares);
	}
	if (endpoint->inward)
		return 0;
	credential = (struct tunnel_credential){
		.name = "the client certificate",
		.paths = { lanes->node.cert, lanes->node.key, lanes->node.ca },
		.role = TLS_CLIENT,
	};
	return credential_load(&credential, err);
}

void pool_refresh(bool forced)
{
	credential_refresh(&credential, forced);
	for (size_t i = 0; i < lane_count; i++)
		task_due(&lanes[i].keeper, 0);
}

static void add_wish(struct lane *lane, struct wish *wish, struct task *task)
{
	*wish = (struct wish){ .lane = lane, .task = task };
	list_append(&lane->wishes, &wish->node);
	lane->wish_count++;
}

void pool_ask(struct wish *wish, size_t node, struct task *task)
{
	struct lane *lane = &lanes[node];

	add_wish(lane, wish, task);
	/* The newest first, so that those which are not needed grow old. */
	while (!wish->leg && !list_empty(&lane->spares)) {
		struct leg *leg = container_of(lane->spares.prev, struct leg, node);

		list_remove(&leg->node);
		/* It may have been closed since the loop last looked. */
		leg->readable = leg->reused = true;
		leg_move(leg);
		offer(leg);
	}
	dial_more(lane);
}

static void on_scouted(void *context, struct leg *leg, const struct error *why)
{
	const struct fleet_node *node = leg ? fleet_node_of_peer(fleet, leg->tls) : NULL;

	(void)context;
	scouts->dial_count--;
	if (node)
		whereabouts_note_room(node - fleet->nodes, true);
	if (node && list_empty(&lanes[node - fleet->nodes].spares)) {
		leg->lane = &lanes[node - fleet->nodes];
		offer(leg);
	} else {
		leg_close(&leg);
	}
	list_for_each(struct wish, wish, &scouts->wishes)
		meet(wish, NULL, why);
}

void pool_scout(struct wish *wish, struct task *task)
{
	static uint64_t next_ms;
	struct node_set staying = node_set_all(fleet, false);
	/* HAProxy takes its nodes in turn, and may well come to one that is known. */
	size_t wanted = MIN(2 * node_set_count(node_set_minus(staying, whereabouts_room())),
			    MIN(node_set_count(staying), tunnel_limits.dials));

	if (wanted > 0 && scouts->dial_count == 0 && task_now_ms() >= next_ms) {
		next_ms = task_now_ms() + tunnel_limits.scout_ms;
		for (; wanted > 0; wanted--)
			scouts->dial_count += dial_start(&scouts->node, &credential, on_scouted,
							 NULL) == 0;
	}
	if (wish)
		add_wish(scouts, wish, task);
	if (wish && scouts->dial_count == 0)
		meet(wish, NULL, &(struct error){});
}

void pool_distrust(size_t node)
{
	list_for_each(struct leg, leg, &lanes[node].spares)
		leg_reset(&leg);
}

void pool_withdraw(struct wish *wish)
{
	if (wish->task && !list_empty(&wish->node)) {
		list_remove(&wish->node);
		wish->lane->wish_count--;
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
