#include "supervisor/broker/network/secret_file.h"

#include <ctype.h>

#include "supervisor/broker/state_file.h"

static const struct state_format format = { "secret", SECRET_FILE_SUFFIX, "kilnsecr",
					    SECRET_FILE_VERSION, SECRET_FILE_MAX };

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

int secret_file_put(struct buf *out, const struct secret *s)
{
	return state_file_seal(&format, contents_fields, s, out);
}

int secret_file_parse(struct span bytes, struct secret *s, struct error *err)
{
	struct secret found = { 0 };
	struct span contents;
	int r = state_file_unseal(&format, bytes, &contents, err);

	if (r < 0)
		return r;
	if (wire_decode(contents_fields, &found, contents) < 0 || found.damaged)
		return fail(err, -EBADMSG, "its fields are not a secret's");
	*s = found;
	return 0;
}
