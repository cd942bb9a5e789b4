/* A herald's place in the log, in a file of its own: a version, a record's number, and its complement. */
#pragma once

#include <stdint.h>

/* 0 if the file is missing, empty or damaged. */
uint64_t bookmark_read(int fd);
/* Neither this nor a power cut soon after can do worse than have records sent again. */
void bookmark_write(int fd, uint64_t seq);
