/* What must hold for any input, shared by the property tests and the fuzzers. Each aborts if not. */
#pragma once

#include <elf.h>

#include "lib/msg/agent_msg.h"
#include "supervisor/vmm/machine/kernel.h"
#include "supervisor/vmm/snapshot/save_state.h"
#include "supervisor/vmm/warmup.h"

#define TEST_BUF BUF_INIT(GIB)

/* The next size bytes as a number; 0 once the input has run out. */
static inline uint64_t draw(struct cursor *input, size_t size)
{
	uint64_t value = 0;

	if (cursor_uint(input, size, &value) < 0)
		input->left = 0;
	return value;
}

/* The input is a hostile driver's moves. The device stays within RAM, its disk and its bounds. */
void check_devices(struct span moves);

#define SAMPLE_RAM_BYTES (MIB + 64 * KIB)

/* Two segments to load, the second with a part that the file does not hold, and a note. */
struct sample_elf {
	Elf64_Ehdr header;
	Elf64_Phdr segments[3];
	char text[8];
	char data[8];
};

struct sample_elf sample_elf(void);
/* The input is edits to the sample. Nothing is written outside the span reported. Returns the code. */
int check_kernel(struct span edits);

/* The state of a small machine of two vCPUs, as a file. */
void sample_snapshot(struct buf *file);
/* The input is edits to the sample. What is read is written back the same. Returns the code. */
int check_snapshot(struct span edits);

/* The same for a saved sandbox's state. */
void sample_save(struct buf *file);
int check_save(struct span edits);

/* The input is edits to a sample. What is accepted lies within the machine. Returns the code. */
int check_working_set(struct span edits);

/* A start with a setup, one command to prepare ("prep") and two to rehearse ("one", "two"). */
struct vmm_msg sample_start(enum vmm_mode mode, bool rehearse);
/* The input picks the agent's answers. Only a full set of good ones ends it. Returns the code. */
int check_warmup(struct span answers);
