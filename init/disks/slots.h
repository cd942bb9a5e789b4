/* The system slots and the boot partition of the node's own disk. Each is mounted only for a moment. */
#pragma once

#include "init/disks/disk.h"
#include "lib/msg/slots_msg.h"

/* Leaves slots all zeros if the disk has none, or its boot partition cannot be read. */
void slots_survey(const struct disk *own, struct slots *slots);
/* parcel is as in lib/msg/slots_msg.h. */
int slots_obey(const struct slots_order *order, int parcel, struct error *err);

/* Makes the FAT16 file system on fd empty, whatever a power cut has left of its tables. */
int slot_clear(int fd, struct error *err);
/* Writes an update's files and manifest into an empty slot. GRUB finds a kernel only once all is there. */
int slot_fill(int dir, struct span update, struct error *err);
