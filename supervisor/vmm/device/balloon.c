#include "supervisor/vmm/device/balloon.h"

#include <linux/virtio_balloon.h>

static int serve(struct virtio *dev)
{
	struct balloon *balloon = container_of(dev, struct balloon, dev);
	struct virtq *q = &dev->queues[BALLOON_REPORTS];
	struct chain chain;
	int r;

	while ((r = virtq_peek(q, &chain)) > 0) {
		for (int i = 0; balloon->heeded && i < chain.writable.count; i++) {
			struct iovec pages = chain.writable.at[i];
			uint64_t gpa = (uint8_t *)pages.iov_base - dev->mem->host;

			if (gpa >= LOW_RAM_MAX)
				gpa += HIGH_RAM_GPA - LOW_RAM_MAX;
			memory_forget(dev->mem, gpa, pages.iov_len);
		}
		virtq_complete(q, &chain, 0);
	}
	return r;
}

static const struct virtio_kind balloon_kind = {
	.name = "balloon",
	.id = VIRTIO_ID_BALLOON,
	.queues = BALLOON_REPORTS + 1,
	.features = 1ULL << VIRTIO_BALLOON_F_REPORTING,
	.serve = serve,
};

void balloon_init(struct balloon *balloon, const struct memory *mem)
{
	balloon->heeded = false;
	virtio_init(&balloon->dev, &balloon_kind, mem);
}
