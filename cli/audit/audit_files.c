#include "cli/audit/audit_files.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/stat.h>

/* With room for a collector's own words. */
#define LINE_BYTES_MAX (AUDIT_RECORD_MAX + 4 * KIB)

struct input {
	const char *path;
	uint64_t first_seq; /* UINT64_MAX if it has none, or can be read only once */
	size_t place;
};

/* Returns false at the end. The line is cut to fit, and lasts until the next call. */
static bool read_line(FILE *file, struct span *line)
{
	static uint8_t bytes[LINE_BYTES_MAX];
	size_t len = 0;
	int byte;

	while ((byte = getc_unlocked(file)) != EOF && byte != '\n')
		if (len < sizeof(bytes))
			bytes[len++] = byte;
	*line = span_of(bytes, len);
	while (line->len > 0 && isspace(bytes[line->len - 1]))
		line->len--;

	const uint8_t *start = memmem(bytes, line->len, AUDIT_LINE_START, strlen(AUDIT_LINE_START));

	if (start)
		*line = span_of(start, line->len - (start - bytes));
	return byte != EOF || len > 0;
}

static uint64_t first_seq_of(const char *path)
{
	struct stat st;
	FILE *file = strcmp(path, "-") != 0 && stat(path, &st) == 0 && S_ISREG(st.st_mode) ?
			     fopen(path, "re") :
			     NULL;
	struct audit_line line;
	struct span text;
	bool found = false;

	while (file && !found && read_line(file, &text))
		found = audit_line_parse(text, &line);
	if (file)
		fclose(file);
	return found ? line.seq : UINT64_MAX;
}

static int compare(const void *one, const void *other)
{
	const struct input *a = one, *b = other;

	if (a->first_seq != b->first_seq)
		return a->first_seq < b->first_seq ? -1 : 1;
	return (a->place > b->place) - (a->place < b->place);
}

static int add_file(struct audit_chain *chain, const char *path, struct error *err)
{
	FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
	struct span text;

	if (!file)
		return fail(err, -errno, "open %s: %m", path);
	while (read_line(file, &text))
		if (text.len > 0)
			audit_chain_add(chain, text);

	int r = ferror(file) ? fail(err, -EIO, "read %s: %m", path) : 0;

	if (file != stdin)
		fclose(file);
	return r;
}

int audit_files_check(struct audit_chain *chain, const char *const *paths, size_t count,
		      struct error *err)
{
	cleanup_free struct input *inputs = calloc(count, sizeof(*inputs));
	int r = 0;

	if (!inputs)
		return fail(err, -ENOMEM, "there is no memory for the list of files");
	for (size_t i = 0; i < count; i++)
		inputs[i] = (struct input){ paths[i], first_seq_of(paths[i]), i };
	qsort(inputs, count, sizeof(*inputs), compare);
	for (size_t i = 0; r == 0 && i < count; i++)
		r = add_file(chain, inputs[i].path, err);
	if (r == 0 && chain->records == 0)
		return fail(
			err, -EBADMSG,
			"there is no record in %s%s; each must be one line of ASCII, as `kiln audit "
			"--json` prints it",
			paths[0], count > 1 ? " or the other files" : "");
	audit_chain_end(chain, &(struct audit_anchor){ .seq = 0 });
	return r;
}
