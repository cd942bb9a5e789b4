#include "supervisor/gateway/run/run_results.h"

static const struct {
	const char *name;
	bool is_json;
} formats[] = {
	{ "is_main_result", true }, { "text", false }, { "html", false }, { "markdown", false },
	{ "latex", false },	    { "svg", false },  { "png", false },  { "jpeg", false },
	{ "javascript", false },    { "pdf", false },  { "json", true },  { "data", true },
	{ "chart", true },	    { "extra", true },
};

void run_results_begin(struct run_results *r)
{
	r->begun = true;
	r->string = BUF_INIT(RUN_RESULTS_BYTES_MAX);
}

void run_results_done(struct run_results *r)
{
	json_queue_done(&r->json);
	buf_done(&r->string);
}

static void close_result(struct run_results *r)
{
	if (r->formats == 0)
		return;
	json_queue_literal(&r->json, "}");
	r->formats = 0;
	r->count++;
}

static void take_name(struct run_results *r)
{
	r->format = -1;
	r->in_value = r->string.len > 0;
	if (!r->in_value)
		close_result(r);
	for (size_t i = 0; i < ARRAY_LEN(formats); i++)
		if (span_equal(buf_span(&r->string), span_text(formats[i].name)))
			r->format = (int)i;
}

/* It is passed on as it came, so that numbers keep their digits. So it must be one line. */
static bool is_json_line(struct span text)
{
	if (text.len == 0 || text.len > RUN_RESULT_JSON_MAX || memchr(text.data, '\n', text.len) ||
	    memchr(text.data, '\r', text.len))
		return false;

	cleanup_json json_t *value = json_loadb((const char *)text.data, text.len,
						JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

	return value != NULL;
}

static void take_value(struct run_results *r)
{
	r->in_value = false;
	if (r->format < 0 || (r->formats & (1U << r->format)) || r->count == RUN_RESULTS_MAX ||
	    (formats[r->format].is_json && !is_json_line(buf_span(&r->string))))
		return;
	json_queue_literal(&r->json, r->formats ? "," : r->count ? ",{" : "{");
	json_queue_text(&r->json, formats[r->format].name);
	json_queue_literal(&r->json, ":");
	r->formats |= 1U << r->format;
	if (!formats[r->format].is_json)
		json_queue_string(&r->json, &r->string, JSON_TEXT);
	else if (buf_put_string(&r->string, "") == 0)
		json_queue_literal(&r->json, (const char *)r->string.data);
	else
		r->json.error = -ENOMEM;
}

int run_results_feed(struct run_results *r, struct span bytes)
{
	if (bytes.len > RUN_RESULTS_BYTES_MAX - r->bytes)
		return -EMSGSIZE;
	r->bytes += bytes.len;
	while (bytes.len > 0) {
		const uint8_t *end = memchr(bytes.data, '\0', bytes.len);
		size_t len = end ? (size_t)(end - bytes.data) : bytes.len;

		if (buf_put(&r->string, bytes.data, len) < 0)
			return -ENOMEM;
		if (!end)
			break;
		(r->in_value ? take_value : take_name)(r);
		r->string.len = 0;
		bytes = span_of(end + 1, bytes.len - len - 1);
	}
	return r->json.error;
}

void run_results_finish(struct run_results *r, struct json_queue *out)
{
	close_result(r);
	json_queue_literal(out, "[");
	json_queue_splice(out, &r->json);
	json_queue_literal(out, "]");
}
