#include "supervisor/broker/secret_file.h"

#include <ctype.h>

#include "lib/sha256.h"

#define MAGIC "kilnsecr"
#define CHECKSUM_LEN (DIGEST_SIZE - 1)

struct secret_file_name secret_file_name(const struct secret *s)
{
	struct secret_file_name file;

	snprintf(file.text, sizeof(file.text), "%s@%s" SECRET_FILE_SUFFIX, s->tenant, s->name);
	for (char *c = file.text + strlen(s->tenant); *c; c++)
		*c = (char)tolower((unsigned char)*c);
	return file;
}

bool secret_file_name_parse(const char *text, struct secret *s)
{
	const char *at = strchr(text, '@');
	struct error unused;

	if (!at)
		return false;
	snprintf(s->tenant, sizeof(s->tenant), "%.*s", (int)(at - text), text);
	snprintf(s->name, sizeof(s->name), "%.*s", (int)strcspn(at + 1, "."), at + 1);
	return tenant_name_is_sound(s->tenant) && secret_name_check(s->name, &unused) == 0 &&
	       strcmp(secret_file_name(s).text, text) == 0;
}

static void contents_fields(struct wire *w, void *message)
{
	struct secret *s = message;

	secret_fields(w, s);
	wire_span(w, &s->value, SECRET_VALUE_MAX);
}

static void head_fields(struct wire *w, void *message)
{
	uint32_t *version = message;
	char magic[] = MAGIC;

	wire_bytes(w, magic, strlen(MAGIC));
	wire_check(w, strcmp(magic, MAGIC) == 0);
	wire_u32(w, version);
}

static void checksum(struct span bytes, char text[DIGEST_SIZE])
{
	struct sha256 sha;

	sha256_init(&sha);
	sha256_add(&sha, bytes.data, bytes.len);
	sha256_finish(&sha, text);
}

int secret_file_put(struct buf *out, const struct secret *s)
{
	const uint32_t version = SECRET_FILE_VERSION;
	size_t start = out->len;
	char sum[DIGEST_SIZE];
	int r = wire_encode(head_fields, &version, out) ?: wire_encode(contents_fields, s, out);

	if (r < 0)
		return r;
	checksum(span_of(out->data + start, out->len - start), sum);
	return buf_put(out, sum, CHECKSUM_LEN);
}

int secret_file_parse(struct span bytes, struct secret *s, struct error *err)
{
	struct wire w = { .in = cursor_of(bytes) };
	struct secret found = { 0 };
	struct span contents, claimed;
	char sum[DIGEST_SIZE];
	uint32_t version = 0;

	head_fields(&w, &version);
	if (w.error || w.in.left < CHECKSUM_LEN)
		return fail(err, -EBADMSG, "it is cut short, or is no secret's file");
	if (version != SECRET_FILE_VERSION)
		return fail(err, -EBADMSG, "its format is %u, and this node knows %d", version,
			    SECRET_FILE_VERSION);
	cursor_take(&w.in, w.in.left - CHECKSUM_LEN, &contents);
	cursor_take(&w.in, CHECKSUM_LEN, &claimed);
	checksum(span_of(bytes.data, bytes.len - CHECKSUM_LEN), sum);
	if (!span_equal(claimed, span_text(sum)))
		return fail(err, -EBADMSG, "its checksum is wrong");
	if (wire_decode(contents_fields, &found, contents) < 0 || found.damaged)
		return fail(err, -EBADMSG, "its fields are not a secret's");
	*s = found;
	return 0;
}
