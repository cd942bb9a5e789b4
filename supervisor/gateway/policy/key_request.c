#include "supervisor/gateway/policy/key_request.h"

#include "lib/policy/policy.h"
#include "lib/text/json_strings.h"
#include "lib/text/json_time.h"
#include "supervisor/gateway/json/field.h"

#define LIFE_MIN_MS 1000

int key_order_read(const json_t *body, struct key_order *order, char text[KEY_TEXT_SIZE],
		   struct problem *problem)
{
	int r = field_name(body, "name", order->name, sizeof(order->name), problem) ?:
			field_number(field_of(body, "ttl_ms"), "ttl_ms", LIFE_MIN_MS,
				     KEY_LIFE_MAX_MS, &order->life_ms, problem);

	if (r < 0)
		return r;
	if ((r = key_text_random(text)) < 0)
		return problem_set(problem, PROBLEM_NOT_READY, "make a key: %s", strerror(-r));
	key_digest(text, order->digest);
	return 0;
}

json_t *key_json(const struct key_facts *f, const char *text, bool with_policy)
{
	cleanup_json json_t *object =
		json_pack("{s:o,s:s*,s:o,s:o,s:o,s:o,s:o,s:b,s:o,s:o}", "id", text_or_null(f->id),
			  "key", text, "name", text_or_null(f->name), "tenant",
			  text_or_null(f->tenant), "minter", text_or_null(f->minter), "parent",
			  text_or_null(f->parent), "task", text_or_null(f->task), "plan",
			  f->of_plan, "created_at", json_time(f->created_ms), "expires_at",
			  json_time(f->expires_ms));

	if (with_policy && json_object_set_new(object, "policy", policy_json(f->policy)) < 0)
		return NULL;
	return json_incref(object);
}
