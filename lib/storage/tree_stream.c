#include "lib/storage/tree_stream.h"

#include <stdio.h>

#include "lib/text/byte_order_mark.h"
#include "lib/text/json_bytes.h"

#define NAMES(...) ((const char *const[]){ "type", __VA_ARGS__, NULL })

static const struct {
	const char *name;
	const char *const *fields;
	uint32_t usual_mode; /* 0 if it has no mode */
} types[TREE_TYPES] = {
	[TREE_FILE] = { "file", NAMES("path", "mode", "mtime_ns", "size"), 0644 },
	[TREE_DIRECTORY] = { "directory", NAMES("path", "mode", "mtime_ns"), 0755 },
	[TREE_SYMLINK] = { "symlink", NAMES("path", "mtime_ns", "target"), 0 },
	[TREE_REMOVED] = { "removed", NAMES("path"), 0 },
	[TREE_OTHER] = { "other", NAMES("path", "mtime_ns"), 0 },
};

void tree_reader_init(struct tree_reader *r, enum tree_form form)
{
	*r = (struct tree_reader){ .form = form, .line = BUF_INIT(TREE_LINE_MAX) };
}

void tree_reader_done(struct tree_reader *r)
{
	buf_done(&r->line);
}

/* What a later node adds to a pull is passed over. */
static int check_fields(const struct tree_reader *r, json_t *line, const char *const *names,
			struct error *err)
{
	for (void *at = json_object_iter(line); at && r->form == TREE_PUSH;
	     at = json_object_iter_next(line, at)) {
		const char *const *name = names;

		while (*name && strcmp(*name, json_object_iter_key(at)) != 0)
			name++;
		if (!*name)
			return fail(err, -EINVAL, "this type has no field \"%.100s\"",
				    json_object_iter_key(at));
	}
	return 0;
}

/* Leaves *out alone if the field is absent. */
static int read_number(const json_t *line, const char *name, int64_t min, int64_t max, int64_t *out,
		       struct error *err)
{
	const json_t *value = json_object_get(line, name);
	json_int_t number = json_integer_value(value);

	if (!value || json_is_null(value))
		return 0;
	if (!json_is_integer(value) || number < min || number > max)
		return fail(err, -EINVAL, "%s must be a whole number from %lld to %lld", name,
			    (long long)min, (long long)max);
	*out = number;
	return 0;
}

static int read_text(const json_t *line, const char *name, char out[PATH_MAX], struct error *err)
{
	cleanup_buf struct buf bytes = BUF_INIT(PATH_MAX - 1);

	if (json_to_bytes(json_object_get(line, name), &bytes) < 0 || bytes.len == 0 ||
	    memchr(bytes.data, '\0', bytes.len))
		return fail(err, -EINVAL,
			    "%s must be a string or {\"base64\"} of 1 to %d bytes, with no NUL",
			    name, PATH_MAX - 1);
	memcpy(out, bytes.data, bytes.len);
	out[bytes.len] = '\0';
	return 0;
}

static int read_entry(struct tree_reader *r, json_t *line, enum tree_type type, struct error *err)
{
	struct tree_entry *entry = &r->entry;
	int64_t mode = types[type].usual_mode, size = type == TREE_FILE ? -1 : 0;

	entry->type = type;
	entry->mtime_ns = TREE_NO_TIME;
	entry->target[0] = '\0';
	if (r->entries == TREE_ENTRIES_MAX)
		return fail(err, -E2BIG, "there are over %d entries", TREE_ENTRIES_MAX);
	if (check_fields(r, line, types[type].fields, err) < 0 ||
	    read_text(line, "path", entry->path, err) < 0 ||
	    (type == TREE_SYMLINK && read_text(line, "target", entry->target, err) < 0) ||
	    (mode && read_number(line, "mode", 0, 07777, &mode, err) < 0) ||
	    (size && read_number(line, "size", 0, INT64_MAX, &size, err) < 0) ||
	    (type != TREE_REMOVED &&
	     read_number(line, "mtime_ns", -INT64_MAX, INT64_MAX, &entry->mtime_ns, err) < 0) ||
	    tree_entry_check(entry, err) < 0)
		return -EINVAL;
	if (size < 0)
		return fail(err, -EINVAL, "the file \"%.200s\" needs a size", entry->path);
	entry->mode = mode;
	entry->size = size;
	r->left = r->form == TREE_MANIFEST ? 0 : size;
	r->entries++;
	return TREE_GOT_ENTRY;
}

static int read_end(struct tree_reader *r, json_t *line, struct error *err)
{
	int64_t entries = -1, generation = 0;

	if (check_fields(r, line, NAMES("entries", "generation"), err) < 0 ||
	    read_number(line, "entries", 0, TREE_ENTRIES_MAX, &entries, err) < 0 ||
	    read_number(line, "generation", 0, INT64_MAX, &generation, err) < 0)
		return -EINVAL;
	if ((uint64_t)entries != r->entries)
		return fail(err, -EINVAL, "the end mark must count the %llu entries before it",
			    (unsigned long long)r->entries);
	r->generation = generation;
	r->ended = true;
	return TREE_GOT_END;
}

static int read_line(struct tree_reader *r, struct span text, struct error *err)
{
	json_error_t why;
	cleanup_json json_t *line = json_loadb((const char *)text.data, text.len,
					       JSON_REJECT_DUPLICATES, &why);
	const char *type = json_string_value(json_object_get(line, "type")) ?: "";
	enum tree_type foreign = r->form == TREE_PUSH ? TREE_OTHER : TREE_REMOVED;

	if (!line)
		return fail(err, -EINVAL,
			    "the line is not JSON (is the last file's size right?): %s", why.text);
	if (strcmp(type, "end") == 0)
		return read_end(r, line, err);
	if (strcmp(type, "error") == 0 && r->form != TREE_PUSH)
		return fail(err, -EREMOTEIO, "%s",
			    json_string_value(json_object_get(line, "message")) ?:
										  "the pull failed");
	for (enum tree_type i = 0; i < TREE_TYPES; i++)
		if (i != foreign && strcmp(type, types[i].name) == 0)
			return read_entry(r, line, i, err);
	return fail(err, -EINVAL, "the type must be file, directory, symlink, %s or end",
		    types[r->form == TREE_PUSH ? TREE_REMOVED : TREE_OTHER].name);
}

/* Returns 1 once the reader has a whole line, without its line feed. */
static int take_line(struct tree_reader *r, struct cursor *in, struct error *err)
{
	const uint8_t *end = memchr(in->at, '\n', in->left);
	struct span piece;

	cursor_take(in, end ? (size_t)(end - in->at) + 1 : in->left, &piece);

	int result = buf_put(&r->line, piece.data, piece.len - !!end);

	if (result == -EMSGSIZE)
		return fail(err, result, "the line is over %llu bytes", TREE_LINE_MAX);
	return result < 0 ? fail(err, result, "out of memory") : !!end;
}

static int step(struct tree_reader *r, struct cursor *in, struct error *err)
{
	if (r->line.len == 0 && (*in->at == '\n' || *in->at == '\r'))
		return cursor_take(in, 1, &(struct span){ 0 });
	if (r->ended)
		return fail(err, -EINVAL, "something follows the end mark");

	int result = take_line(r, in, err);

	if (result <= 0)
		return result;
	if (r->entries == 0)
		buf_drop(&r->line, byte_order_mark_len(buf_span(&r->line)));
	result = read_line(r, buf_span(&r->line), err);
	buf_drop(&r->line, r->line.len);
	return result;
}

int tree_read(struct tree_reader *r, struct cursor *in, struct span *data, struct error *err)
{
	int result = TREE_HUNGRY;

	if (r->left > 0 && in->left > 0) {
		cursor_take(in, MIN(r->left, in->left), data);
		r->left -= data->len;
		return TREE_GOT_DATA;
	}
	while (result == TREE_HUNGRY && in->left > 0)
		result = step(r, in, err);
	if (result < 0 && result != -EREMOTEIO)
		return fail(err, result, "the tree stream's entry %llu: %s",
			    (unsigned long long)r->entries + 1, err->text);
	return result;
}

int tree_read_finish(const struct tree_reader *r, struct error *err)
{
	if (r->left > 0)
		return fail(err, -EBADMSG, "the tree stream ends inside the file \"%.200s\"",
			    r->entry.path);
	return r->ended ?
		       0 :
		       fail(err, -EBADMSG, "the tree stream ends before its end mark's line does");
}

static int put_text(struct buf *out, const char *before, const char *text)
{
	cleanup_json json_t *value = json_from_bytes(span_text(text));

	return value ? buf_put(out, before, strlen(before)) ?: json_put(out, value) : -ENOMEM;
}

static int put_number(struct buf *out, const char *name, long long number)
{
	char text[48];

	return buf_put(out, text, snprintf(text, sizeof(text), ",\"%s\":%lld", name, number));
}

static int end_line(struct buf *out, size_t start, int r)
{
	if (r < 0 || (r = buf_put(out, "}\n", 2)) < 0)
		out->len = start;
	return r;
}

int tree_put_entry(struct buf *out, const struct tree_entry *entry)
{
	size_t start = out->len;
	int r = put_text(out, "{\"path\":", entry->path) ?:
			put_text(out, ",\"type\":", types[entry->type].name);

	if (r == 0 && types[entry->type].usual_mode)
		r = put_number(out, "mode", entry->mode);
	if (r == 0 && entry->type != TREE_REMOVED && entry->mtime_ns != TREE_NO_TIME)
		r = put_number(out, "mtime_ns", entry->mtime_ns);
	if (r == 0 && entry->type == TREE_FILE)
		r = put_number(out, "size", (long long)entry->size);
	if (r == 0 && entry->type == TREE_SYMLINK)
		r = put_text(out, ",\"target\":", entry->target);
	return end_line(out, start, r);
}

int tree_put_end(struct buf *out, uint64_t entries, uint64_t generation)
{
	size_t start = out->len;
	int r = put_text(out, "{\"type\":", "end") ?:
						     put_number(out, "entries", (long long)entries);

	if (r == 0 && generation)
		r = put_number(out, "generation", (long long)generation);
	return end_line(out, start, r);
}
