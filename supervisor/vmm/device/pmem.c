#include "supervisor/vmm/device/pmem.h"

#include <linux/virtio_pmem.h>

/* The only request is a flush, and read-only memory has nothing to flush. */
static int serve(struct virtio *dev)
{
	const struct virtio_pmem_resp flushed = { .ret = 0 };
	struct chain chain;
	int r;

	while ((r = virtq_peek(&dev->queues[0], &chain)) > 0) {
		if (iov_give(&chain.writable, &flushed, sizeof(flushed)) < 0)
			return -EBADMSG;
		virtq_complete(&dev->queues[0], &chain, sizeof(flushed));
	}
	return r;
}

static const struct virtio_kind pmem_kind = {
	.name = "pmem",
	.id = VIRTIO_ID_PMEM,
	.queues = 1,
	.serve = serve,
};

void pmem_init(struct virtio *dev, const struct memory *mem, uint64_t gpa, uint64_t bytes)
{
	struct virtio_pmem_config config = { .start = gpa, .size = bytes };

	virtio_init(dev, &pmem_kind, mem);
	memcpy(dev->config, &config, sizeof(config));
}
