#include "supervisor/gateway/policy/explain_request.h"

#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/policy/own_policy.h"

#define SUBJECTS \
	"argv, script, code, terminal, stdin, port, read, write, host, template, secret, read_volume or write_volume"

struct subject {
	const char *field;
	int (*read)(struct explain_form *f, const struct subject *s, const json_t *value,
		    struct problem *problem);
	uint32_t kind; /* of a deed, or enum named */
};

static int put_word(struct explain_form *f, const char *field, const char *text,
		    struct problem *problem)
{
	int r = text ? buf_put_string(&f->words, text) : -EINVAL;

	if (r == -EINVAL)
		return problem_invalid(problem, "%s takes text, without NUL", field);
	return field_check_strings(r, field, problem);
}

static int set_command(struct explain_form *f, struct problem *problem)
{
	if (deed_set_command(&f->request.deed, buf_span(&f->words), &f->unwrapped) < 0)
		return problem_no_memory(problem);
	return 0;
}

static int read_argv(struct explain_form *f, const struct subject *s, const json_t *value,
		     struct problem *problem)
{
	int r = json_array_size(value) > 0 ?
			0 :
			problem_invalid(problem, "argv must be a list of strings, and not empty");

	for (size_t i = 0; r == 0 && i < json_array_size(value); i++)
		r = put_word(f, s->field, field_string(json_array_get(value, i)), problem);
	return r ?: set_command(f, problem);
}

static int read_script(struct explain_form *f, const struct subject *s, const json_t *value,
		       struct problem *problem)
{
	int r = put_word(f, s->field, "/bin/sh", problem);

	r = r ?: put_word(f, s->field, "-c", problem);
	r = r ?: put_word(f, s->field, field_string(value), problem);
	return r ?: set_command(f, problem);
}

static int read_way(struct explain_form *f, const struct subject *s, const json_t *value,
		    struct problem *problem)
{
	f->request.deed.kind = s->kind;
	return json_is_true(value) ? 0 : problem_invalid(problem, "%s must be true", s->field);
}

static int read_port(struct explain_form *f, const struct subject *s, const json_t *value,
		     struct problem *problem)
{
	uint64_t port = 0;
	int r = field_number(value, s->field, 1, UINT16_MAX, &port, problem);

	f->request.deed = (struct deed){ .kind = s->kind, .port = port };
	return r;
}

static int read_path(struct explain_form *f, const struct subject *s, const json_t *value,
		     struct problem *problem)
{
	int r = put_word(f, s->field, field_string(value), problem);

	f->request.deed = (struct deed){ .kind = s->kind, .words = buf_span(&f->words) };
	return r;
}

/* It is written as a rule is, for one host, and at most one port and method. */
static int read_host(struct explain_form *f, const struct subject *s, const json_t *value,
		     struct problem *problem)
{
	struct error why;
	struct rule rule;

	if (rule_parse(field_string(value) ?: "", &rule, &why) < 0)
		return problem_invalid(problem, "host: %s", why.text);

	bool is_address = rule.kind == RULE_RANGE && rule.range.prefix == 8 * ip_size(&rule.range);

	if ((rule.kind != RULE_NAME && !is_address) || rule.first_port != rule.last_port ||
	    rule.methods & (rule.methods - 1))
		return problem_invalid(problem,
				       "host: name one, with at most one port and one method");

	struct rule_text method = rule_text(&rule);
	struct ip_text address = is_address ? ip_text(&rule.range) : (struct ip_text){};
	int r = put_word(f, s->field, is_address ? address.text : rule.name, problem);

	method.text[strcspn(method.text, " ")] = '\0';
	if (rule.methods || rule.path[0]) {
		r = r ?: put_word(f, s->field, rule.methods ? method.text : "GET", problem);
		r = r ?: put_word(f, s->field, rule.path[0] ? rule.path : "/", problem);
	}
	f->request.deed = (struct deed){ .kind = s->kind,
					 .words = buf_span(&f->words),
					 .port = rule.first_port };
	return r;
}

static int read_name(struct explain_form *f, const struct subject *s, const json_t *value,
		     struct problem *problem)
{
	f->request.named = s->kind;
	return field_copy(field_string(value), s->field, f->request.name, sizeof(f->request.name),
			  problem);
}

static const struct subject subjects[] = {
	{ "argv", read_argv, DEED_COMMAND },
	{ "script", read_script, DEED_SCRIPT },
	{ "code", read_way, DEED_CODE },
	{ "terminal", read_way, DEED_TERMINAL },
	{ "stdin", read_way, DEED_INPUT },
	{ "port", read_port, DEED_PORT },
	{ "read", read_path, DEED_READ },
	{ "write", read_path, DEED_WRITE },
	{ "host", read_host, DEED_CONNECT },
	{ "template", read_name, NAMED_TEMPLATE },
	{ "secret", read_name, NAMED_SECRET },
	{ "read_volume", read_name, NAMED_VOLUME_READ },
	{ "write_volume", read_name, NAMED_VOLUME_WRITE },
};

static int read_subject(struct explain_form *f, json_t *body, struct problem *problem)
{
	const char *names[ARRAY_LEN(subjects) + 4] = { "tenant", "sandbox", "policy" };
	const struct subject *found = NULL;
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_LEN(subjects); i++) {
		names[3 + i] = subjects[i].field;
		if (field_of(body, subjects[i].field)) {
			found = &subjects[i];
			count++;
		}
	}

	int r = json_check_members(body, names, "the request", problem);

	if (r < 0)
		return r;
	if (!found || count > 1)
		return problem_invalid(problem, "give just one of " SUBJECTS);
	return found->read(f, found, field_of(body, found->field), problem);
}

int explain_form_read(struct explain_form *f, json_t *body, struct problem *problem)
{
	struct policy_request *q = &f->request;

	f->policy = BUF_INIT(POLICY_BYTES_MAX);
	f->words = BUF_INIT(AGENT_STRINGS_MAX);
	f->unwrapped = BUF_INIT(AGENT_STRINGS_MAX);
	q->action = POLICY_EXPLAIN;

	int r = read_subject(f, body, problem);

	r = r ?: field_name(body, "tenant", q->source.tenant, sizeof(q->source.tenant), problem);
	r = r ?: field_name(body, "sandbox", q->sandbox, sizeof(q->sandbox), problem);
	r = r ?: own_policy_compile(field_of(body, "policy"), "policy", &f->policy, problem);
	q->source.policy = buf_span(&f->policy);
	deed_fit(&q->deed);
	return r;
}

void explain_form_done(struct explain_form *f)
{
	buf_done(&f->policy);
	buf_done(&f->words);
	buf_done(&f->unwrapped);
}
