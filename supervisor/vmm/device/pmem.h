/* A virtio persistent memory device (virtio 1.2, section 5.19) that tells where the root is. */
#pragma once

#include "supervisor/vmm/device/virtio.h"

void pmem_init(struct virtio *dev, const struct memory *mem, uint64_t gpa, uint64_t bytes);
