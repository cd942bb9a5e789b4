/* What the driver says to an agent. For a peer, that includes what kiln's vmm says by itself. */
#pragma once

#include "qemu-test/drive/guest.h"

/* The frames that set a guest up, and those of a command. argv is strings. */
void put_setup(struct buf *out);
void put_command(struct buf *out, struct span argv);

#define ARGV(strings) span_of(strings, sizeof(strings))
#define REHEARSAL ARGV("sh\0-c\0true")
#define TRUE ARGV("true")

/* After a boot: the template's settings, and a seed. */
void talk_set_up(struct guest *g);
/* Sets the clock and makes the clone unique. It does not wait: the next command follows at once. */
void talk_seed(struct guest *g);
/* Runs a command that must succeed, with so many bytes of input. Returns the size of its output. */
uint64_t talk_run(struct guest *g, struct span argv, uint64_t input_bytes);
/* As a bake does. It then hangs up, and gives the guest time to come to rest. */
void talk_rehearse(struct guest *g);
