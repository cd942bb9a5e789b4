/* A file is named by its tenant. Each output in it is a head, and then the bytes of a state file. */
#include "supervisor/broker/audit/output_store.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "supervisor/broker/state_file.h"

#define SEALED_MAX (LOG_KEPT_BYTES + 4 * KIB)
#define HEAD_BYTES (2 * sizeof(uint32_t))
/* What the smallest file counts for, so that the total also bounds the tenants. */
#define FILE_MIN_BYTES (128 * KIB)

enum age {
	NEWER,
	OLDER,
	AGES
};

struct head {
	uint32_t sandbox; /* a hash of its id */
	uint32_t len;
};

struct row {
	struct head head;
	uint32_t offset; /* of what follows the head */
};

struct output_file {
	uint64_t bytes;
	bool is_listed; /* in the rows, which are read when they are first needed */
	struct buf rows;
};

struct tenant_outputs {
	struct list node;
	char tenant[TENANT_NAME_MAX + 1];
	struct output_file files[AGES];
};

struct file_name {
	char text[TENANT_NAME_MAX + sizeof(".new")];
};

static const char *const suffixes[AGES] = { [NEWER] = ".new", [OLDER] = ".old" };
static const struct state_format format = { "output", "", "kilnoutp", 1, SEALED_MAX };
static const struct output_file no_file = { .rows.max = OUTPUT_FILE_SANDBOXES *
							sizeof(struct row) };

static void head_fields(struct wire *w, void *message)
{
	struct head *head = message;

	wire_u32(w, &head->sandbox);
	wire_count(w, &head->len, SEALED_MAX);
	wire_check(w, head->len > 0);
}

static void output_fields(struct wire *w, void *message)
{
	struct kept_output *o = message;

	WIRE_TEXT(w, o->sandbox);
	wire_count(w, &o->key_count, KEY_DEPTH_MAX);
	for (uint32_t i = 0; i < o->key_count; i++)
		WIRE_TEXT(w, o->keys[i]);
	wire_count(w, &o->parent_count, CHILD_DEPTH_MAX);
	for (uint32_t i = 0; i < o->parent_count; i++)
		WIRE_TEXT(w, o->parents[i]);
	wire_span(w, &o->frames, LOG_KEPT_BYTES);
}

/* FNV-1a, whatever the letters' case. Files have it, so it never changes. */
static uint32_t hash_of(const char *id)
{
	uint32_t hash = 2166136261U;

	for (; *id; id++)
		hash = (hash ^ ((uint8_t)*id | 0x20)) * 16777619U;
	return hash;
}

static struct file_name name_of(const struct tenant_outputs *t, enum age age)
{
	struct file_name name;

	snprintf(name.text, sizeof(name.text), "%s%s", t->tenant, suffixes[age]);
	return name;
}

static struct tenant_outputs *find(const struct output_store *s, const char *tenant)
{
	list_for_each(struct tenant_outputs, t, &s->tenants)
		if (strcmp(t->tenant, tenant) == 0)
			return t;
	return NULL;
}

static struct tenant_outputs *find_or_add(struct output_store *s, const char *tenant)
{
	struct tenant_outputs *t = find(s, tenant);

	if (t || !(t = malloc(sizeof(*t))))
		return t;
	*t = (struct tenant_outputs){ .files = { no_file, no_file } };
	snprintf(t->tenant, sizeof(t->tenant), "%s", tenant);
	list_append(&s->tenants, &t->node);
	return t;
}

static void forget(struct tenant_outputs *t)
{
	for (int age = 0; age < AGES; age++)
		buf_done(&t->files[age].rows);
	list_remove(&t->node);
	free(t);
}

static int note_file(struct output_store *s, const char *name)
{
	const char *suffix = strrchr(name, '.') ?: "";
	enum age age = strcmp(suffix, suffixes[NEWER]) == 0 ? NEWER : OLDER;
	char tenant[NAME_MAX + 1];
	struct stat st;

	snprintf(tenant, sizeof(tenant), "%.*s", (int)(strlen(name) - strlen(suffix)), name);
	if (strcmp(suffix, suffixes[age]) != 0 || !tenant_name_is_sound(tenant))
		return 0;

	cleanup_close int fd = openat(s->dir, name, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || fstat(fd, &st) < 0)
		return -errno;

	struct tenant_outputs *t = find_or_add(s, tenant);

	if (!t)
		return -ENOMEM;
	t->files[age].bytes = st.st_size;
	return 0;
}

struct listing {
	struct output_store *store;
	int trouble;
};

/* One file that cannot be read hides no other. */
static int list_file(int dir, const char *name, void *context)
{
	struct listing *listing = context;

	(void)dir;
	listing->trouble = note_file(listing->store, name) ?: listing->trouble;
	return 0;
}

int output_store_open(struct output_store *s, int dir)
{
	*s = (struct output_store){ .dir = dir,
				    .file_bytes_max = OUTPUT_FILE_BYTES,
				    .node_bytes_max = OUTPUT_NODE_BYTES };
	list_init(&s->tenants);

	struct listing listing = { s, 0 };

	return dir < 0 ? 0 : each_name(dir, list_file, &listing) ?: listing.trouble;
}

void output_store_close(struct output_store *s)
{
	list_for_each(struct tenant_outputs, t, &s->tenants)
		forget(t);
}

/* What follows the last whole output, as after a power cut, is written over by the next. */
static int list_rows(struct output_file *f, int fd)
{
	uint8_t bytes[HEAD_BYTES];
	struct row row;
	uint64_t at = 0;

	if (f->is_listed)
		return 0;
	f->rows.len = 0;
	while (at < MIN(f->bytes, OUTPUT_FILE_BYTES) && f->rows.len < f->rows.max &&
	       pread_all(fd, bytes, sizeof(bytes), (off_t)at) == 0 &&
	       wire_decode(head_fields, &row.head, span_of(bytes, sizeof(bytes))) == 0 &&
	       at + HEAD_BYTES + row.head.len <= f->bytes) {
		row.offset = at + HEAD_BYTES;
		if (buf_put(&f->rows, &row, sizeof(row)) < 0)
			return -ENOMEM;
		at = (uint64_t)row.offset + row.head.len;
	}
	f->bytes = at;
	f->is_listed = true;
	return 0;
}

/* Returns a descriptor that the caller owns, or a negative errno. */
static int open_newer(const struct output_store *s, struct tenant_outputs *t)
{
	cleanup_close int fd = openat(s->dir, name_of(t, NEWER).text, O_RDWR | O_CREAT | O_CLOEXEC,
				      0600);

	return fd < 0 ? -errno : list_rows(&t->files[NEWER], fd) ?: take_fd(&fd);
}

static int rotate(const struct output_store *s, struct tenant_outputs *t)
{
	if (renameat(s->dir, name_of(t, NEWER).text, s->dir, name_of(t, OLDER).text) < 0)
		return -errno;
	buf_done(&t->files[OLDER].rows);
	t->files[OLDER] = t->files[NEWER];
	t->files[NEWER] = no_file;
	return 0;
}

static int remove_file(struct output_store *s, struct tenant_outputs *t, enum age age)
{
	if (unlinkat(s->dir, name_of(t, age).text, 0) < 0 && errno != ENOENT)
		return -errno;
	buf_done(&t->files[age].rows);
	t->files[age] = no_file;
	return 0;
}

static int remove_tenant(struct output_store *s, struct tenant_outputs *t)
{
	int r = remove_file(s, t, OLDER) ?: remove_file(s, t, NEWER);

	if (r == 0)
		forget(t);
	return r;
}

static uint64_t weight_of(const struct tenant_outputs *t)
{
	return MAX(t->files[NEWER].bytes + t->files[OLDER].bytes, FILE_MIN_BYTES);
}

static int keep_to_total(struct output_store *s)
{
	for (int r = 0;;) {
		struct tenant_outputs *largest = NULL;
		uint64_t total = 0;

		list_for_each(struct tenant_outputs, t, &s->tenants) {
			total += weight_of(t);
			largest = largest && weight_of(largest) >= weight_of(t) ? largest : t;
		}
		if (r < 0 || !largest || total <= s->node_bytes_max)
			return r;
		r = largest->files[OLDER].bytes > 0 ? remove_file(s, largest, OLDER) :
						      remove_tenant(s, largest);
	}
}

static int append(struct output_store *s, struct tenant_outputs *t, struct head head,
		  struct span bytes)
{
	struct output_file *f = &t->files[NEWER];
	cleanup_close int fd = open_newer(s, t);

	if (fd >= 0 && (f->bytes + bytes.len > s->file_bytes_max || f->rows.len == f->rows.max)) {
		close_fd(&fd);
		fd = rotate(s, t) ?: open_newer(s, t);
	}

	const struct row row = { head, f->bytes + HEAD_BYTES };
	int r = fd < 0 ? fd : pwrite_all(fd, bytes.data, bytes.len, (off_t)f->bytes);

	r = r ?: buf_put(&f->rows, &row, sizeof(row));
	if (r == 0)
		f->bytes += bytes.len;
	return r;
}

int output_store_put(struct output_store *s, const char *tenant, const struct kept_output *output)
{
	cleanup_buf struct buf sealed = BUF_INIT(SEALED_MAX);
	cleanup_buf struct buf bytes = BUF_INIT(HEAD_BYTES + SEALED_MAX);

	if (s->dir < 0)
		return 0;
	if (!tenant_name_is_sound(tenant))
		return -EINVAL;

	int r = state_file_seal(&format, output_fields, output, &sealed);
	const struct head head = { hash_of(output->sandbox), sealed.len };
	struct tenant_outputs *t = find_or_add(s, tenant);

	r = r ?: wire_encode(head_fields, &head, &bytes);
	r = r ?: buf_put(&bytes, sealed.data, sealed.len);
	r = r ?: t ? append(s, t, head, buf_span(&bytes)) : -ENOMEM;
	return r ?: keep_to_total(s);
}

static int read_row(int fd, const struct row *row, struct buf *bytes, struct kept_output *out)
{
	struct span record;
	struct error err;

	*bytes = (struct buf){ .max = SEALED_MAX };

	int r = buf_reserve(bytes, row->head.len) ?:
			pread_all(fd, bytes->data, row->head.len, row->offset);

	bytes->len = r == 0 ? row->head.len : 0;
	r = r ?: state_file_unseal(&format, buf_span(bytes), &record, &err);
	return r ?: wire_decode(output_fields, out, record);
}

static int get_from(const struct output_store *s, struct tenant_outputs *t, enum age age,
		    const char *sandbox, struct buf *bytes, struct kept_output *out)
{
	cleanup_close int fd = openat(s->dir, name_of(t, age).text, O_RDONLY | O_CLOEXEC);
	struct output_file *f = &t->files[age];
	uint32_t hash = hash_of(sandbox);
	int r = fd < 0 ? -errno : list_rows(f, fd);
	struct row row;

	for (size_t end = f->rows.len; r == 0 && end > 0; end -= sizeof(row)) {
		memcpy(&row, f->rows.data + end - sizeof(row), sizeof(row));
		if (row.head.sandbox != hash)
			continue;
		buf_done(bytes);
		r = read_row(fd, &row, bytes, out);
		if (r == 0 && strcasecmp(out->sandbox, sandbox) == 0)
			return 0;
	}
	return r ?: -ENOENT;
}

int output_store_get(struct output_store *s, const char *tenant, const char *sandbox,
		     struct buf *bytes, struct kept_output *out)
{
	struct tenant_outputs *t = find(s, tenant);
	int r = -ENOENT;

	for (int age = 0; t && r == -ENOENT && age < AGES; age++)
		r = get_from(s, t, age, sandbox, bytes, out);
	return r;
}

int output_store_erase(struct output_store *s, const char *tenant)
{
	struct tenant_outputs *t = find(s, tenant);

	return t ? remove_tenant(s, t) ?: fsync(s->dir) < 0 ? -errno : 0 : 0;
}
