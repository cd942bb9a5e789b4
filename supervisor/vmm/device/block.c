#include "supervisor/vmm/device/block.h"

#include <fcntl.h>
#include <linux/virtio_blk.h>

#define SECTOR_BYTES 512
/* Leaves room in the queue for a second request, each with its header and status. */
#define SEGMENTS_MAX (VIRTQ_SIZE_MAX / 2 - 2)
#define DISCARD_SECTORS_MAX (256 * MIB / SECTOR_BYTES)
/* The one bit of a volume that the host looks at: whether ext4 has a journal to replay. */
#define RECOVER_OFFSET 1120
#define RECOVER_BIT 4
#define STATUS_LATER (-1)

static bool is_inside(const struct block *block, uint64_t sector, uint64_t bytes)
{
	return sector <= block->bytes / SECTOR_BYTES && bytes % SECTOR_BYTES == 0 &&
	       bytes <= block->bytes - sector * SECTOR_BYTES;
}

static bool needs_replay(int fd)
{
	uint8_t flags;

	return preadv(fd, &(struct iovec){ &flags, 1 }, 1, RECOVER_OFFSET) == 1 &&
	       (flags & RECOVER_BIT);
}

static uint8_t transfer(struct block *block, bool to_disk, uint64_t sector, struct iov *data)
{
	uint64_t offset = sector * SECTOR_BYTES;

	if (!is_inside(block, sector, data->bytes) ||
	    (to_disk && !reserve_allows(&block->reserve, block->fd, data->bytes)))
		return VIRTIO_BLK_S_IOERR;
	while (data->bytes > 0) {
		ssize_t n = to_disk ? pwritev(block->fd, data->at, data->count, (off_t)offset) :
				      preadv(block->fd, data->at, data->count, (off_t)offset);

		block->failed_read |= n <= 0 && !to_disk;
		if (n <= 0)
			return VIRTIO_BLK_S_IOERR;
		iov_skip(data, n);
		offset += n;
	}
	return VIRTIO_BLK_S_OK;
}

static uint8_t store(struct block *block, uint64_t sector, struct iov *data)
{
	if (block->use == BLOCK_READ_ONLY)
		return VIRTIO_BLK_S_IOERR;
	if (block->forgetful)
		return VIRTIO_BLK_S_OK;
	/* Less than a page still takes a whole one on the state disk. */
	if (block->use == BLOCK_REPLAYING &&
	    (block->replayed_bytes += ALIGN_UP(data->bytes, PAGE_BYTES)) > REPLAY_BYTES_MAX)
		return VIRTIO_BLK_S_IOERR;

	uint8_t status = transfer(block, true, sector, data);

	block->lost_write |= status != VIRTIO_BLK_S_OK;
	syncer_note_write(&block->syncer);
	if (block->use == BLOCK_REPLAYING && !needs_replay(block->fd))
		block->use = BLOCK_READ_ONLY;
	return status;
}

static uint8_t discard(struct block *block, struct iov *data)
{
	struct virtio_blk_discard_write_zeroes range;

	if (iov_take(data, &range, sizeof(range)) < 0 || data->bytes > 0 || range.flags)
		return VIRTIO_BLK_S_UNSUPP;

	uint64_t bytes = (uint64_t)range.num_sectors * SECTOR_BYTES;

	if (range.num_sectors > DISCARD_SECTORS_MAX || !is_inside(block, range.sector, bytes) ||
	    fallocate(block->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		      (off_t)(range.sector * SECTOR_BYTES), (off_t)bytes) < 0)
		return VIRTIO_BLK_S_IOERR;
	return VIRTIO_BLK_S_OK;
}

/* ext4 tells nobody of a commit that failed in the background, so the next flush must. */
static int flush(struct block *block)
{
	int r = syncer_sync(&block->syncer);

	if (r == -EAGAIN)
		return STATUS_LATER;
	return r < 0 || block->lost_write ? VIRTIO_BLK_S_IOERR : VIRTIO_BLK_S_OK;
}

static int carry_out(struct block *block, const struct virtio_blk_outhdr *header,
		     struct chain *chain)
{
	if (header->type == VIRTIO_BLK_T_IN)
		return transfer(block, false, header->sector, &chain->writable);
	if (header->type == VIRTIO_BLK_T_OUT)
		return store(block, header->sector, &chain->readable);
	if (header->type == VIRTIO_BLK_T_FLUSH && block->use == BLOCK_LASTING)
		return flush(block);
	if (header->type == VIRTIO_BLK_T_DISCARD && block->use == BLOCK_LASTING)
		return discard(block, &chain->readable);
	return VIRTIO_BLK_S_UNSUPP;
}

/* Returns 1 if it is done. One that must wait stays in the queue, so a snapshot loses nothing. */
static int serve_request(struct block *block, struct chain *chain, uint32_t *written)
{
	struct iov *out = &chain->writable;
	struct virtio_blk_outhdr header;

	if (iov_take(&chain->readable, &header, sizeof(header)) < 0 || out->bytes == 0)
		return -EBADMSG;

	/* The status is the last byte that we may write; data to be read comes before it. */
	struct iovec *last = &out->at[out->count - 1];

	while (last->iov_len == 0)
		last--;

	uint8_t *status = (uint8_t *)last->iov_base + last->iov_len - 1;

	*written = out->bytes;
	iov_limit(out, out->bytes - 1);

	int outcome = carry_out(block, &header, chain);

	if (outcome == STATUS_LATER)
		return 0;
	/* All that is reported must have been written (section 2.7.8.2), and the status comes last. */
	iov_zero(out);
	*status = outcome;
	return 1;
}

static int serve(struct virtio *dev)
{
	struct block *block = container_of(dev, struct block, dev);
	struct chain chain;
	uint32_t written;
	int r;

	while ((r = virtq_peek(&dev->queues[0], &chain)) > 0 &&
	       (r = serve_request(block, &chain, &written)) > 0)
		virtq_complete(&dev->queues[0], &chain, written);
	return r;
}

#define FEATURE(name) (1ULL << VIRTIO_BLK_F_##name)
#define KIND(id, features) { "block", id, 1, FEATURE(SEG_MAX) | (features), serve }

static const struct virtio_kind kinds[BLOCK_USES] = {
	[BLOCK_EMPTY] = KIND(0, 0),
	[BLOCK_SCRATCH] = KIND(VIRTIO_ID_BLOCK, 0),
	[BLOCK_LASTING] = KIND(VIRTIO_ID_BLOCK, FEATURE(FLUSH) | FEATURE(DISCARD)),
	[BLOCK_READ_ONLY] = KIND(VIRTIO_ID_BLOCK, FEATURE(RO)),
	[BLOCK_REPLAYING] = KIND(VIRTIO_ID_BLOCK, 0),
};

static void set_file(struct block *block, enum block_use use, int fd, uint64_t bytes)
{
	struct virtio_blk_config config = {
		.capacity = bytes / SECTOR_BYTES,
		.seg_max = SEGMENTS_MAX,
		.max_discard_sectors = DISCARD_SECTORS_MAX,
		.max_discard_seg = 1,
		.discard_sector_alignment = PAGE_BYTES / SECTOR_BYTES,
	};

	pthread_mutex_lock(&block->dev.lock);
	memcpy(block->dev.config, &config, sizeof(block->dev.config));
	block->dev.kind = &kinds[use];
	block->use = use;
	block->fd = fd;
	block->bytes = bytes;
	pthread_mutex_unlock(&block->dev.lock);
}

void bay_init(struct block *bay, const struct memory *mem)
{
	*bay = (struct block){ .use = BLOCK_EMPTY, .fd = -1 };
	virtio_init(&bay->dev, &kinds[BLOCK_EMPTY], mem);
}

void block_init(struct block *block, const struct memory *mem, int fd, uint64_t bytes)
{
	bay_init(block, mem);
	set_file(block, BLOCK_SCRATCH, fd, bytes);
}

int bay_fill(struct block *bay, int fd, bool writable, int notify_fd, struct error *err)
{
	off_t bytes = lseek(fd, 0, SEEK_END);

	if (bytes < 0)
		return fail(err, -errno, "examine a volume: %m");
	if (!writable) {
		set_file(bay, needs_replay(fd) ? BLOCK_REPLAYING : BLOCK_READ_ONLY, fd, bytes);
		return 0;
	}

	int r = syncer_start(&bay->syncer, fd, notify_fd);

	if (r < 0)
		return fail(err, r, "start a volume's thread: %s", strerror(-r));
	set_file(bay, BLOCK_LASTING, fd, bytes);
	return 0;
}
