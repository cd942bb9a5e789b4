#include "supervisor/depot/manifest.h"

#include <zlib.h>

#include "lib/msg/plan.h"

#define MAGIC "kilnitem"
#define NAME_SIZE 16
/* A snapshot's list of pages grows with the memory. */
#define STATE_BYTES_MAX (64 * MIB)

static const char kind_letters[ITEM_KINDS] = {
	[ITEM_PAUSED] = 'p',   [ITEM_CHECKPOINT] = 'c', [ITEM_VOLUME] = 'v',
	[ITEM_TEMPLATE] = 't', [ITEM_LAYER] = 'l',	[ITEM_UPLOAD] = 'u',
};

static uint32_t version_of(enum item_kind kind)
{
	return kind_is_stock(kind) ? 2 : 1;
}

const char *file_name(int file)
{
	return file == VOLUME_IMAGE ? "image" : save_file_names[file];
}

/* Returns ITEM_FILES if no file has that name. */
static int file_by_name(const char *name)
{
	int file = 0;

	while (file < ITEM_FILES && strcmp(name, file_name(file)) != 0)
		file++;
	return file;
}

uint64_t file_bytes_max(int file)
{
	if (file_is_memory(file))
		return file == SAVE_STATE ? STATE_BYTES_MAX : SANDBOX_MEMORY_MAX;
	if (file >= SAVE_BAY)
		return VOLUME_BYTES_MAX;
	return SANDBOX_DISK_MAX;
}

static bool is_needed(const struct manifest *m, int file)
{
	if (m->kind == ITEM_VOLUME)
		return file == VOLUME_IMAGE;
	if (kind_is_stock(m->kind))
		return file == SAVE_ROOT;
	if (file_is_summed(file))
		return m->files[SAVE_STATE].present || m->files[SAVE_MEMORY].present ||
		       m->files[SAVE_BASE].present;
	return file == SAVE_DISK || file == SAVE_ROOT;
}

int manifest_check(const struct manifest *m, struct error *err)
{
	for (int file = 0; file < ITEM_FILES; file++) {
		const struct manifest_file *f = &m->files[file];
		bool is_image = file == VOLUME_IMAGE;

		if (!f->present && is_needed(m, file))
			return fail(err, -EBADMSG, "lacks the file %s", file_name(file));
		if (!f->present)
			continue;
		if (is_image != (m->kind == ITEM_VOLUME) ||
		    (kind_is_stock(m->kind) && file != SAVE_ROOT))
			return fail(err, -EBADMSG, "has a file %s, which is not for its kind",
				    file_name(file));
		if (f->bytes > file_bytes_max(file))
			return fail(err, -EBADMSG, "has a file %s of more than %llu MiB",
				    file_name(file), file_bytes_max(file) / MIB);
		if (is_image && (f->bytes < VOLUME_BYTES_MIN || f->bytes % VOLUME_BYTES_UNIT))
			return fail(err, -EBADMSG,
				    "has an image that is less than %llu MiB, or not whole MiB",
				    VOLUME_BYTES_MIN / MIB);
	}
	return 0;
}

/* Every version starts so, and ends with a checksum: its owner can always see it and remove it. */
static void head_fields(struct wire *w, struct manifest *m, uint32_t *version)
{
	char magic[sizeof(MAGIC) - 1];
	uint8_t letter = w->out ? kind_letters[m->kind] : 0;

	memcpy(magic, MAGIC, sizeof(magic));
	WIRE_OBJECT(w, magic);
	wire_u32(w, version);
	wire_u8(w, &letter);
	WIRE_TEXT(w, m->tenant);

	const char *kind = memchr(kind_letters, letter, ITEM_KINDS);

	m->kind = kind ? kind - kind_letters : ITEM_CHECKPOINT;
	wire_check(w, memcmp(magic, MAGIC, sizeof(magic)) == 0 &&
			      (*version > MANIFEST_VERSION ||
			       (kind && *version == version_of(m->kind))));
}

/* An empty name ends the list. */
static void files_fields(struct wire *w, struct manifest *m)
{
	for (int file = 0; !w->error; file++) {
		char name[NAME_SIZE] = "";

		while (w->out && file < ITEM_FILES && !m->files[file].present)
			file++;
		if (w->out && file < ITEM_FILES)
			memcpy(name, file_name(file), strlen(file_name(file)) + 1);
		WIRE_TEXT(w, name);
		if (!name[0])
			return;
		file = file_by_name(name);
		wire_check(w, file < ITEM_FILES && (w->out || !m->files[file].present));
		if (w->error)
			return;
		m->files[file].present = true;
		wire_u64(w, &m->files[file].bytes);
		wire_u64(w, &m->files[file].modified_s);
		wire_u32(w, &m->files[file].sum);
		wire_bool(w, &m->files[file].written);
	}
}

static void body_fields(struct wire *w, struct manifest *m)
{
	wire_u64(w, &m->created_ms);
	wire_u64(w, &m->stored_bytes);
	wire_u64(w, &m->generation);
	files_fields(w, m);
	wire_span(w, &m->record, ITEM_RECORD_MAX);
}

int manifest_encode(const struct manifest *m, struct buf *out)
{
	struct manifest copy = *m;
	struct wire w = { .out = out };
	size_t start = out->len;

	head_fields(&w, &copy, &(uint32_t){ version_of(m->kind) });
	body_fields(&w, &copy);
	if (!w.error)
		wire_u32(&w, &(uint32_t){ crc32_z(0, out->data + start, out->len - start) });
	return w.error;
}

int manifest_decode(struct manifest *m, struct span bytes, struct error *err)
{
	struct cursor whole = cursor_of(bytes);
	struct manifest read = {};
	struct span summed;
	uint32_t version = 0;
	uint64_t sum;

	*m = read;
	if (cursor_take(&whole, bytes.len - sizeof(uint32_t), &summed) < 0 ||
	    cursor_uint(&whole, sizeof(uint32_t), &sum) < 0 ||
	    sum != crc32_z(0, summed.data, summed.len))
		return fail(err, -EBADMSG, "does not match its checksum");

	struct wire w = { .in = cursor_of(summed) };

	head_fields(&w, &read, &version);
	if (!w.error && version > MANIFEST_VERSION) {
		*m = read;
		return fail(err, -EBADMSG,
			    "has version %u, from a later release; this one reads up to %u",
			    version, MANIFEST_VERSION);
	}
	body_fields(&w, &read);
	if (w.error || w.in.left > 0)
		return fail(err, -EBADMSG, "is malformed");

	int r = manifest_check(&read, err);

	if (r == 0)
		*m = read;
	return r;
}
