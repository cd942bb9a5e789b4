#include "lib/script.h"

int script_next(struct cursor *script, struct agent_msg *m)
{
	struct span frame;

	if (script->left == 0)
		return 0;

	int len = agent_take(span_of(script->at, script->left), m);

	return len > 0 && cursor_take(script, len, &frame) == 0 ? 1 : -EBADMSG;
}

static int check_setup(struct span script, struct error *err)
{
	struct cursor rest = cursor_of(script);
	const char *variable;
	struct agent_msg m;

	if (script_next(&rest, &m) <= 0 || m.type != AGENT_SETUP || rest.left > 0)
		return fail(err, -EINVAL, "the template's settings are damaged");
	if (m.context.cwd[0] && m.context.cwd[0] != '/')
		return fail(err, -EINVAL, "the template's directory is not an absolute path");
	for (rest = cursor_of(m.context.env); cursor_string(&rest, &variable) == 0;)
		if (variable[0] == '=' || !strchr(variable, '='))
			return fail(err, -EINVAL, "a variable of the template's is not NAME=value");
	return 0;
}

/* Returns how many services it has, or -EBADMSG. */
static int count_services(struct span script)
{
	struct cursor rest = cursor_of(script);
	struct agent_msg m;
	int count = 0, r;

	while ((r = script_next(&rest, &m)) > 0) {
		if (m.type == AGENT_SERVICE)
			count++;
		else if (m.type != AGENT_EXEC || m.exec.collect.len > 0 ||
			 script_next(&rest, &m) <= 0 || m.type != AGENT_END)
			return -EBADMSG;
	}
	return r < 0 ? r : count;
}

int scripts_check(const struct sandbox_spec *spec, struct error *err)
{
	if (spec->setup.len > SCRIPT_MAX || spec->prepare.len > SCRIPT_MAX ||
	    spec->rehearse.len > SCRIPT_MAX)
		return fail(err, -EINVAL, "the template's variables or commands take over %llu KiB",
			    SCRIPT_MAX / KIB);

	int services = count_services(spec->prepare);

	if (services < 0 || spec->rehearse.len == 0 || count_services(spec->rehearse) != 0)
		return fail(err, -EINVAL, "the template's commands are damaged");
	if (services > SERVICES_MAX)
		return fail(err, -EINVAL, "the template has more than %d services", SERVICES_MAX);
	return check_setup(spec->setup, err);
}

uint32_t script_services_ms(struct span script)
{
	struct cursor rest = cursor_of(script);
	struct agent_msg m;
	uint64_t all_ms = 0;

	while (script_next(&rest, &m) > 0)
		if (m.type == AGENT_SERVICE)
			all_ms += m.service.timeout_ms ?: SERVICE_TIMEOUT_DEFAULT_MS;
	return (uint32_t)MIN(all_ms, (uint64_t)SERVICES_WAIT_MAX_MS);
}
