#include "tests/gateway/wish_checks.h"

#include <assert.h>
#include <ctype.h>

#include "lib/secret.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/network/network_json.h"

int read_wish(enum wish_form form, struct span text, struct buf *wish, uint32_t *parts,
	      struct problem *problem)
{
	cleanup_json json_t *body = json_load_object(text, "it", problem);

	if (!body)
		return -EINVAL;
	if (form == FORM_V1 || form == FORM_E2B)
		return (form == FORM_V1 ? wish_read_v1 : wish_read_e2b)(body, wish, problem);
	return (form == FORM_V1_CHANGE ? wish_read_v1_change :
					 wish_read_e2b_change)(body, wish, parts, problem);
}

/* The judge would pass over one that is no rule, and the client never know. */
static void check_rules(struct span rules)
{
	struct error err;
	const char *text;

	for (struct cursor rest = cursor_of(rules); cursor_string(&rest, &text) == 0;) {
		cleanup_buf struct buf again = BUF_INIT(RULES_BYTES_MAX);
		int r = rules_add(&again, text, &err);

		assert(r == 0);
		for (; *text; text++)
			assert(isprint((uint8_t)*text));
	}
}

static void check_credential(const struct credential *c)
{
	struct error err;

	assert(c->kind != CREDENTIAL_AWS && !c->role[0] && !c->placeholder[0]);
	assert(!strchr(c->variable, '='));
	if (c->stored) {
		assert(c->name[0] && c->value.len + c->hosts.len == 0);
		return;
	}
	check_rules(c->hosts);
	assert(c->hosts.len > 0 && secret_header_check(c->header, &err) == 0);
	for (size_t i = 0; i < c->value.len; i++)
		assert(!strchr("\r\n", c->value.data[i]));
}

static void check_shown(struct egress_view *view)
{
	cleanup_buf struct buf bytes = BUF_INIT(MIB);
	int r = wire_encode(egress_view_fields, view, &bytes);
	bool has_internet;
	cleanup_json json_t *v1 = network_json(buf_span(&bytes));
	cleanup_json json_t *e2b = e2b_network_json(buf_span(&bytes), &has_internet);

	assert(r == 0 && v1 && e2b);
}

bool check_wish(enum wish_form form, struct span text)
{
	static struct egress_view view;
	const struct egress_wish *w = &view.wish;
	cleanup_wipe struct buf wish = { 0 };
	struct problem problem;
	struct error why;
	uint32_t parts;

	if (read_wish(form, text, &wish, &parts, &problem) < 0) {
		assert(problem.message[0] && problem_status(&problem) != 503);
		return false;
	}
	if (wish.len == 0) {
		assert(form == FORM_V1 || form == FORM_E2B);
		return true;
	}

	int r = wire_decode(egress_wish_fields, &view.wish, buf_span(&wish));
	struct rule_text proxy = egress_proxy_address(&w->proxy);

	assert(r == 0 && wish.len <= WISH_BYTES_MAX);
	check_rules(w->allow);
	check_rules(w->deny);
	assert(ceiling_admits_proxy(span_of(proxy.text, strlen(proxy.text) + 1), &w->proxy, &why));
	for (uint32_t i = 0; i < w->credential_count; i++)
		check_credential(&w->credentials[i]);
	check_shown(&view);
	return true;
}
