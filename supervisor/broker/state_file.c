#include "supervisor/broker/state_file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "lib/file.h"
#include "lib/sha256.h"
#include "supervisor/broker/doubts.h"

#define DRAFT "state.new"
#define CHECKSUM_LEN (DIGEST_SIZE - 1)
#define WRAPPING_BYTES (STATE_MAGIC_LEN + sizeof(uint32_t) + CHECKSUM_LEN)

struct head {
	char magic[STATE_MAGIC_LEN];
	uint32_t version;
};

struct file_name {
	char text[NAME_MAX + 1];
};

static struct file_name file_name(const struct state_format *format, const char *name)
{
	struct file_name file;

	snprintf(file.text, sizeof(file.text), "%s%s", name, format->suffix);
	return file;
}

static void head_fields(struct wire *w, void *message)
{
	struct head *head = message;

	WIRE_OBJECT(w, head->magic);
	wire_u32(w, &head->version);
}

int state_file_seal(const struct state_format *format, wire_fn *fields, const void *record,
		    struct buf *out)
{
	struct head head = { .version = format->version };
	size_t start = out->len;
	char sum[DIGEST_SIZE];

	memcpy(head.magic, format->magic, sizeof(head.magic));

	int r = wire_encode(head_fields, &head, out) ?: wire_encode(fields, record, out);

	if (r < 0)
		return r;
	sha256_of(span_of(out->data + start, out->len - start), sum);
	return buf_put(out, sum, CHECKSUM_LEN);
}

int state_file_unseal(const struct state_format *format, struct span bytes, struct span *record,
		      struct error *err)
{
	struct wire w = { .in = cursor_of(bytes) };
	struct span contents, claimed;
	struct head head = { 0 };
	char sum[DIGEST_SIZE];

	head_fields(&w, &head);
	if (w.error || memcmp(head.magic, format->magic, sizeof(head.magic)) != 0 ||
	    w.in.left < CHECKSUM_LEN)
		return fail(err, -EBADMSG, "it is cut short, or is no %s's file", format->noun);
	if (head.version != format->version)
		return fail(err, -EBADMSG, "its format is %u, and this node knows %u", head.version,
			    format->version);
	cursor_take(&w.in, w.in.left - CHECKSUM_LEN, &contents);
	cursor_take(&w.in, CHECKSUM_LEN, &claimed);
	sha256_of(span_of(bytes.data, bytes.len - CHECKSUM_LEN), sum);
	if (!span_equal(claimed, span_text(sum)))
		return fail(err, -EBADMSG, "its checksum is wrong");
	*record = contents;
	return 0;
}

int state_files_sync(int dir, struct error *err)
{
	return dir >= 0 && fsync(dir) < 0 ? fail(err, -errno, "sync the state disk: %m") : 0;
}

static int replace(int dir, const char *file, struct span bytes)
{
	cleanup_close int fd = openat(dir, DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	int r = fd < 0 ? -errno : write_all(fd, bytes.data, bytes.len);

	if (r == 0 && (fsync(fd) < 0 || renameat(dir, DRAFT, dir, file) < 0))
		r = -errno;
	if (r < 0)
		unlinkat(dir, DRAFT, 0);
	return r;
}

int state_file_write(int dir, const struct state_format *format, const char *name, wire_fn *fields,
		     const void *record, struct error *err)
{
	cleanup_buf struct buf bytes = BUF_INIT(format->max_bytes + WRAPPING_BYTES);
	int r = state_file_seal(format, fields, record, &bytes);

	if (r == 0 && dir >= 0)
		r = replace(dir, file_name(format, name).text, buf_span(&bytes));
	if (r < 0)
		return fail(err, r, "write the %s to the state disk: %s", format->noun,
			    strerror(-r));
	doubts_forget(file_name(format, name).text);
	return state_files_sync(dir, err);
}

int state_file_unlink(int dir, const struct state_format *format, const char *name,
		      struct error *err)
{
	if (dir >= 0 && unlinkat(dir, file_name(format, name).text, 0) < 0 && errno != ENOENT)
		return fail(err, -errno, "remove the %s from the state disk: %m", format->noun);
	doubts_forget(file_name(format, name).text);
	return 0;
}

int state_file_remove(int dir, const struct state_format *format, const char *name,
		      struct error *err)
{
	return state_file_unlink(dir, format, name, err) ?: state_files_sync(dir, err);
}

int state_file_read(int dir, const struct state_format *format, const char *name, struct buf *bytes,
		    struct span *record, struct error *err)
{
	bytes->max = format->max_bytes + WRAPPING_BYTES;

	int r = dir < 0 ? -ENOENT : file_read(dir, file_name(format, name).text, bytes);

	if (r < 0)
		return fail(err, r, "%s", strerror(-r));
	return state_file_unseal(format, buf_span(bytes), record, err);
}

struct visitor {
	const struct state_format *format;
	state_file_fn *fn;
	void *arg;
};

static int visit(int dir, const char *file, void *context)
{
	const struct visitor *v = context;
	const struct state_format *format = v->format;
	cleanup_buf struct buf bytes = {};
	size_t len = strlen(file), suffix_len = strlen(format->suffix);
	struct span record = span_of(NULL, 0);
	char name[NAME_MAX + 1];
	struct error why;

	if (len < suffix_len || strcmp(file + len - suffix_len, format->suffix) != 0)
		return 0;
	snprintf(name, sizeof(name), "%.*s", (int)(len - suffix_len), file);

	int r = state_file_read(dir, format, name, &bytes, &record, &why);

	doubts_note(file, r);
	return v->fn(v->arg, name, record, r < 0 ? why.text : NULL);
}

int state_files_each(int dir, const struct state_format *format, state_file_fn *fn, void *arg,
		     struct error *err)
{
	int r = dir < 0 ? 0 : each_name(dir, visit, &(struct visitor){ format, fn, arg });

	doubts_note(NULL, r);
	return r < 0 ? fail(err, r, "read each %s's file: %s", format->noun, strerror(-r)) : 0;
}

bool state_file_is_in_doubt(const struct state_format *format, const char *name)
{
	return doubts_cover(file_name(format, name).text);
}
