#include "cli/crew/apply.h"
#include "cli/policy/policy_text.h"

static int prepare(struct apply *a, json_t *wish, struct error *err)
{
	cleanup_buf struct buf text = {};
	int r = apply_needs_operator(a, "a policy", err);

	if (r < 0 || json_flag(wish, "absent"))
		return r;
	return policy_text_read(apply_path(a, json_text(wish, "file")).text, &text, err) ?:
		       json_set(wish, "text", json_from_lossy(buf_span(&text)), err);
}

static int put(struct member *m, const char *path, struct span text, struct error *err)
{
	int r = api_upload_as(&m->api, "PUT", path, "application/yaml", err);

	if (r == 0 && text.len > 0)
		r = api_send(&m->api, text, err);
	r = r ?: api_send(&m->api, span_of(NULL, 0), err);
	while (r == 0 && !m->api.reply.complete)
		r = api_step(&m->api, NULL, 0, API_SANDBOX_MS, err);
	return member_heard(m, r);
}

static bool is_in_force(const json_t *level, const json_t *wish)
{
	if (json_flag(level, "damaged"))
		return false;
	if (json_flag(wish, "absent"))
		return !json_is_object(json_object_get(level, "policy"));
	return json_equal(json_object_get(level, "text"), json_object_get(wish, "text"));
}

static void apply(struct apply *a, struct member *m, const json_t *wish)
{
	const char *tenant = json_text(wish, "tenant");
	struct route route = route_for_tenant((struct route){ "/v1/policy" }, tenant);
	bool absent = json_flag(wish, "absent");
	struct error err;
	int r = member_ask(m, "GET", route.text, NULL, &err);

	if (r == 0 && is_in_force(m->api.reply.document, wish))
		return;
	if (r == 0 && !a->dry_run)
		r = absent ? member_ask(m, "DELETE", route.text, NULL, &err) :
			     put(m, route.text, json_span(json_object_get(wish, "text")), &err);
	if (r < 0)
		member_missed(m, "the policy of %s: %s", tenant[0] ? tenant : "the node", err.text);
	else
		member_changed(m, "%s the policy of %s", absent ? "removed" : "applied",
			       tenant[0] ? tenant : "the node");
}

const struct apply_kind apply_policies = { "policies", prepare, NULL, apply };
