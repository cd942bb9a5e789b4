#include "lib/config/document.h"

#define cleanup_parser __attribute__((cleanup(yaml_parser_delete)))
#define cleanup_event __attribute__((cleanup(yaml_event_delete)))

#define STAR_CURE \
	"YAML takes a value that starts with * for an alias; put it in quotes, as in \"*.example.com\""

static size_t line_at(struct span text, size_t offset)
{
	size_t line = 1;

	for (size_t i = 0; i < MIN(offset, text.len); i++)
		line += text.data[i] == '\n';
	return line;
}

/* What a paste from a web page brings. The parser stumbles on that line or the next. */
static int check_paste(struct span text, size_t failed_line, struct error *err)
{
	static const char *const marks[][2] = {
		{ "\xc2\xa0", "a no-break space (U+00A0); type a plain space in its place" },
		{ "```", "a Markdown fence (```); remove that line" },
	};

	for (size_t at = 0, line = 1; at < text.len && line <= failed_line;
	     line += text.data[at++] == '\n')
		for (size_t i = 0; line + 1 >= failed_line && i < ARRAY_LEN(marks); i++)
			if (strlen(marks[i][0]) <= text.len - at &&
			    memcmp(text.data + at, marks[i][0], strlen(marks[i][0])) == 0)
				return fail(err, -EINVAL, "line %zu: it holds %s", line,
					    marks[i][1]);
	return 0;
}

static int fail_syntax(const yaml_parser_t *parser, struct span text, struct error *err)
{
	size_t line = parser->problem_mark.line + 1;

	if (parser->error == YAML_MEMORY_ERROR)
		return fail(err, -ENOMEM, "out of memory");
	if (parser->error == YAML_READER_ERROR)
		return fail(err, -EILSEQ, "line %zu: %s; save the file as plain text in UTF-8",
			    line_at(text, parser->problem_offset), parser->problem);
	if (parser->error == YAML_SCANNER_ERROR && parser->unread > 0 &&
	    *parser->buffer.pointer == '\t')
		return fail(err, -EINVAL, "line %zu: YAML does not allow a tab here; use spaces",
			    line);
	if (parser->context && strcmp(parser->context, "while scanning an alias") == 0)
		return fail(err, -EINVAL, "line %zu: " STAR_CURE, parser->context_mark.line + 1);
	if (check_paste(text, line, err) < 0)
		return -EINVAL;
	fail(err, 0, "line %zu: not valid YAML: %s", line, parser->problem);
	if (parser->context)
		fail(err, 0, "%s %s from line %zu", err->text, parser->context,
		     parser->context_mark.line + 1);
	return fail(
		err, -EINVAL,
		"%s; check the indentation, quotes and brackets, and that a space follows each colon",
		err->text);
}

struct survey {
	size_t documents;
	size_t depth;
};

static int check_node(const struct survey *survey, const yaml_event_t *event,
		      const yaml_char_t *anchor, const yaml_char_t *tag, struct error *err)
{
	size_t line = event->start_mark.line + 1;
	bool nothing = event->type == YAML_SCALAR_EVENT && event->data.scalar.length == 0;

	if (anchor)
		return fail(
			err, -EINVAL,
			"line %zu: anchors (&) and aliases (*) are not supported; write the value out",
			line);
	if (tag)
		return fail(
			err, -EINVAL,
			"line %zu: tags (!) are not supported; remove the tag, or quote the value",
			line);
	if (survey->documents > 1 && !nothing)
		return fail(err, -EINVAL,
			    "line %zu: this is in a second YAML document; remove the --- above it",
			    line);
	if (survey->depth > CONFIG_DEPTH_MAX)
		return fail(
			err, -EINVAL,
			"line %zu: maps and lists are nested over %d deep; check the brackets and indentation",
			line, CONFIG_DEPTH_MAX);
	return 0;
}

static int check_event(struct survey *survey, const yaml_event_t *event, struct error *err)
{
	switch (event->type) {
	case YAML_DOCUMENT_START_EVENT:
		survey->documents++;
		return 0;
	case YAML_ALIAS_EVENT:
		return check_node(survey, event, event->data.alias.anchor, NULL, err);
	case YAML_SCALAR_EVENT:
		return check_node(survey, event, event->data.scalar.anchor, event->data.scalar.tag,
				  err);
	case YAML_SEQUENCE_START_EVENT:
		survey->depth++;
		return check_node(survey, event, event->data.sequence_start.anchor,
				  event->data.sequence_start.tag, err);
	case YAML_MAPPING_START_EVENT:
		survey->depth++;
		return check_node(survey, event, event->data.mapping_start.anchor,
				  event->data.mapping_start.tag, err);
	case YAML_SEQUENCE_END_EVENT:
	case YAML_MAPPING_END_EVENT:
		survey->depth--;
		return 0;
	default:
		return 0;
	}
}

static int parser_start(yaml_parser_t *parser, struct span text, struct error *err)
{
	if (!yaml_parser_initialize(parser))
		return fail(err, -ENOMEM, "out of memory");
	yaml_parser_set_input_string(parser, text.len > 0 ? text.data : (const uint8_t *)"",
				     text.len);
	return 0;
}

/* libyaml's loader has no bounds of its own, so the events are gone through first. */
static int check_events(struct span text, struct error *err)
{
	cleanup_parser yaml_parser_t parser = {};
	struct survey survey = {};
	int r = parser_start(&parser, text, err);

	while (r == 0) {
		cleanup_event yaml_event_t event = {};

		if (!yaml_parser_parse(&parser, &event))
			return fail_syntax(&parser, text, err);
		if (event.type == YAML_STREAM_END_EVENT)
			break;
		r = check_event(&survey, &event, err);
	}
	return r;
}

int config_document_load(struct span text, yaml_document_t *document, struct error *err)
{
	cleanup_parser yaml_parser_t parser = {};

	if (text.len > CONFIG_BYTES_MAX)
		return fail(err, -EMSGSIZE,
			    "the file is over %llu KiB; check that it is the right one",
			    CONFIG_BYTES_MAX / KIB);

	int r = check_events(text, err);

	r = r ?: parser_start(&parser, text, err);
	if (r == 0 && !yaml_parser_load(&parser, document))
		return fail_syntax(&parser, text, err);
	return r;
}
