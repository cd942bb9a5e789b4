#include "cli/policy/approval_text.h"

#include "cli/api/reply.h"
#include "cli/terminal/exact.h"
#include "cli/terminal/table.h"
#include "lib/util.h"

static int put_json(FILE *out, const char *label, const json_t *value)
{
	cleanup_free char *text = json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY);

	if (!text && !json_is_string(value))
		return -ENOMEM;
	exact_put(out, label, text ? span_text(text) : json_span(value));
	return 0;
}

/* A list has a line for each item. */
static int put_member(FILE *out, const char *label, const json_t *value)
{
	int r = 0;

	if (!value || json_is_null(value))
		return 0;
	if (!json_is_array(value))
		return put_json(out, label, value);
	for (size_t i = 0; r == 0 && i < json_array_size(value); i++)
		r = put_json(out, label, json_array_get(value, i));
	return r;
}

/* As a shell would take it, so that it shows where each word ends. */
static int put_vector(FILE *out, const char *label, const json_t *argv)
{
	cleanup_buf struct buf line = BUF_INIT(SIZE_MAX / 2);

	for (size_t i = 0; i < json_array_size(argv); i++) {
		const char *text = json_string_value(json_array_get(argv, i));

		if (!text || strlen(text) != json_string_length(json_array_get(argv, i)))
			return put_json(out, label, argv);

		cleanup_free char *word = text_shell_word(text);

		if (!word || buf_put(&line, " ", i > 0) < 0 ||
		    buf_put(&line, word, strlen(word)) < 0)
			return -ENOMEM;
	}
	exact_put(out, label, buf_span(&line));
	return 0;
}

static int put_members(FILE *out, json_t *object)
{
	int r = 0;

	for (void *at = json_object_iter(object); r == 0 && at;
	     at = json_object_iter_next(object, at)) {
		const char *key = json_object_iter_key(at);
		const json_t *value = json_object_iter_value(at);

		r = strcmp(key, "argv") == 0 && json_is_array(value) ? put_vector(out, key, value) :
								       put_member(out, key, value);
	}
	return r;
}

static int put_part(FILE *out, const json_t *approval, const char *key)
{
	json_t *part = json_object_get(approval, key);

	return json_is_object(part) ? put_members(out, part) : put_member(out, key, part);
}

static int put_name(FILE *out, const char *label, const json_t *party)
{
	return put_member(out, label, json_object_get(party, "name"));
}

int approval_put(FILE *out, const json_t *approval)
{
	static const char *const plain[] = { "tenant", "sandbox", "guest", "key",
					     "task",   "labels",  "rule" };
	const json_t *deed = json_object_get(approval, "deed");
	const json_t *context = json_object_get(approval, "context");
	const json_t *answer = json_object_get(approval, "answer");
	const char *state = json_text(approval, "state");
	char head[128];
	int r = 0;

	snprintf(head, sizeof(head), "%.40s: %.16s, asked %s ago", json_text(approval, "id"), state,
		 table_distance(approval, "asked_at", -1).text);
	text_put_harmless(out, span_text(head));
	if (strcmp(state, "pending") == 0 || strcmp(state, "approved") == 0)
		fprintf(out, ", expires in %s", table_distance(approval, "expires_at", 1).text);
	fputc('\n', out);
	r = put_name(out, "asker", json_object_get(approval, "asker"));
	r = r ?: put_name(out, "maker", json_object_get(approval, "maker"));
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(plain); i++) {
		const json_t *value = json_object_get(approval, plain[i]);

		/* The context repeats the labels when they are the reason. */
		if (!json_equal(value, json_object_get(context, plain[i])))
			r = put_member(out, plain[i], value);
	}
	r = r ?: put_part(out, approval, "deed");
	r = r ?: put_part(out, approval, "context");
	if (json_object_get(deed, "contents") || json_flag(deed, "stdin"))
		exact_put(out, "note", span_text("what is in its input and files is not shown"));
	r = r ?: put_name(out, "answerer", json_object_get(answer, "by"));
	return r ?: put_member(out, "comment", json_object_get(answer, "comment"));
}
