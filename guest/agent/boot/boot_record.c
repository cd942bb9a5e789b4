#include "guest/agent/boot/boot_record.h"

#include <fcntl.h>

#include "lib/file.h"

#define NAME "boot-record"
#define MAGIC 0x746f6f626e6c696b /* "kilnboot" */
#define VERSION 1

struct envelope {
	struct span body;
	uint64_t checksum;
};

static int file = -1;
static struct buf bytes_found = { .max = BOOT_RECORD_ROOM };
static struct boot_record *found;

/* FNV-1a. */
static uint64_t checksum_of(struct span bytes)
{
	uint64_t hash = 0xcbf29ce484222325;

	for (size_t i = 0; i < bytes.len; i++)
		hash = (hash ^ bytes.data[i]) * 0x100000001b3;
	return hash;
}

static void envelope_fields(struct wire *w, void *message)
{
	struct envelope *e = message;
	uint64_t magic = MAGIC;
	uint32_t version = VERSION;

	wire_u64(w, &magic);
	wire_u32(w, &version);
	wire_check(w, magic == MAGIC && version == VERSION);
	wire_u64(w, &e->checksum);
	wire_span(w, &e->body, BOOT_RECORD_ROOM);
}

static void account_fields(struct wire *w, struct account *a)
{
	uint32_t groups = a->group_count;

	WIRE_TEXT(w, a->name);
	WIRE_TEXT(w, a->home);
	WIRE_TEXT(w, a->shell);
	wire_u32(w, &a->uid);
	wire_u32(w, &a->gid);
	wire_count(w, &groups, ACCOUNT_GROUPS_MAX);
	for (uint32_t i = 0; i < groups; i++)
		wire_u32(w, &a->groups[i]);
	if (!w->out)
		a->group_count = (int)groups;
}

static void record_fields(struct wire *w, void *message)
{
	struct boot_record *r = message;

	WIRE_TEXT(w, r->identity.hostname);
	WIRE_OBJECT(w, r->identity.machine_id);
	wire_bool(w, &r->kept);
	account_fields(w, &r->account);
	WIRE_TEXT(w, r->cwd);
	wire_strings(w, &r->env, CONTEXT_ENV_MAX);
	wire_strings(w, &r->trust_variables, TRUST_VARIABLES_MAX);
	wire_count(w, &r->mounts.count, BAYS);
	for (uint32_t i = 0; i < r->mounts.count; i++) {
		WIRE_TEXT(w, r->mounts.at[i].name);
		WIRE_TEXT(w, r->mounts.at[i].path);
		wire_count(w, &r->mounts.at[i].mode, VOLUME_MODES - 1);
	}
}

int boot_record_encode(const struct boot_record *record, struct buf *out)
{
	cleanup_buf struct buf body = BUF_INIT(BOOT_RECORD_ROOM);
	int r = wire_encode(record_fields, record, &body);
	struct envelope e = { buf_span(&body), checksum_of(buf_span(&body)) };

	return r ?: wire_encode(envelope_fields, &e, out);
}

int boot_record_decode(struct span bytes, struct boot_record *record)
{
	struct wire w = { .in = cursor_of(bytes) };
	struct envelope e = { .checksum = 0 };

	envelope_fields(&w, &e);
	wire_check(&w, w.error || checksum_of(e.body) == e.checksum);
	*record = (struct boot_record){ .kept = false };
	return w.error ?: wire_decode(record_fields, record, e.body);
}

/* A sandbox whose root has spoilt it boots all the same, with the defaults of an empty template. */
int boot_record_open(int dir, struct error *err)
{
	static struct boot_record record;

	file = openat(dir, NAME, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (file < 0)
		return fail(err, -errno, "open the " NAME ": %m");
	bytes_found.len = 0;
	read_all(file, &bytes_found);
	found = bytes_found.len > 0 && boot_record_decode(buf_span(&bytes_found), &record) == 0 ?
			&record :
			NULL;
	return ftruncate(file, 0) < 0 ? fail(err, -errno, "empty the " NAME ": %m") : 0;
}

/* A disk that is full gives what it has. */
void boot_record_reserve(void)
{
	fallocate(file, FALLOC_FL_KEEP_SIZE, 0, BOOT_RECORD_ROOM);
}

const struct boot_record *boot_record_found(void)
{
	return found;
}

int boot_record_write(const struct boot_record *record, struct error *err)
{
	cleanup_buf struct buf bytes = BUF_INIT(BOOT_RECORD_ROOM);
	int r = boot_record_encode(record, &bytes) ?: pwrite_all(file, bytes.data, bytes.len, 0);

	return r < 0 ? fail(err, r, "write the " NAME ": %s", strerror(-r)) : 0;
}
