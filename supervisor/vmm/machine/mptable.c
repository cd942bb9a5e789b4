#include "supervisor/vmm/machine/mptable.h"

#define SPEC_REVISION 4
#define LAPIC_VERSION 0x14
#define IOAPIC_VERSION 0x11
#define ALL_LAPICS 0xff

enum entry_type {
	ENTRY_CPU,
	ENTRY_BUS,
	ENTRY_IOAPIC,
	ENTRY_IO_INTERRUPT,
	ENTRY_LOCAL_INTERRUPT
};
enum interrupt_type {
	INTERRUPT_VECTORED,
	INTERRUPT_NMI,
	INTERRUPT_SMI,
	INTERRUPT_PIC
};
enum {
	FLAG_ENABLED = 1,
	FLAG_BOOT_CPU = 2
};

struct floating_pointer {
	char signature[4];
	uint32_t table_gpa;
	uint8_t paragraphs, revision, checksum, features[5];
};

struct table_header {
	char signature[4];
	uint16_t bytes;
	uint8_t revision, checksum;
	char oem[8], product[12];
	uint32_t oem_table_gpa;
	uint16_t oem_table_bytes, entries;
	uint32_t lapic_gpa, extended;
};

struct cpu_entry {
	uint8_t type, apic_id, apic_version, flags;
	uint32_t signature, features, reserved[2];
};

struct bus_entry {
	uint8_t type, id;
	char name[6];
};

struct ioapic_entry {
	uint8_t type, id, version, flags;
	uint32_t gpa;
};

/* Flags of 0 mean "as the bus has it": for ISA, edge-triggered and active high. */
struct interrupt_entry {
	uint8_t type, kind;
	uint16_t flags;
	uint8_t bus, bus_irq, apic_id, pin;
};

static uint8_t checksum(const void *data, size_t len)
{
	uint8_t sum = 0;

	for (size_t i = 0; i < len; i++)
		sum += ((const uint8_t *)data)[i];
	return -sum;
}

#define ADD(header, entry_type, ...)                                                  \
	do {                                                                          \
		struct entry_type entry = { __VA_ARGS__ };                            \
		memcpy((uint8_t *)(header) + (header)->bytes, &entry, sizeof(entry)); \
		(header)->bytes += sizeof(entry);                                     \
		(header)->entries++;                                                  \
	} while (0)

void mptable_write(struct memory *mem, uint32_t cpus)
{
	/* With many CPUs the table runs on into the video hole, which is RAM that Linux leaves be. */
	struct floating_pointer *pointer = memory_at(mem, MPTABLE_GPA, PAGE_BYTES);
	struct table_header *table = (struct table_header *)(pointer + 1);
	uint8_t ioapic = cpus;

	*table = (struct table_header){
		.signature = { 'P', 'C', 'M', 'P' },
		.bytes = sizeof(*table),
		.revision = SPEC_REVISION,
		.oem = "kiln",
		.product = "microvm",
		.lapic_gpa = LAPIC_GPA,
	};
	for (uint32_t id = 0; id < cpus; id++)
		ADD(table, cpu_entry, .type = ENTRY_CPU, .apic_id = id,
		    .apic_version = LAPIC_VERSION,
		    .flags = FLAG_ENABLED | (id == 0 ? FLAG_BOOT_CPU : 0));
	ADD(table, bus_entry, .type = ENTRY_BUS, .name = { 'I', 'S', 'A', ' ', ' ', ' ' });
	ADD(table, ioapic_entry, ENTRY_IOAPIC, ioapic, IOAPIC_VERSION, FLAG_ENABLED, IOAPIC_GPA);
	for (int irq = 0; irq < IOAPIC_PINS; irq++)
		ADD(table, interrupt_entry, .type = ENTRY_IO_INTERRUPT, .kind = INTERRUPT_VECTORED,
		    .bus_irq = irq, .apic_id = ioapic, .pin = irq);
	ADD(table, interrupt_entry, .type = ENTRY_LOCAL_INTERRUPT, .kind = INTERRUPT_PIC);
	ADD(table, interrupt_entry, .type = ENTRY_LOCAL_INTERRUPT, .kind = INTERRUPT_NMI,
	    .apic_id = ALL_LAPICS, .pin = 1);
	table->checksum = checksum(table, table->bytes);

	*pointer = (struct floating_pointer){
		.signature = { '_', 'M', 'P', '_' },
		.table_gpa = MPTABLE_GPA + sizeof(*pointer),
		.paragraphs = 1,
		.revision = SPEC_REVISION,
	};
	pointer->checksum = checksum(pointer, sizeof(*pointer));
}
