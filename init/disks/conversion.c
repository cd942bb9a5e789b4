#include "init/disks/conversion.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "init/disks/container.h"
#include "lib/log.h"
#include "lib/msg/wire.h"

#define NOTE_MAGIC "KILNCONV"
#define NOTE_VERSION 1
#define NOTE_BYTES 28
#define PIECE_BYTES LUKS_PAYLOAD_OFFSET

/* It lies within one sector, which a disk writes whole or not at all. */
static void note_fields(struct wire *w, void *message)
{
	uint64_t *left_bytes = message, sum;
	char magic[] = NOTE_MAGIC;
	uint32_t version = NOTE_VERSION;

	wire_bytes(w, magic, strlen(NOTE_MAGIC));
	wire_u32(w, &version);
	wire_u64(w, left_bytes);
	sum = XXH64(left_bytes, sizeof(*left_bytes), 0);
	wire_u64(w, &sum);
	wire_check(w, strcmp(magic, NOTE_MAGIC) == 0 && version == NOTE_VERSION &&
			      *left_bytes % LUKS_SECTOR_BYTES == 0 &&
			      sum == XXH64(left_bytes, sizeof(*left_bytes), 0));
}

static int note(const struct disk *disk, uint64_t left_bytes, struct error *err)
{
	cleanup_buf struct buf bytes = BUF_INIT(NOTE_BYTES);
	int r = wire_encode(note_fields, &left_bytes, &bytes);

	if (r < 0)
		return disk_cannot_write(disk, r, err);
	return container_write(disk, CONVERSION_NOTE_OFFSET, bytes.data, bytes.len, err);
}

static int cannot_read(const struct disk *disk, int code, struct error *err)
{
	return fail(err, code, "read %s: %s. Check the disk.", disk_title(disk).text,
		    strerror(-code));
}

int conversion_left(const struct disk *disk, uint64_t *left_bytes, struct error *err)
{
	uint8_t bytes[NOTE_BYTES];
	int r = container_read(disk, CONVERSION_NOTE_OFFSET, bytes, sizeof(bytes));

	*left_bytes = 0;
	if (r < 0)
		return cannot_read(disk, r, err);
	if (wire_decode(note_fields, left_bytes, span_of(bytes, sizeof(bytes))) < 0)
		*left_bytes = 0;
	return 0;
}

int conversion_check(const struct disk *disk, struct error *err)
{
	uint64_t bytes = disk->super.device_bytes;

	if (bytes <= disk->state.bytes && disk->state.bytes - bytes >= PIECE_BYTES)
		return 0;
	return fail(
		err, -ENOSPC,
		"state.encrypted: %s has no room for the header. Enlarge it by %llu MiB or more.",
		disk_title(disk).text, PIECE_BYTES / MIB + 1);
}

int conversion_begin(const struct disk *disk, const struct luks_lock *lock, struct error *err)
{
	return note(disk, disk->super.device_bytes, err) ?: container_store(disk, lock, err);
}

static int move_piece(const struct disk *disk, const struct volume_key *key, uint64_t offset,
		      uint8_t *piece, size_t len, struct error *err)
{
	const size_t past_superblock = SUPERBLOCK_OFFSET + SUPERBLOCK_BYTES;
	int r = container_read(disk, offset, piece, len);

	if (r < 0)
		return cannot_read(disk, r, err);
	/* A copy of the lock in there would outlast a change of the key. */
	if (offset == 0 && len >= MIB) {
		memset(piece, 0, SUPERBLOCK_OFFSET);
		memset(piece + past_superblock, 0, MIB - past_superblock);
	}
	luks_encrypt(key, offset, piece, len);
	return container_write(disk, LUKS_PAYLOAD_OFFSET + offset, piece, len, err);
}

/* Or a tool that looks at the partition would find a btrfs too. */
static int drop_plain_superblock(const struct disk *disk, struct error *err)
{
	static const uint8_t zeros[SUPERBLOCK_BYTES];
	uint8_t found[SUPERBLOCK_BYTES];

	if (container_read(disk, SUPERBLOCK_OFFSET, found, sizeof(found)) < 0 ||
	    memcmp(found, zeros, sizeof(zeros)) == 0)
		return 0;
	return container_write(disk, SUPERBLOCK_OFFSET, zeros, sizeof(zeros), err);
}

int conversion_finish(const struct disk *disk, const struct volume_key *key, struct error *err)
{
	cleanup_free uint8_t *piece = malloc(PIECE_BYTES);
	uint64_t left_bytes;
	int r = conversion_left(disk, &left_bytes, err);

	if (!piece)
		return disk_cannot_write(disk, -ENOMEM, err);
	if (left_bytes > 0)
		log_line("encrypting the image's templates on %s: %llu MiB to go",
			 disk_title(disk).text, ALIGN_UP(left_bytes, MIB) / MIB);
	while (r == 0 && left_bytes > 0) {
		uint64_t offset = (left_bytes - 1) / PIECE_BYTES * PIECE_BYTES;

		r = move_piece(disk, key, offset, piece, left_bytes - offset, err);
		r = r ?: note(disk, offset, err);
		left_bytes = offset;
	}
	return r ?: drop_plain_superblock(disk, err);
}
