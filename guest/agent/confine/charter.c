#include "guest/agent/confine/charter.h"

#include "guest/agent/boot/services.h"
#include "guest/agent/file/file_path.h"

int charter_new(struct span bytes, const struct context *defaults, struct charter **out,
		struct error *err)
{
	cleanup_free struct charter *c = calloc(1, sizeof(*c) + bytes.len);
	struct agent_msg setup;
	int r;

	if (!c)
		return fail(err, -ENOMEM, "the agent is out of memory");
	memcpy(c->bytes, bytes.data, bytes.len);
	if (wire_decode(terms_fields, &c->terms, span_of(c->bytes, bytes.len)) < 0)
		return fail(err, -EBADMSG, "the agent got bad terms");
	if ((r = path_resolve("/", defaults->account.home, c->home, err)) < 0)
		return r;
	if (services_template(&setup)) {
		c->env = setup.context.env;
		if (setup.context.cwd[0] &&
		    (r = path_resolve(c->home, setup.context.cwd, c->cwd, err)) < 0)
			return r;
	}
	*out = c;
	c = NULL;
	return 0;
}
