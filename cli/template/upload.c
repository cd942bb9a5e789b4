#include "cli/template/upload.h"

#include <sys/stat.h>

#include "cli/api/route.h"
#include "cli/local/tar.h"
#include "cli/terminal/progress.h"
#include "cli/terminal/text.h"
#include "lib/config/units.h"
#include "lib/msg/template_msg.h"
#include "lib/sha256.h"

#define STEP_BYTES (256 * KIB)

/* The bytes to send: a file's, or with a context those of tar. */
struct source {
	int fd;
	uint64_t bytes;
	struct sha256 sha;
	const struct context *context;
	const struct selection *selection;
	struct tar tar;
};

static uint8_t block[STEP_BYTES];

static int cannot_read(const struct upload *upload, struct error *err)
{
	return fail(err, -errno, "cannot read %s: %m", upload->label);
}

static int check_size(const struct upload *upload, uint64_t bytes, struct error *err)
{
	if (bytes > UPLOAD_BYTES_MAX)
		return fail(err, -EFBIG, "%s is over %s, which is the most that a node takes",
			    upload->label, units_text(UNITS_BYTES, UPLOAD_BYTES_MAX).text);
	return bytes > 0 ? 0 : fail(err, -ENODATA, "%s is empty", upload->label);
}

/* Returns 1 if the node has it, 0 or an error. */
static int is_present(const struct upload *upload, struct error *err)
{
	if (!upload->api)
		return 1;
	return api_ask(upload->api, "GET", route_named(ROUTE_UPLOADS, upload->key, "").text, NULL, API_WAIT_MS, err) ?:
		       json_flag(upload->api->reply.document, "present");
}

/* When it has given all that it should have, or less. */
static int check_source(const struct upload *upload, struct source *source, struct error *err)
{
	char digest[DIGEST_SIZE];

	if (source->context)
		return context_check(source->context, source->selection, err) ?:
			       tar_finish(&source->tar, err);
	sha256_finish(&source->sha, digest);
	if (strcmp(digest, upload->key) != 0)
		return fail(err, -ESTALE, "%s has changed: its SHA-256 is no longer %s",
			    upload->label, upload->key);
	return 0;
}

static int send_block(const struct upload *upload, struct source *source, struct progress *progress,
		      struct error *err)
{
	uint64_t left = upload->api->body_left;
	ssize_t n = read(source->fd, block, MIN(left, sizeof(block)));

	if (n < 0)
		return cannot_read(upload, err);
	if (!source->context)
		sha256_add(&source->sha, block, n);

	int r = n == 0 || (uint64_t)n == left ? check_source(upload, source, err) : 0;

	if (r == 0 && n == 0)
		return fail(err, -ESTALE, "%s changed while it was read; try again", upload->label);
	progress_add(progress, n);
	return r ?: api_send(upload->api, span_of(block, n), err);
}

static int send_all(const struct upload *upload, struct source *source, struct error *err)
{
	struct api *api = upload->api;
	struct progress progress;

	if (!upload->quiet)
		say("sending %s (%s)", upload->label, text_amount((double)source->bytes).text);
	progress_init(&progress, !upload->quiet);
	progress_begin_file(&progress, upload->label, source->bytes);

	int r = api_upload_sized(api, route_named(ROUTE_UPLOADS, upload->key, "").text,
				 source->bytes, err);

	while (r == 0 && !api->reply.complete) {
		if (api->body_open && tls_unsent(api->connection.tls) < STEP_BYTES)
			r = send_block(upload, source, &progress, err);
		else
			r = api_step(api, NULL, 0, API_STORAGE_MS, err);
	}
	progress_clear(&progress);
	if (r == 0 && api->body_open)
		return fail(err, -EBADMSG, "the node answered before it had all of %s",
			    upload->label);
	return r;
}

static int hash_file(struct upload *upload, int fd, struct error *err)
{
	struct sha256 sha;
	ssize_t n;

	sha256_init(&sha);
	for (off_t at = 0; (n = pread(fd, block, sizeof(block), at)) > 0; at += n)
		sha256_add(&sha, block, n);
	if (n < 0)
		return cannot_read(upload, err);
	sha256_finish(&sha, upload->key);
	return 0;
}

int upload_file(struct upload *upload, int fd, struct error *err)
{
	struct stat st;

	if (fstat(fd, &st) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return cannot_read(upload, err);

	struct source source = { .fd = fd, .bytes = st.st_size };
	int r = check_size(upload, source.bytes, err);

	r = r ?: upload->key[0] ? 0 : hash_file(upload, fd, err);
	r = r ?: is_present(upload, err);
	if (r != 0)
		return MIN(r, 0);
	sha256_init(&source.sha);
	return send_all(upload, &source, err);
}

/* The node is told the length first. Packing twice takes no room on this machine's disk. */
static int measure_tar(const struct upload *upload, struct source *source, struct error *err)
{
	cleanup_tar struct tar tar = TAR_INIT;
	int r = tar_start(&tar, source->context->path, &source->selection->inventory, err);

	for (ssize_t n; r == 0 && (n = read(tar.output, block, sizeof(block))) != 0;) {
		source->bytes += MAX(n, 0);
		r = n < 0 ? cannot_read(upload, err) : check_size(upload, source->bytes, err);
	}
	return r ?: tar_finish(&tar, err);
}

int upload_tree(struct upload *upload, const struct context *context,
		const struct selection *selection, struct error *err)
{
	struct source source = { .context = context, .selection = selection, .tar = TAR_INIT };
	uint64_t least = 1;

	for (size_t i = 0; i < selection->inventory.count && least <= UPLOAD_BYTES_MAX; i++)
		least += selection->inventory.items[i].size;

	int r = check_size(upload, least, err) ?:
						 context_digest(context, selection, upload->key, err);

	r = r ?: is_present(upload, err);
	if (r != 0)
		return MIN(r, 0);
	r = measure_tar(upload, &source, err);
	r = r ?: tar_start(&source.tar, context->path, &selection->inventory, err);
	source.fd = source.tar.output;
	r = r ?: send_all(upload, &source, err);
	tar_done(&source.tar);
	return r;
}
