#include "supervisor/egress/roles.h"

#include "lib/clock.h"
#include "lib/list.h"
#include "lib/msg/channel.h"
#include "lib/span_digest.h"

/* All times are monotonic. */
struct role {
	struct list node;
	char placeholder[PLACEHOLDER_SIZE];
	char version[DIGEST_SIZE];
	struct aws_keys keys;
	uint64_t usable_until_ms;
	uint64_t ask_from_ms;
	uint64_t give_up_ms; /* 0 unless it has asked */
	int channel;
	struct error failure;
};

static const struct roles_owner *owner;
static struct list roles = { &roles, &roles };

static void drop(struct role *role)
{
	list_remove(&role->node);
	close_fd(&role->channel);
	explicit_bzero(role, sizeof(*role));
	free(role);
}

void roles_init(const struct roles_owner *new_owner)
{
	owner = new_owner;
	list_for_each(struct role, role, &roles)
		drop(role);
}

static struct role *find(const char *placeholder)
{
	list_for_each(struct role, role, &roles)
		if (strcmp(role->placeholder, placeholder) == 0)
			return role;
	return NULL;
}

static void version_of(const struct credential *c, char version[DIGEST_SIZE])
{
	const struct span parts[] = { span_text(c->role), c->value };

	span_digest(parts, ARRAY_LEN(parts), version);
}

static struct role *add(const struct credential *c)
{
	struct role *role = calloc(1, sizeof(*role));

	if (!role)
		return NULL;
	role->channel = -1;
	memcpy(role->placeholder, c->placeholder, sizeof(role->placeholder));
	version_of(c, role->version);
	list_append(&roles, &role->node);
	return role;
}

static void stop_waiting(struct role *role, uint64_t ask_in_ms)
{
	close_fd(&role->channel);
	role->give_up_ms = 0;
	role->ask_from_ms = monotonic_ms() + ask_in_ms;
}

/* Any keys that it has stay in use for as long as they last. */
static void failed(struct role *role, const char *problem)
{
	fail(&role->failure, 0, "%s", problem);
	stop_waiting(role, ROLE_RETRY_MS);
}

int roles_keys(const struct credential *c, const struct aws_keys **keys, struct error *why)
{
	struct role *role = find(c->placeholder) ?: add(c);
	uint64_t now_ms = monotonic_ms();

	if (!role)
		return fail(why, -EACCES, "there is no memory for a role's keys");
	if (!role->give_up_ms && now_ms >= role->ask_from_ms) {
		role->give_up_ms = now_ms + ROLE_WAIT_MS;
		/* One that is lost because the broker is starting again is repeated on its new link. */
		owner->ask(role->placeholder);
	}
	*keys = &role->keys;
	if (now_ms < role->usable_until_ms)
		return 0;
	if (role->give_up_ms)
		return -EAGAIN;
	return fail(why, -EACCES, "its role was not assumed: %s", role->failure.text);
}

static bool is_current(const struct role *role, const struct egress_order *order)
{
	char version[DIGEST_SIZE];

	for (uint32_t i = 0; i < order->credential_count; i++) {
		const struct credential *c = &order->credentials[i];

		if (c->kind == CREDENTIAL_AWS && strcmp(c->placeholder, role->placeholder) == 0) {
			version_of(c, version);
			return !c->problem[0] && strcmp(version, role->version) == 0;
		}
	}
	return false;
}

void roles_review(const struct egress_order *order)
{
	list_for_each(struct role, role, &roles)
		if (!is_current(role, order))
			drop(role);
}

void roles_expect(const char *placeholder, int channel)
{
	cleanup_close int fd = channel;
	struct role *role = find(placeholder);

	if (!role || !role->give_up_ms || role->channel >= 0)
		return;
	if (owner->watch(fd) == 0)
		role->channel = take_fd(&fd);
}

void roles_relink(void)
{
	list_for_each(struct role, role, &roles)
		if (role->give_up_ms && role->channel < 0)
			owner->ask(role->placeholder);
}

/* Of 15 minutes, it asks again after 10, and leaves the last for requests on their way. */
static void take_keys(struct role *role, const struct role_answer *answer)
{
	uint64_t life_ms = answer->life_s * 1000ULL;

	role->keys = answer->keys;
	role->usable_until_ms = monotonic_ms() + life_ms - life_ms / 15;
	stop_waiting(role, life_ms - life_ms / 3);
}

static bool hear(struct role *role)
{
	struct role_answer answer;
	int r = role->channel < 0 ?
			-EAGAIN :
			channel_receive(role->channel, role_answer_fields, &answer, NULL);

	if (r == -EAGAIN && monotonic_ms() < role->give_up_ms)
		return false;
	if (r == -EAGAIN)
		failed(role, "the node did not answer in time");
	else if (r < 0 || (!answer.problem[0] && answer.life_s == 0))
		failed(role, "the node's call to STS ended without an answer");
	else if (answer.problem[0])
		failed(role, answer.problem);
	else
		take_keys(role, &answer);
	explicit_bzero(&answer, sizeof(answer));
	return true;
}

bool roles_tend(void)
{
	bool news = false;

	list_for_each(struct role, role, &roles)
		news |= role->give_up_ms && hear(role);
	return news;
}

uint64_t roles_due_ms(void)
{
	uint64_t due_ms = NEVER;

	list_for_each(struct role, role, &roles)
		due_ms = MIN(due_ms, role->give_up_ms ?: NEVER);
	return due_ms;
}
