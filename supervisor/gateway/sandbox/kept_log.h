/*
 * Reads what is kept of an ended sandbox's log, as in lib/msg/output_msg.h. No I/O, and it is not
 * trusted.
 */
#pragma once

#include "lib/msg/output_msg.h"

struct kept_log {
	struct log_entry *entries; /* their numbers rise, and their texts borrow the frames */
	size_t count;
};

/*
 * Whatever is no entry is passed over. An agent that is followed again sends entries again, and those
 * replace all from their number on. Returns 0 or -ENOMEM.
 */
int kept_log_read(struct kept_log *log, struct span frames);
void kept_log_done(struct kept_log *log);
