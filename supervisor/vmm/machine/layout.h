/* Where things are in a guest's physical address space. A snapshot depends on all of it. */
#pragma once

#include "lib/util.h"

#define PAGE_BYTES (4 * KIB)

#define GDT_GPA 0x500
#define BOOT_PARAMS_GPA 0x7000
#define BOOT_STACK_GPA 0x8ff0
#define PAGE_TABLES_GPA 0x9000 /* three pages */
#define CMDLINE_GPA 0x20000
#define MPTABLE_GPA 0x9fc00 /* the last KiB of base memory, where Linux looks */
#define KERNEL_MIN_GPA MIB

/* RAM stops here, and goes on at HIGH_RAM_GPA. Devices live in between. */
#define LOW_RAM_MAX (3 * GIB)
#define VIRTIO_GPA 0xd0000000ULL /* a page for each device */
#define IOAPIC_GPA 0xfec00000
#define LAPIC_GPA 0xfee00000
#define TSS_GPA 0xfffbd000
#define HIGH_RAM_GPA (4 * GIB)

#define SERIAL_PORT 0x3f8
#define SERIAL_IRQ 4
#define VIRTIO_IRQ 5 /* of the first device */
#define IOAPIC_PINS 24
