/* Follows the audit log in its directory, through rotations, while the broker writes it. */
#pragma once

#include "lib/audit/files.h"
#include "lib/audit/scan.h"

struct audit_reader {
	int dir;      /* borrowed */
	uint64_t seq; /* of the last record that it gave */
	struct audit_file file;
	struct audit_scan scan;
};

/* It starts with the first record past seq that is still there. */
void audit_reader_init(struct audit_reader *r, int dir, uint64_t seq);
void audit_reader_done(struct audit_reader *r);

/*
 * Returns 1 with the next record, without its line end, which lasts until the next call; 0 if there is
 * none yet; or a negative errno. Lines that are no records are passed over.
 */
int audit_reader_next(struct audit_reader *r, struct span *text);
