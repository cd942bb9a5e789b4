#include "supervisor/vmm/device/virtio.h"

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>

#define MMIO_MAGIC 0x74726976 /* "virt" */
#define MMIO_VERSION 2
#define MMIO_VENDOR 0x6e6c696b /* "kiln" */

#define FEATURE_VERSION_1 (1ULL << VIRTIO_F_VERSION_1)
#define FEATURE_EVENT_IDX (1ULL << VIRTIO_RING_F_EVENT_IDX)

void virtio_init(struct virtio *dev, const struct virtio_kind *kind, const struct memory *mem)
{
	*dev = (struct virtio){ .kind = kind, .mem = mem, .lock = PTHREAD_MUTEX_INITIALIZER };
}

static uint64_t offered_features(const struct virtio *dev)
{
	return dev->kind->features | FEATURE_VERSION_1 | FEATURE_EVENT_IDX;
}

static struct virtq *selected_queue(struct virtio *dev)
{
	return dev->registers.queue < dev->kind->queues ? &dev->queues[dev->registers.queue] : NULL;
}

static int start_queue(struct virtio *dev, struct virtq *q)
{
	return virtq_start(q, dev->mem, dev->registers.driver_features & FEATURE_EVENT_IDX);
}

static uint32_t read_register(struct virtio *dev, uint64_t offset)
{
	uint32_t page = dev->registers.device_features_page;
	struct virtq *q = selected_queue(dev);

	switch (offset) {
	case VIRTIO_MMIO_MAGIC_VALUE:
		return MMIO_MAGIC;
	case VIRTIO_MMIO_VERSION:
		return MMIO_VERSION;
	case VIRTIO_MMIO_DEVICE_ID:
		return dev->kind->id;
	case VIRTIO_MMIO_VENDOR_ID:
		return MMIO_VENDOR;
	case VIRTIO_MMIO_DEVICE_FEATURES:
		return page < 2 ? offered_features(dev) >> (32 * page) : 0;
	case VIRTIO_MMIO_QUEUE_NUM_MAX:
		return q ? VIRTQ_SIZE_MAX : 0;
	case VIRTIO_MMIO_QUEUE_READY:
		return q && q->state.ready;
	case VIRTIO_MMIO_STATUS:
		return dev->registers.status;
	case VIRTIO_MMIO_SHM_LEN_LOW:
	case VIRTIO_MMIO_SHM_LEN_HIGH:
	case VIRTIO_MMIO_SHM_BASE_LOW:
	case VIRTIO_MMIO_SHM_BASE_HIGH:
		return UINT32_MAX; /* no such region */
	default:
		return 0;
	}
}

void virtio_read(struct virtio *dev, uint64_t offset, void *data, uint32_t len)
{
	uint32_t value;

	memset(data, 0, len);
	if (offset >= VIRTIO_MMIO_CONFIG) {
		offset -= VIRTIO_MMIO_CONFIG;
		if (offset < sizeof(dev->config))
			memcpy(data, dev->config + offset, MIN(len, sizeof(dev->config) - offset));
		return;
	}
	if (len != sizeof(value))
		return;
	if (offset == VIRTIO_MMIO_INTERRUPT_STATUS) {
		value = __atomic_load_n(&dev->registers.interrupts, __ATOMIC_SEQ_CST);
	} else {
		pthread_mutex_lock(&dev->lock);
		value = read_register(dev, offset);
		pthread_mutex_unlock(&dev->lock);
	}
	memcpy(data, &value, len);
}

static void set_half(uint64_t *whole, bool high, uint32_t value)
{
	int shift = high ? 32 : 0;

	*whole = (*whole & ~((uint64_t)UINT32_MAX << shift)) | (uint64_t)value << shift;
}

static void set_status(struct virtio *dev, uint32_t status)
{
	struct virtio_registers *regs = &dev->registers;
	uint32_t needs_reset = status ? regs->status & VIRTIO_CONFIG_S_NEEDS_RESET : 0;

	if (status == 0) {
		if (regs->status & VIRTIO_CONFIG_S_DRIVER_OK)
			__atomic_store_n(&dev->abandoned, true, __ATOMIC_SEQ_CST);
		regs->device_features_page = regs->driver_features_page = regs->queue = 0;
		regs->driver_features = 0;
		__atomic_store_n(&regs->interrupts, 0, __ATOMIC_SEQ_CST);
		memset(dev->queues, 0, sizeof(dev->queues));
	}
	if ((regs->driver_features & ~offered_features(dev)) ||
	    !(regs->driver_features & FEATURE_VERSION_1))
		status &= ~(VIRTIO_CONFIG_S_FEATURES_OK | VIRTIO_CONFIG_S_DRIVER_OK);
	regs->status = status | needs_reset;
}

static void write_queue_register(struct virtio *dev, uint64_t offset, uint32_t value)
{
	struct virtq *q = selected_queue(dev);

	if (q && offset == VIRTIO_MMIO_QUEUE_READY && value == 0)
		q->state.ready = false;
	/* What virtq_start() checked must not change under it. */
	if (!q || q->state.ready)
		return;
	switch (offset) {
	case VIRTIO_MMIO_QUEUE_NUM:
		q->state.size = value;
		break;
	case VIRTIO_MMIO_QUEUE_DESC_LOW:
	case VIRTIO_MMIO_QUEUE_DESC_HIGH:
		set_half(&q->state.desc_gpa, offset == VIRTIO_MMIO_QUEUE_DESC_HIGH, value);
		break;
	case VIRTIO_MMIO_QUEUE_AVAIL_LOW:
	case VIRTIO_MMIO_QUEUE_AVAIL_HIGH:
		set_half(&q->state.avail_gpa, offset == VIRTIO_MMIO_QUEUE_AVAIL_HIGH, value);
		break;
	case VIRTIO_MMIO_QUEUE_USED_LOW:
	case VIRTIO_MMIO_QUEUE_USED_HIGH:
		set_half(&q->state.used_gpa, offset == VIRTIO_MMIO_QUEUE_USED_HIGH, value);
		break;
	case VIRTIO_MMIO_QUEUE_READY:
		if (value == 1 && start_queue(dev, q) < 0)
			dev->registers.status |= VIRTIO_CONFIG_S_NEEDS_RESET;
		break;
	default:
		break;
	}
}

static void write_register(struct virtio *dev, uint64_t offset, uint32_t value)
{
	struct virtio_registers *regs = &dev->registers;

	switch (offset) {
	case VIRTIO_MMIO_DEVICE_FEATURES_SEL:
		regs->device_features_page = value;
		break;
	case VIRTIO_MMIO_DRIVER_FEATURES_SEL:
		regs->driver_features_page = value;
		break;
	case VIRTIO_MMIO_DRIVER_FEATURES:
		if (regs->driver_features_page < 2 && !(regs->status & VIRTIO_CONFIG_S_FEATURES_OK))
			set_half(&regs->driver_features, regs->driver_features_page, value);
		break;
	case VIRTIO_MMIO_QUEUE_SEL:
		regs->queue = value;
		break;
	case VIRTIO_MMIO_STATUS:
		set_status(dev, value);
		break;
	default:
		/* QueueNotify is an event for the main thread. Only an empty bay's comes here. */
		write_queue_register(dev, offset, value);
		break;
	}
}

static bool broke_in_use(const struct virtio *dev)
{
	return (dev->registers.status & VIRTIO_CONFIG_S_DRIVER_OK) &&
	       (dev->registers.status & VIRTIO_CONFIG_S_NEEDS_RESET);
}

bool virtio_write(struct virtio *dev, uint64_t offset, const void *data, uint32_t len)
{
	uint32_t value;

	if (len != sizeof(value))
		return false;
	memcpy(&value, data, len);
	if (offset == VIRTIO_MMIO_INTERRUPT_ACK) {
		__atomic_fetch_and(&dev->registers.interrupts, ~value, __ATOMIC_SEQ_CST);
		return false;
	}
	pthread_mutex_lock(&dev->lock);
	bool was_broken = broke_in_use(dev);

	write_register(dev, offset, value);

	/* Section 2.1.2: the driver learns of it as of a change in the configuration. */
	bool interrupt = !was_broken && broke_in_use(dev);

	if (interrupt)
		__atomic_fetch_or(&dev->registers.interrupts, VIRTIO_MMIO_INT_CONFIG,
				  __ATOMIC_SEQ_CST);
	pthread_mutex_unlock(&dev->lock);
	return interrupt;
}

int virtio_serve(struct virtio *dev)
{
	bool interrupt = false;
	int r = 0;

	pthread_mutex_lock(&dev->lock);
	if (dev->registers.status & VIRTIO_CONFIG_S_DRIVER_OK)
		r = dev->kind->serve(dev);
	dev->behind = false;
	for (uint32_t i = 0; i < dev->kind->queues; i++) {
		dev->behind |= virtq_turn_is_over(&dev->queues[i]);
		interrupt |= virtq_wants_interrupt(&dev->queues[i]);
	}
	if (interrupt)
		__atomic_fetch_or(&dev->registers.interrupts, VIRTIO_MMIO_INT_VRING,
				  __ATOMIC_SEQ_CST);
	pthread_mutex_unlock(&dev->lock);
	return r < 0 ? r : interrupt;
}

void virtio_save(const struct virtio *dev, struct virtio_state *state)
{
	state->registers = dev->registers;
	for (int i = 0; i < VIRTIO_QUEUES_MAX; i++)
		state->queues[i] = dev->queues[i].state;
}

int virtio_restore(struct virtio *dev, const struct virtio_state *state)
{
	dev->registers = state->registers;
	for (uint32_t i = 0; i < dev->kind->queues; i++) {
		dev->queues[i].state = state->queues[i];
		if (state->queues[i].ready && start_queue(dev, &dev->queues[i]) < 0)
			return -EBADMSG;
	}
	return 0;
}

void virtio_registers_fields(struct wire *w, struct virtio_registers *regs)
{
	wire_u32(w, &regs->status);
	wire_u32(w, &regs->device_features_page);
	wire_u32(w, &regs->driver_features_page);
	wire_u64(w, &regs->driver_features);
	wire_u32(w, &regs->queue);
	wire_u32(w, &regs->interrupts);
}

void virtio_state_fields(struct wire *w, struct virtio_state *state)
{
	virtio_registers_fields(w, &state->registers);
	for (int i = 0; i < VIRTIO_QUEUES_MAX; i++)
		virtq_state_fields(w, &state->queues[i]);
}
