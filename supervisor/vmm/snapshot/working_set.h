/*
 * The pages that a restored guest will touch first. A restore maps them ahead, each for a fraction of
 * what its fault would cost. They follow the extents in a bake's memory file. They are only a hint,
 * and a hostile one: the file may have been imported.
 */
#pragma once

#include "supervisor/vmm/machine/machine.h"

/* No more of each set is mapped ahead, or a request that needs none of it would wait too long. */
#define WORKING_SET_BYTES_MAX (128 * MIB)
#define WORKING_SET_FILE_MAX MIB

struct working_set {
	uint64_t ram_bytes, root_bytes; /* the machine's, which bound the rest */
	struct pages written;		/* of RAM */
	struct pages touched;		/* of RAM, with the written ones */
	struct pages root;
};

#define WORKING_SET_INIT(m) { .ram_bytes = (m)->mem.bytes, .root_bytes = (m)->root_bytes }
#define cleanup_working_set __attribute__((cleanup(working_set_done)))

void working_set_done(struct working_set *set);
wire_fn working_set_fields;

/* Both return 0 or a negative errno. The file is that of mem->base, and must be at its end to append. */
int working_set_append(const struct working_set *set, int fd);
int working_set_read(struct working_set *set, const struct memory *mem, int fd);

/* For a machine that is restored and has not run. Where it fails, the guest takes the faults. */
void working_set_map(struct machine *m, int fd);
