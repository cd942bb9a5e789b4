/* checkpoint and rollback. */
#include "cli/mcp/session.h"

int tool_checkpoint(struct session *s, const json_t *arguments, struct content *out,
		    struct error *err)
{
	const char *name = json_text(arguments, "name");
	char id[SANDBOX_ID_SIZE];
	struct error ignored;
	struct box *box;
	int r = box_for(s, arguments, &box, err);

	if (r < 0)
		return r;

	const char *earlier = json_text(box->checkpoints, name);

	if (!earlier[0] && json_object_size(box->checkpoints) == SESSION_CHECKPOINTS_MAX)
		return fail(err, -ENOSPC, "it has %d checkpoints already; use one's name again",
			    SESSION_CHECKPOINTS_MAX);
	/* No lease would end one that we had not heard of. */
	s->grace_ms = API_STORAGE_MS;
	r = session_ask(s, "POST", route_of(box->id, "/checkpoints").text, json_object(), err);
	s->grace_ms = 0;
	r = r ?: route_take_id(s->api.reply.document, id, err);
	if (r < 0)
		return r;
	if (earlier[0])
		api_ask(&s->side, "DELETE", route_named(ROUTE_CHECKPOINTS, earlier, "").text, NULL,
			API_SANDBOX_MS, &ignored);
	if (json_object_set_new(box->checkpoints, name, json_string(id)) < 0)
		return fail(err, -ENOMEM, "out of memory");
	content_say(out, "saved %s as \"%s\"", box->name, name);
	return 0;
}

int tool_rollback(struct session *s, const json_t *arguments, struct content *out,
		  struct error *err)
{
	const char *name = json_text(arguments, "name"), *known;
	struct box *box;
	json_t *id;
	int r = box_for(s, arguments, &box, err);

	if (r < 0)
		return r;
	if (!json_object_get(box->checkpoints, name)) {
		json_object_foreach(box->checkpoints, known, id)
			content_say(out, "it has the checkpoint \"%s\"", known);
		return fail(err, -ENOENT, "%s has no checkpoint \"%s\"", box->name, name);
	}
	r = session_ask(s, "POST", route_of(box->id, "/rollback").text,
			json_pack("{s:s}", "checkpoint", json_text(box->checkpoints, name)), err);
	if (r == 0)
		content_say(out, "%s is back at \"%s\"", box->name, name);
	return r;
}
