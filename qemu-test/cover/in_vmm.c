/*
 * The vmm copies the agent's counters out of its guest before it serves a device, so all that the agent
 * did before its last message is counted. A clone has its pages where the bake's guest had them, so
 * the numbers that any guest has named are kept in the file, for all vmms to try.
 */
#include <stdlib.h>
#include <unistd.h>

#include "qemu-test/cover/counters.h"
#include "supervisor/vmm/device/serial.h"
#include "supervisor/vmm/device/virtio.h"

#define NO_PLACE UINT32_MAX
#define DIGITS 8

static uint8_t *agent;
static size_t agent_bytes;
static uint32_t *places; /* numbers of guest pages */
static size_t places_bytes;

static struct page {
	const uint8_t *in_guest;
	uint64_t sum; /* when it was last copied */
} pages[AGENT_PAGES_MAX];

void counters_start(void)
{
	counters_share(COUNTERS_FD);
	agent = counters_map(COUNTERS_FD, "bin/kiln-agent", NULL, &agent_bytes);
	places = counters_map(COUNTERS_FD, "places", NULL, &places_bytes);
	close(COUNTERS_FD);
}

static void note_place(uint32_t number)
{
	for (size_t i = 0; i < places_bytes / sizeof(*places); i++) {
		uint32_t was = __sync_val_compare_and_swap(&places[i], NO_PLACE, number);

		if (was == NO_PLACE || was == number)
			return;
	}
}

bool __real_serial_write(struct serial *serial, unsigned int offset, uint8_t value);

bool __wrap_serial_write(struct serial *serial, unsigned int offset, uint8_t value)
{
	static _Thread_local char digits[DIGITS + 1];
	static _Thread_local int wanted;

	if (offset == 0 && value == AGENT_NAMES_PAGE) {
		wanted = DIGITS;
	} else if (offset == 0 && wanted > 0) {
		digits[DIGITS - wanted] = (char)value;
		if (--wanted == 0)
			note_place(strtoul(digits, NULL, 16));
	}
	return __real_serial_write(serial, offset, value);
}

/* Which of the agent's pages it is, or -1. The guest's kernel may have moved one. */
static int index_of(const uint8_t *page)
{
	int mark = 0;

	for (size_t i = 0; i < COUNTERS_PAGE; i++) {
		if (page[i] && mark && page[i] != mark)
			return -1;
		mark = mark ?: page[i];
	}
	mark -= AGENT_MARK;
	return mark >= 0 && (size_t)mark < agent_bytes / COUNTERS_PAGE ? mark : -1;
}

static void find_pages(const struct memory *mem)
{
	static size_t tried;

	for (; tried < places_bytes / sizeof(*places) && places[tried] != NO_PLACE; tried++) {
		const uint8_t *page = memory_at(mem, (uint64_t)places[tried] * COUNTERS_PAGE,
						COUNTERS_PAGE);
		int index = page ? index_of(page) : -1;

		if (index >= 0)
			pages[index].in_guest = page;
	}
}

static void copy_page(int index)
{
	struct page *page = &pages[index];
	uint64_t sum = 0, copy[COUNTERS_PAGE / sizeof(uint64_t)];
	const uint8_t *bytes = (const uint8_t *)copy;

	memcpy(copy, page->in_guest, COUNTERS_PAGE);
	for (size_t i = 0; i < ARRAY_LEN(copy); i++)
		sum += copy[i];
	if (sum == page->sum || index_of(bytes) != index)
		return;
	page->sum = sum;
	for (size_t i = 0; i < COUNTERS_PAGE; i++)
		if (bytes[i] == 0)
			agent[index * COUNTERS_PAGE + i] = 0;
}

int __real_virtio_serve(struct virtio *dev);

int __wrap_virtio_serve(struct virtio *dev)
{
	find_pages(dev->mem);
	for (int i = 0; i < AGENT_PAGES_MAX; i++)
		if (pages[i].in_guest)
			copy_page(i);
	return __real_virtio_serve(dev);
}
