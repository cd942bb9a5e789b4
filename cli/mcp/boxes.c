#include <stdio.h>

#include "cli/api/asking.h"
#include "cli/mcp/session.h"
#include "lib/policy/labels.h"

#define INTERPRETER_TEMPLATE "code-interpreter-v1"

struct box *box_named(struct session *s, const char *name)
{
	for (struct box *box = s->boxes; box < s->boxes + SESSION_BOXES_MAX; box++)
		if (strcmp(box->name, name) == 0)
			return box;
	return NULL;
}

static int remove_if_there(struct session *s, const char *path, struct error *err)
{
	int r = api_ask(&s->side, "DELETE", path, NULL, API_SANDBOX_MS, err);

	return r == -EREMOTEIO && s->side.reply.parser.status_code == HTTP_STATUS_NOT_FOUND ? 0 : r;
}

int box_make(struct session *s, const char *name, const json_t *order, struct box **box,
	     struct error *err)
{
	struct box *place = box_named(s, ""), made = { .name = "" };

	if (!place)
		return fail(err, -ENOSPC, "there are %d sandboxes already; kill one first",
			    SESSION_BOXES_MAX);
	s->grace_ms = SESSION_GRACE_MS;

	int r = session_ask(s, "POST", ROUTE_SANDBOXES, json_deep_copy(order), err);

	s->grace_ms = 0;
	r = r ?: route_take_id(s->api.reply.document, made.id, err);
	if (r < 0)
		return r;
	if (session_is_given_up(s))
		return remove_if_there(s, route_of(made.id, "").text, err) ?:
			       fail(err, -ECANCELED, "the call was cancelled");
	snprintf(made.name, sizeof(made.name), "%s", name);
	made.has_interpreter = strcmp(json_text(s->api.reply.document, "template"),
				      INTERPRETER_TEMPLATE) == 0;
	if (json_object_get(order, "cwd"))
		made.cwd = json_text(s->order, "cwd");
	made.checkpoints = json_object();
	*place = made;
	*box = s->used = place;
	return 0;
}

int box_for(struct session *s, const json_t *arguments, struct box **box, struct error *err)
{
	const char *name = json_string_value(json_object_get(arguments, "sandbox")) ?: MAIN_BOX;

	*box = s->used = box_named(s, name);
	if (*box)
		return 0;
	if (strcmp(name, MAIN_BOX) == 0)
		return box_make(s, name, s->order, box, err);
	return fail(err, -ENOENT, "there is no sandbox \"%s\"; spawn_sandbox makes one", name);
}

int box_end(struct session *s, struct box *box, struct error *err)
{
	int r = remove_if_there(s, route_of(box->id, "").text, err);
	const char *name;
	json_t *id;

	json_object_foreach(box->checkpoints, name, id) {
		const struct route route = route_named(ROUTE_CHECKPOINTS, json_string_value(id),
						       "");

		r = r ?: remove_if_there(s, route.text, err);
	}
	json_decref(box->checkpoints);
	*box = (struct box){ .name = "" };
	return r;
}

int box_spread_labels(struct session *s, const struct box *box, struct error *err)
{
	int r = api_ask(&s->side, "GET", route_of(box->id, "").text, NULL, API_WAIT_MS, err);
	const json_t *labels = json_object_get(s->side.reply.document, "labels");
	uint32_t known = 0;

	for (size_t i = 0; r == 0 && i < json_array_size(labels); i++) {
		const char *label = json_string_value(json_array_get(labels, i)) ?: "";

		if (labels_parse(label, &known))
			asking_add_labels(label);
	}
	return r;
}

/* A policy's lifetime refuses the last renewals, and a sandbox that has gone is noticed on its use. */
void boxes_renew(struct session *s)
{
	cleanup_json json_t *body = json_pack("{s:I}", "timeout_ms", (json_int_t)SESSION_LEASE_MS);
	struct error ignored;

	for (struct box *box = s->boxes; body && box < s->boxes + SESSION_BOXES_MAX; box++) {
		int r = box->name[0] ? api_ask(&s->side, "POST", route_of(box->id, "/timeout").text,
					       body, API_TRY_MS, &ignored) :
				       0;

		if (r < 0 && r != -EREMOTEIO)
			return;
	}
}
