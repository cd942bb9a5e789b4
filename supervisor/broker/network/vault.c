#include "supervisor/broker/network/vault.h"

#include <assert.h>
#include <fcntl.h>
#include <strings.h>

#include "lib/file.h"
#include "lib/log.h"
#include "supervisor/broker/doubts.h"
#include "supervisor/broker/network/secret_file.h"

#define DRAFT "secret.new"

/* What its spans hold follows it in the same allocation. */
static size_t size_of(const struct secret *s)
{
	return s ? sizeof(*s) + s->hosts.len + s->metadata.len + s->value.len : 0;
}

static struct secret *copy_of(const struct secret *s)
{
	struct secret *copy = malloc(size_of(s));

	if (!copy)
		return NULL;

	struct span *spans[] = { &copy->hosts, &copy->metadata, &copy->value };
	uint8_t *room = (uint8_t *)(copy + 1);

	*copy = *s;
	for (size_t i = 0; i < ARRAY_LEN(spans); i++) {
		if (spans[i]->len > 0)
			memcpy(room, spans[i]->data, spans[i]->len);
		spans[i]->data = room;
		room += spans[i]->len;
	}
	return copy;
}

static void wipe(struct secret *s)
{
	if (s)
		explicit_bzero(s, size_of(s));
	free(s);
}

/* The index of the first that comes after this name. */
static size_t place_after(const struct vault *v, const char *tenant, const char *name)
{
	size_t low = 0, high = v->count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		const struct secret *s = v->secrets[middle];

		if ((strcmp(s->tenant, tenant) ?: strcasecmp(s->name, name)) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct secret_row vault_row(const struct vault *v, const char *tenant, const char *after)
{
	size_t first = place_after(v, tenant, after), end = first;

	while (end < v->count && strcmp(v->secrets[end]->tenant, tenant) == 0)
		end++;
	return (struct secret_row){ v->secrets + first, end - first };
}

static struct secret *named(const struct vault *v, const char *tenant, const char *name)
{
	size_t place = place_after(v, tenant, name);
	struct secret *s = place > 0 ? v->secrets[place - 1] : NULL;

	return s && strcmp(s->tenant, tenant) == 0 && strcasecmp(s->name, name) == 0 ? s : NULL;
}

const struct secret *vault_find(const struct vault *v, const char *tenant, const char *name)
{
	if (strncmp(name, SECRET_ID_PREFIX, strlen(SECRET_ID_PREFIX)) != 0)
		return named(v, tenant, name);

	struct secret_row row = vault_row(v, tenant, "");

	for (size_t i = 0; i < row.count; i++)
		if (strcmp(row.at[i]->id, name) == 0)
			return row.at[i];
	return NULL;
}

bool vault_has_room(const struct vault *v, const struct secret *s, struct error *why)
{
	const struct secret *old = named(v, s->tenant, s->name);
	struct secret_row row = vault_row(v, s->tenant, "");
	size_t bytes = 0;

	for (size_t i = 0; i < row.count; i++)
		bytes += size_of(row.at[i]);
	if (row.count + !old > TENANT_SECRETS_MAX ||
	    bytes - size_of(old) + size_of(s) > TENANT_SECRET_BYTES_MAX)
		return fail(why, false,
			    "a tenant has at most %d secrets, of %llu MiB in all; delete some",
			    TENANT_SECRETS_MAX, TENANT_SECRET_BYTES_MAX / MIB);
	if (v->count + !old > NODE_SECRETS_MAX ||
	    v->bytes - size_of(old) + size_of(s) > NODE_SECRET_BYTES_MAX)
		return fail(why, false, "a node has at most %d secrets, of %llu MiB in all",
			    NODE_SECRETS_MAX, NODE_SECRET_BYTES_MAX / MIB);
	return true;
}

/* The one of that name, which it must have. */
static void forget(struct vault *v, const struct secret *like)
{
	size_t next = place_after(v, like->tenant, like->name);
	struct secret *s = v->secrets[next - 1];

	memmove(v->secrets + next - 1, v->secrets + next, (v->count - next) * sizeof(void *));
	v->count--;
	v->bytes -= size_of(s);
	wipe(s);
}

static void keep(struct vault *v, struct secret *s)
{
	if (named(v, s->tenant, s->name))
		forget(v, s);
	assert(v->count < NODE_SECRETS_MAX);

	size_t place = place_after(v, s->tenant, s->name);

	memmove(v->secrets + place + 1, v->secrets + place, (v->count - place) * sizeof(void *));
	v->secrets[place] = s;
	v->count++;
	v->bytes += size_of(s);
}

static int write_file(int dir, const struct secret *s)
{
	cleanup_wipe struct buf bytes = BUF_INIT(SECRET_FILE_MAX);
	cleanup_close int fd = openat(dir, DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	int r = fd < 0 ? -errno : buf_reserve(&bytes, bytes.max);

	r = r ?: secret_file_put(&bytes, s) ?: write_all(fd, bytes.data, bytes.len);
	if (r == 0 && (fsync(fd) < 0 || renameat(dir, DRAFT, dir, secret_file_name(s).text) < 0))
		r = -errno;
	if (r < 0)
		unlinkat(dir, DRAFT, 0);
	return r;
}

static int sync_directory(const struct vault *v, struct error *err)
{
	if (fsync(v->dir) < 0)
		return fail(err, -errno,
			    "the change is in force, but a power cut may undo it: sync the state "
			    "disk: %m");
	return 0;
}

int vault_put(struct vault *v, const struct secret *s, struct error *err)
{
	struct secret *copy = copy_of(s);
	int r = copy ? write_file(v->dir, s) : -ENOMEM;

	if (r < 0) {
		wipe(copy);
		return fail(err, r, "write the secret %s to the state disk: %s", s->name,
			    strerror(-r));
	}
	keep(v, copy);
	doubts_forget(secret_file_name(s).text);
	return sync_directory(v, err);
}

int vault_remove(struct vault *v, const struct secret *s, struct error *err)
{
	if (unlinkat(v->dir, secret_file_name(s).text, 0) < 0 && errno != ENOENT)
		return fail(err, -errno, "remove the secret %s from the state disk: %m", s->name);
	doubts_forget(secret_file_name(s).text);
	forget(v, s);
	return sync_directory(v, err);
}

static int read_file(int dir, const char *file, struct buf *bytes, struct secret *s,
		     struct error *err)
{
	int r = buf_reserve(bytes, bytes->max) ?: file_read(dir, file, bytes);

	doubts_note(file, r);
	if (r < 0)
		return fail(err, r, "%s", strerror(-r));
	if ((r = secret_file_parse(buf_span(bytes), s, err)) < 0)
		return r;
	if (strcmp(secret_file_name(s).text, file) != 0)
		return fail(err, -EBADMSG, "it is the file of another secret");
	return 0;
}

static int load(int dir, const char *file, void *vault)
{
	cleanup_wipe struct buf bytes = BUF_INIT(SECRET_FILE_MAX);
	struct vault *v = vault;
	struct secret damaged = { .damaged = true }, whole = { 0 };
	const struct secret *s = &whole;
	struct secret *copy;
	struct error why;

	if (!secret_file_name_parse(file, &damaged))
		return 0;
	if (read_file(dir, file, &bytes, &whole, &why) < 0) {
		log_line("the secret %s of the tenant %s is damaged: secrets/%s: %s", damaged.name,
			 damaged.tenant, file, why.text);
		s = &damaged;
	}
	if (!vault_has_room(v, s, &why)) {
		log_line("secrets/%s is left out: %s", file, why.text);
		return 0;
	}
	if (!(copy = copy_of(s)))
		return -ENOMEM;
	keep(v, copy);
	return 0;
}

int vault_open(struct vault *v, int dir, struct error *err)
{
	v->dir = dir;
	v->count = v->bytes = 0;
	/* What a power cut left holds a value that nobody could delete. */
	unlinkat(dir, DRAFT, 0);

	int r = each_name(dir, load, v);

	doubts_note(NULL, r);
	if (r < 0)
		vault_close(v);
	return r < 0 ? fail(err, r, "read the secrets: %s", strerror(-r)) : 0;
}

void vault_close(struct vault *v)
{
	while (v->count > 0)
		wipe(v->secrets[--v->count]);
	v->bytes = 0;
}
