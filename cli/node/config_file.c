#include "cli/node/config_file.h"

#include <stdarg.h>

#include "cli/terminal/text.h"
#include "lib/config/check.h"
#include "lib/text/byte_order_mark.h"
#include "lib/text/json_bytes.h"

int config_file_report(const char *path, const struct config_mistakes *mistakes, struct error *err)
{
	for (size_t i = 0; i < MIN(mistakes->count, CONFIG_MISTAKES_MAX); i++) {
		text_put_harmless(stderr, span_text(path));
		fputs(": ", stderr);
		text_put_harmless(stderr, span_text(mistakes->at[i].text));
		fputc('\n', stderr);
	}
	if (mistakes->count > CONFIG_MISTAKES_MAX)
		return fail(err, -EINVAL, "%s has %zu mistakes; those are the first %d", path,
			    mistakes->count, CONFIG_MISTAKES_MAX);
	if (mistakes->count > 0)
		return fail(err, -EINVAL, "%s has %zu mistake%s", path, mistakes->count,
			    mistakes->count > 1 ? "s" : "");
	return 0;
}

int config_file_check(const char *path, struct buf *text, struct error *err)
{
	struct config_mistakes mistakes = {};
	struct node_config config;
	int r = files_read(path, text, err);

	if (r < 0)
		return r;
	node_config_check(buf_span(text), &config, &mistakes);
	/* The API carries it as JSON text. */
	if (mistakes.count == 0 && !utf8_valid(buf_span(text)))
		return fail(err, -EILSEQ, "%s is not UTF-8; save it as that", path);
	return config_file_report(path, &mistakes, err);
}

void config_file_warn(const char *path, struct span text)
{
	struct node_config config;
	struct error warning;

	if (node_config_parse(text, &config, &warning) < 0 ||
	    !node_config_ca_warning(&config, time(NULL), &warning))
		return;
	say("warning: %s: %s", path, warning.text);
	if (!config.ca[0])
		say("`kiln config set-ca %s` adds your CA", text_quoted(path).text);
}

int config_text_ca(struct span text, struct buf *ca)
{
	struct config_mistakes others = {};
	struct node_config config;

	node_config_read(text, &config, &others);
	return config.ca[0] ? buf_put(ca, config.ca, strlen(config.ca)) : -ENOENT;
}

/* The length of the line end at that place, or 0. These are the ones that libyaml counts. */
static size_t line_end_at(struct span text, size_t at)
{
	static const char *const ends[] = { "\r\n", "\n", "\r", "\xc2\x85", "\u2028", "\u2029" };

	for (size_t i = 0; i < ARRAY_LEN(ends); i++) {
		size_t len = strlen(ends[i]);

		if (len <= text.len - at && memcmp(text.data + at, ends[i], len) == 0)
			return len;
	}
	return 0;
}

/* Where a line starts, counted from 0, or else the text's end. */
static size_t line_start(struct span text, size_t line)
{
	size_t at = 0;

	while (line > 0 && at < text.len) {
		size_t len = line_end_at(text, at);

		line -= len > 0;
		at += len ?: 1;
	}
	return at;
}

struct place {
	size_t from, to; /* the bytes to replace */
	int indent;
};

/* The lines of the present `ca`, or else the place after the last key. */
static int find_place(struct span text, struct place *place, struct error *err)
{
	cleanup_document yaml_document_t document = {};
	int r = config_document_load(text, &document, err);

	if (r < 0)
		return r;

	const yaml_node_t *root = yaml_document_get_root_node(&document);

	*place = (struct place){ text.len, text.len, 0 };
	if (!root || (root->type == YAML_SCALAR_NODE && root->data.scalar.length == 0))
		return 0;
	if (root->type != YAML_MAPPING_NODE || root->data.mapping.style == YAML_FLOW_MAPPING_STYLE)
		return fail(err, -EINVAL, "it is not a map with a key on each line");
	place->indent = (int)root->start_mark.column;
	place->from = place->to = line_start(text,
					     root->end_mark.line + (root->end_mark.column > 0));
	for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start;
	     pair < root->data.mapping.pairs.top; pair++) {
		const yaml_node_t *key = yaml_document_get_node(&document, pair->key);
		yaml_mark_t end = yaml_document_get_node(&document, pair->value)->end_mark;

		if (key->type == YAML_SCALAR_NODE &&
		    strcmp((const char *)key->data.scalar.value, "ca") == 0) {
			place->from = line_start(text, key->start_mark.line);
			place->to = line_start(text, end.line + (end.column > 0));
		}
	}
	place->from = place->from ?: byte_order_mark_len(text);
	place->to = MAX(place->to, place->from);
	return 0;
}

static void write_around(FILE *out, struct span text, const struct place *place, struct span pem)
{
	const char *newline = memmem(text.data, text.len, "\r\n", 2) ? "\r\n" : "\n";

	fwrite(text.data, 1, place->from, out);
	if (place->from == text.len && text.len > 0 && text.data[text.len - 1] != '\n')
		fputs(newline, out);
	fprintf(out, "%*sca: |%s", place->indent, "", newline);
	for (size_t line = 0, at = 0; at < pem.len; line++) {
		size_t next = line_start(pem, line + 1);

		fprintf(out, "%*s%.*s%s", place->indent + 2, "", (int)(next - at - 1),
			pem.data + at, newline);
		at = next;
	}
	fwrite(text.data + place->to, 1, text.len - place->to, out);
}

int config_text_set_ca(struct span text, struct span pem, struct buf *out, struct error *err)
{
	cleanup_buf struct buf result = BUF_INIT(CONFIG_CA_SIZE);
	cleanup_free char *made = NULL;
	struct place place;
	size_t len = 0;
	int r = find_place(text, &place, err);

	if (r < 0)
		return r;

	FILE *stream = open_memstream(&made, &len);

	if (!stream)
		return fail(err, -ENOMEM, "out of memory");
	write_around(stream, text, &place, pem);
	/* YAML has more layouts than these few lines know, so the parser judges the result. */
	if (fclose(stream) != 0 || config_text_ca(span_of(made, len), &result) < 0 ||
	    !span_equal(buf_span(&result), pem) || buf_put(out, made, len) < 0)
		return fail(err, -EINVAL, "its layout or size leaves no place for the CA");
	return 0;
}

int config_file_set_ca(const char *path, struct span pem, struct error *err)
{
	cleanup_buf struct buf old = CONFIG_TEXT_INIT, text = CONFIG_TEXT_INIT;
	int r = files_read(path, &old, err);

	if (r < 0)
		return r;
	r = config_text_set_ca(buf_span(&old), pem, &text, err);
	if (r < 0)
		return fail(err, r, "%s: %s; mend that, or paste ca.pem under `ca: |` yourself",
			    path, err->text);
	return files_replace(path, buf_span(&text), 0666, err);
}

/* libyaml counts a column in characters. */
static size_t offset_of(struct span text, yaml_mark_t mark)
{
	size_t at = line_start(text, mark.line) ?: byte_order_mark_len(text);

	for (size_t column = 0; column < mark.column && at < text.len; column++)
		for (at++; at < text.len && (text.data[at] & 0xc0) == 0x80;)
			at++;
	return at;
}

/* Replaces the bytes between two marks. */
static int __attribute__((format(printf, 5, 6))) splice_in(struct span text, yaml_mark_t from,
							   yaml_mark_t to, struct buf *out,
							   const char *format, ...)
{
	size_t start = offset_of(text, from), end = offset_of(text, to);
	char *made = NULL;
	va_list arguments;

	va_start(arguments, format);

	int len = vasprintf(&made, format, arguments);

	va_end(arguments);
	if (len < 0)
		return -ENOMEM;

	int r = start > 0 ? buf_put(out, text.data, start) : 0;

	r = r ?: buf_put(out, made, len);
	free(made);
	return r ?: (end < text.len ? buf_put(out, text.data + end, text.len - end) : 0);
}

/* The node is a map, or null. */
static int add_to(struct span text, const yaml_node_t *node, const char *member, struct buf *out)
{
	yaml_mark_t start = node->start_mark, end = node->end_mark;

	if (node->type != YAML_MAPPING_NODE)
		return splice_in(text, start, end, out, " {%s}", member);
	if (node->data.mapping.style == YAML_FLOW_MAPPING_STYLE) {
		start.column++;
		return splice_in(text, start, start, out, "%s, ", member);
	}

	/* It goes last, so that as many lines as can keep their numbers. */
	yaml_mark_t after = { .line = end.line + (offset_of(text, end) == text.len) };
	bool unended = offset_of(text, after) == text.len && text.data[text.len - 1] != '\n';

	return splice_in(text, after, after, out, "%s%*s%s\n", unended ? "\n" : "",
			 (int)start.column, "", member);
}

int config_text_add(struct span text, const char *section, const char *member, struct buf *out,
		    struct error *err)
{
	cleanup_document yaml_document_t document = {};
	cleanup_free char *whole = NULL;
	char key[CONFIG_PATH_SIZE];
	int r = config_document_load(text, &document, err);

	if (r < 0)
		return r;
	snprintf(key, sizeof(key), "%.*s", (int)strcspn(member, ":"), member);

	struct config_value root = config_root(&document), map = config_member(&root, section);
	struct config_value old = config_member(&map, key);
	yaml_mark_t end = { .line = SIZE_MAX };

	if (old.node)
		return fail(err, -EEXIST, "line %u: it has its own %s", old.line, old.path);
	if (map.node)
		r = add_to(text, map.node, member, out);
	else if (asprintf(&whole, "%s: {%s}", section, member) < 0)
		r = -ENOMEM;
	else if (root.node && root.node->type == YAML_MAPPING_NODE)
		r = add_to(text, root.node, whole, out);
	else
		r = splice_in(text, end, end, out, "%s%s\n", text.len > 0 ? "\n" : "", whole);
	return r < 0 ? fail(err, r, "add %s.%s: %s", section, key, strerror(-r)) : 0;
}

void config_text_show(struct span text)
{
	if (!isatty(STDOUT_FILENO) && text_is_plain(text))
		fwrite(text.data, 1, text.len, stdout);
	else
		text_put_lines(stdout, "", text);
}
