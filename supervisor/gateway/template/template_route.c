/* One template, its size and its tags, in both APIs: one question each. */
#include "lib/text/json_strings.h"
#include "supervisor/gateway/template/template_call.h"
#include "supervisor/gateway/template/template_json.h"

static void begin(struct call *c, json_t *body)
{
	struct template_call *t = (struct template_call *)c;
	const struct http_request *request = c->visit.request;
	struct problem problem;

	if (template_form_read(&t->form, c->visit.variant, request->path, request->query, body,
			       &problem) < 0)
		call_fail(c, &problem);
	template_ask(t);
}

static void granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct template_call *t = (struct template_call *)c;
	const struct template_request *q = &t->form.request;
	struct template_version version;

	(void)fds;
	if (answer->type == BROKER_BUILD)
		call_reply(c, 202, e2b_new_build_json(&answer->build));
	else if (q->action == TEMPLATE_REMOVE || q->action == TEMPLATE_UNTAG)
		call_reply_empty(c);
	else if (q->action == TEMPLATE_LIST && answer->page.records.len == 0)
		template_refuse_unknown(t);
	else if (wire_decode(template_version_fields, &version, answer->page.records) < 0)
		call_misanswered(c);
	else if (c->visit.dialect == DIALECT_V1)
		call_reply(c, 200, version_json(&version));
	else if (q->action == TEMPLATE_TAG)
		call_reply(c, 201,
			   json_pack("{s:s,s:o}", "buildID", version.version, "tags",
				     json_from_strings(q->tags)));
	else
		call_reply(c, 200, e2b_alias_json(&version));
}

static void route_template(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct template_call),
		.json_max = TEMPLATE_BODY_MAX,
		.begin = begin,
		.granted = granted,
	};

	call_start(v, &kind);
}

const struct route template_routes[] = {
	{ "GET", "/v1/templates/{name}", route_template, DIALECT_V1, TEMPLATE_V1_SHOW },
	{ "PATCH", "/v1/templates/{name}", route_template, DIALECT_V1, TEMPLATE_V1_RESIZE },
	{ "DELETE", "/v1/templates/{name}", route_template, DIALECT_V1, TEMPLATE_V1_REMOVE },
	{ "POST", "/v1/templates/{name}/tags", route_template, DIALECT_V1, TEMPLATE_V1_TAG },
	{ "DELETE", "/v1/templates/{name}/tags/{tag}", route_template, DIALECT_V1,
	  TEMPLATE_V1_UNTAG },
	{ "GET", "/templates/aliases/{name}", route_template, DIALECT_E2B, TEMPLATE_E2B_EXISTS },
	{ "POST", "/templates/tags", route_template, DIALECT_E2B, TEMPLATE_E2B_TAG },
	{ "DELETE", "/templates/tags", route_template, DIALECT_E2B, TEMPLATE_E2B_UNTAG },
	{ "DELETE", "/templates/{name}", route_template, DIALECT_E2B, TEMPLATE_E2B_REMOVE },
	{ "POST", "/v3/templates", route_template, DIALECT_E2B, TEMPLATE_E2B_NEW },
	{ 0 },
};
