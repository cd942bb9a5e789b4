#include "cli/audit/trace.h"

#include "cli/api/reply.h"
#include "cli/audit/audit_text.h"
#include "cli/terminal/text.h"
#include "lib/util.h"

/* Where a time's clock begins, after its date. */
#define CLOCK_AT 11

struct number_text {
	char text[24];
};

static struct number_text number_text(const json_t *record, const char *name)
{
	struct number_text number;

	snprintf(number.text, sizeof(number.text), "%llu", json_count(record, name));
	return number;
}

static int no_memory(struct error *err)
{
	return fail(err, -ENOMEM, "there is no memory for the trace");
}

int trace_init(struct trace *t, const char *task, struct error *err)
{
	*t = (struct trace){ json_pack("{s:o,s:[]}", "task", json_from_lossy(span_text(task)),
				       "events"),
			     json_object(), json_object(), json_object(), 0 };
	return t->root && t->branches && t->depths && t->records ? 0 : no_memory(err);
}

void trace_done(struct trace *t)
{
	json_decref(t->root);
	json_decref(t->branches);
	json_decref(t->depths);
	json_decref(t->records);
}

static json_t *branch_of(const struct trace *t, const char *sandbox)
{
	return json_object_get(t->branches, sandbox) ?: t->root;
}

/* A sandbox stays where it first appeared, so the tree has no loop. Returns false for lack of memory. */
static bool grow(struct trace *t, const char *above, const char *sandbox)
{
	if (!sandbox[0] || json_object_get(t->branches, sandbox))
		return true;
	if (json_count(t->depths, above) >= TRACE_DEPTH_MAX)
		above = "";

	json_t *events = json_object_get(branch_of(t, above), "events");
	cleanup_json json_t *branch = json_pack("{s:s,s:[]}", "sandbox", sandbox, "events");

	return json_array_append(events, branch) == 0 &&
	       json_object_set_new(t->depths, sandbox,
				   json_integer((json_int_t)json_count(t->depths, above) + 1)) ==
		       0 &&
	       json_object_set(t->branches, sandbox, branch) == 0;
}

/* Returns the branch that the record belongs in, or NULL for lack of memory. */
static json_t *place(struct trace *t, const json_t *record)
{
	const json_t *parents = json_object_get(record, "parents");
	const char *sandbox = json_text(record, "sandbox"), *above = "";
	bool whole = true;

	for (size_t i = 0; i < json_array_size(parents); i++) {
		const char *parent = json_string_value(json_array_get(parents, i)) ?: "";

		whole &= grow(t, above, parent);
		above = parent;
	}
	/* What a guest was refused is its own doing, whichever sandbox that named. */
	if (strcmp(json_text(record, "role"), "guest") == 0 && (!sandbox[0] || !above[0]))
		sandbox = json_text(record, "name");
	if (!above[0] && strcmp(json_text(record, "source"), sandbox) != 0) {
		above = json_text(record, "source");
		whole &= grow(t, "", above);
	}
	return whole && grow(t, above, sandbox) ? branch_of(t, sandbox) : NULL;
}

int trace_add(struct trace *t, json_t *record, struct error *err)
{
	json_t *asked = audit_record_is_result(record) && json_count(record, "of") > 0 ?
				json_object_get(t->records, number_text(record, "of").text) :
				NULL;

	if (++t->count > TRACE_RECORDS_MAX)
		return fail(err, -E2BIG,
			    "the task has over %d records; `kiln audit --task` prints any number",
			    TRACE_RECORDS_MAX);
	if (!json_is_object(record))
		return fail(err, -EBADMSG, "the node sent a record that is no object");
	json_object_del(record, "events");
	json_object_del(record, "result");
	if (asked)
		return json_object_set(asked, "result", record) < 0 ? no_memory(err) : 0;
	if (json_array_append(json_object_get(place(t, record), "events"), record) < 0 ||
	    json_object_set(t->records, number_text(record, "seq").text, record) < 0)
		return no_memory(err);
	return 0;
}

static void print_record(FILE *out, const json_t *record)
{
	const json_t *result = json_object_get(record, "result");
	const char *time = json_text(record, "time");

	text_put_harmless(out, span_text(time + MIN(strlen(time), CLOCK_AT)));
	fputc(' ', out);
	if (audit_record_is_result(record)) {
		text_put_harmless(out, span_text(json_text(record, "action")));
		fputs(json_text(record, "detail")[0] ? " " : "", out);
		text_put_harmless(out, span_text(json_text(record, "detail")));
		result = record;
	} else {
		audit_text_put_deed(out, record);
	}
	if (result) {
		fputs(" -> ", out);
		audit_text_put_result(out, result);
	}
}

void trace_print(const struct trace *t, FILE *out)
{
	struct {
		const json_t *events;
		size_t next;
	} path[TRACE_DEPTH_MAX + 1] = { { json_object_get(t->root, "events"), 0 } };

	fputs("task ", out);
	text_put_harmless(out, span_text(json_text(t->root, "task")));
	fputc('\n', out);
	for (int depth = 0; depth >= 0;) {
		const json_t *event = json_array_get(path[depth].events, path[depth].next++);

		if (!event) {
			depth--;
			continue;
		}
		for (int i = 0; i <= depth; i++) {
			bool is_last = path[i].next == json_array_size(path[i].events);

			fputs(i < depth ? (is_last ? "    " : "|   ") : (is_last ? "`-- " : "|-- "),
			      out);
		}
		if (json_object_get(event, "events")) {
			fputs("sandbox ", out);
			text_put_harmless(out, span_text(json_text(event, "sandbox")));
			path[++depth].events = json_object_get(event, "events");
			path[depth].next = 0;
		} else {
			print_record(out, event);
		}
		fputc('\n', out);
	}
}
