#include "supervisor/broker/template/stock.h"

#include "lib/sha256.h"
#include "supervisor/broker/sandbox/sandboxes.h"
#include "supervisor/broker/storage/catalog.h"
#include "supervisor/broker/template/tags.h"

/* These are stored as numbers. */
_Static_assert(ITEM_TEMPLATE == 3 && ITEM_LAYER == 4 && ITEM_UPLOAD == 5, "kinds");

struct layout {
	uint32_t version;
	struct stock stock;
};

static void version_layout(struct wire *w, struct stock *s)
{
	WIRE_TEXT(w, s->version);
	wire_strings(w, &s->aliases, (size_t)TAGS_MAX * BUILD_ID_SIZE);
	wire_strings(w, &s->tags, (size_t)TAGS_MAX * TAG_SIZE);
	wire_bounded(w, &s->serial, INT64_MAX);
	wire_count(w, &s->warm, SLOTS_MAX);
	wire_u32(w, &s->spec.cpus);
	wire_u64(w, &s->spec.memory_bytes);
	wire_u64(w, &s->spec.disk_bytes);
	wire_span(w, &s->spec.setup, SCRIPT_MAX);
	wire_span(w, &s->spec.prepare, SCRIPT_MAX);
	wire_span(w, &s->spec.rehearse, SCRIPT_MAX);
}

static void layout_fields(struct wire *w, void *message)
{
	struct layout *l = message;
	struct stock *s = &l->stock;

	wire_u32(w, &l->version);
	wire_check(w, l->version == STOCK_VERSION);
	wire_count(w, &s->kind, ITEM_UPLOAD);
	wire_check(w, kind_is_stock(s->kind));
	WIRE_TEXT(w, s->name);
	WIRE_TEXT(w, s->root_id);
	wire_span(w, &s->pieces, (size_t)PIECES_MAX * PIECE_SIZE);
	wire_check(w, s->pieces.len % PIECE_SIZE == 0);
	wire_count(w, &s->borrowed, s->pieces.len / PIECE_SIZE);
	if (s->kind == ITEM_TEMPLATE)
		version_layout(w, s);
	else if (s->kind == ITEM_LAYER)
		wire_span(w, &s->note, LAYER_NOTE_MAX);
	else
		wire_bool(w, &s->by_operator);
}

bool stock_encode(const struct stock *s, struct span *bytes, struct refusal *obstacle)
{
	static uint8_t room[ITEM_RECORD_MAX];
	struct buf out = { room, 0, sizeof(room), room, sizeof(room) };
	int r = wire_encode(layout_fields, &(struct layout){ STOCK_VERSION, *s }, &out);

	*bytes = buf_span(&out);
	return r == 0 || refuse(obstacle, REFUSED_INVALID,
				"the template's settings are over %llu KiB", ITEM_RECORD_MAX / KIB);
}

static bool version_is_sound(const struct stock *s)
{
	struct tags aliases = { .count = 0 };
	struct refusal unused;

	return strlen(s->name) < TEMPLATE_NAME_SIZE && item_name_is_sound(s->name, &unused) &&
	       tags_are_sound(s->tags, &unused) && tags_add_all(&aliases, s->aliases) &&
	       sandbox_size_is_sound(s->spec.cpus, s->spec.memory_bytes, s->spec.disk_bytes);
}

int stock_parse(struct span bytes, struct stock *s, struct error *err)
{
	struct layout l = { .version = STOCK_VERSION };
	int r = wire_decode(layout_fields, &l, bytes);

	if (l.version != STOCK_VERSION)
		return fail(err, -EBADMSG, "its record's format is %u, and this node knows %d",
			    l.version, STOCK_VERSION);
	if (r < 0 || (l.stock.kind == ITEM_TEMPLATE && !version_is_sound(&l.stock)))
		return fail(err, -EBADMSG, "its record is malformed");
	*s = l.stock;
	return 0;
}

static void piece_layout(struct wire *w, void *message)
{
	struct piece *piece = message;

	wire_u64(w, &piece->id);
	wire_u64(w, &piece->bytes);
}

uint32_t stock_piece_count(const struct stock *s, const struct item *item)
{
	return s->pieces.len / PIECE_SIZE + (item->stored_bytes > 0);
}

struct piece stock_piece(const struct stock *s, const struct item *item, uint32_t index)
{
	size_t at = (size_t)index * PIECE_SIZE;
	struct piece piece = { .bytes = item->stored_bytes };

	if (at == s->pieces.len)
		piece.id = text_hash(item->id);
	else
		wire_decode(piece_layout, &piece, span_of(s->pieces.data + at, PIECE_SIZE));
	piece.bytes = MIN(piece.bytes, ROOT_BYTES_MAX);
	return piece;
}

bool stock_inherit(struct stock *s, const char *owner, const struct stock *source,
		   const struct item *item, struct refusal *obstacle)
{
	static uint8_t room[PIECES_MAX * PIECE_SIZE];
	struct buf out = { room, 0, sizeof(room), room, sizeof(room) };
	uint32_t count = stock_piece_count(source, item);
	bool is_lent = item->kind == ITEM_TEMPLATE && strcmp(item->tenant, owner) != 0;

	if (count > PIECES_MAX)
		return refuse(obstacle, REFUSED_INVALID, "a root has at most %d layers",
			      PIECES_MAX);
	for (uint32_t i = 0; i < count; i++) {
		struct piece piece = stock_piece(source, item, i);

		wire_encode(piece_layout, &piece, &out);
	}
	s->pieces = buf_span(&out);
	s->borrowed = is_lent ? count : source->borrowed;
	memcpy(s->root_id, source->root_id, sizeof(s->root_id));
	return true;
}

void stock_name_root(struct stock *s, const struct item *item)
{
	sha256_of(span_text(item->id), s->root_id);
}
