#include "cli/audit/audit_text.h"

#include "cli/api/reply.h"
#include "cli/terminal/text.h"

#define RESULT_SUFFIX ".result"

/* Nothing for a member that is absent or empty. */
static void put(FILE *out, const char *before, const json_t *record, const char *name,
		const char *after)
{
	struct span text = json_span(json_object_get(record, name));

	if (text.len == 0)
		return;
	fputs(before, out);
	text_put_harmless(out, text);
	fputs(after, out);
}

static void put_count(FILE *out, const char *before, const json_t *record, const char *name,
		      const char *after)
{
	if (json_is_integer(json_object_get(record, name)))
		fprintf(out, "%s%llu%s", before, json_count(record, name), after);
}

static void put_list(FILE *out, const char *before, const json_t *list, const char *between)
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		fputs(i == 0 ? before : between, out);
		text_put_harmless(out, json_span(json_array_get(list, i)));
	}
}

static void put_counts(FILE *out, const json_t *record, const char *list)
{
	json_t *counts = json_object_get(record, list), *count;
	const char *name;

	json_object_foreach(counts, name, count) {
		fputc(' ', out);
		text_put_harmless(out, span_text(name));
		put_count(out, " x", counts, name, "");
	}
}

bool audit_record_is_result(const json_t *record)
{
	return strcmp(strrchr(json_text(record, "action"), '.') ?: "", RESULT_SUFFIX) == 0;
}

void audit_text_put_deed(FILE *out, const json_t *record)
{
	static const char *const subjects[] = { "secret", "item_name", "method",
						"path",	  "command",   "detail" };
	const char *outcome = json_text(record, "outcome");

	put(out, "", record, "action", "");
	if (!json_object_get(record, "command"))
		put(out, " ", record, "template", "");
	put(out, " ", record, "host", "");
	put_count(out, json_object_get(record, "host") ? ":" : " ", record, "port", "");
	put_list(out, " ", json_object_get(record, "secrets"), ",");
	put_counts(out, record, "by_host");
	put_counts(out, record, "by_secret");
	for (size_t i = 0; i < ARRAY_LEN(subjects); i++)
		put(out, " ", record, subjects[i], "");
	put(out, " for ", record, "for_tenant", "");
	put_count(out, " (", record, "repeats", " more times)");
	put_count(out, " (", record, "omitted", " not recorded)");
	put(out, " (approval ", record, "approval", ")");
	if (strcmp(outcome, "allowed") != 0) {
		put(out, " -> ", record, "outcome", "");
		put(out, ": ", record, json_text(record, "reason")[0] ? "reason" : "rule", "");
	}
}

void audit_text_put_result(FILE *out, const json_t *record)
{
	if (json_flag(record, "timed_out"))
		fputs("timed out", out);
	else if (json_object_get(record, "signal"))
		put_count(out, "signal ", record, "signal", "");
	else if (json_object_get(record, "exit_code"))
		put_count(out, "exit ", record, "exit_code", "");
	else if (json_object_get(record, "pid") &&
		 strcmp(json_text(record, "outcome"), "done") == 0)
		put_count(out, "in the background as ", record, "pid", "");
	else
		put(out, "", record, "outcome", "");
	put(out, ": ", record, "reason", "");
	fprintf(out, ", %s, %llu ms", text_amount((double)json_count(record, "bytes")).text,
		json_count(record, "duration_ms"));
}

void audit_text_put_record(FILE *out, const json_t *record)
{
	put(out, "", record, "time", " ");
	put_count(out, "", record, "seq", " ");
	put(out, "", record, "tenant", json_text(record, "name")[0] ? "/" : " ");
	put(out, "", record, "name", " ");
	put(out, "", record, "key", " ");
	put(out, "[", record, "task", "] ");
	put_list(out, "", json_object_get(record, "parents"), ">");
	put(out, json_array_size(json_object_get(record, "parents")) > 0 ? ">" : "", record,
	    "sandbox", " ");
	if (!audit_record_is_result(record)) {
		audit_text_put_deed(out, record);
		return;
	}
	put(out, "", record, "action", "");
	put_count(out, " of ", record, "of", "");
	put(out, " ", record, "detail", "");
	fputs(" -> ", out);
	audit_text_put_result(out, record);
}
