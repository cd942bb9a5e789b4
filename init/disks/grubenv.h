/* GRUB's environment block, as text. No I/O. */
#pragma once

#include "lib/msg/slots_msg.h"

#define GRUBENV_BYTES 1024

/* A variable that is missing or makes no sense is left empty, or 0. */
void grubenv_parse(struct span block, struct boot_choice *choice);
/* All that is not padding lies in the first sector, which a disk writes whole or not at all. */
void grubenv_format(const struct boot_choice *choice, char block[GRUBENV_BYTES]);
