/* A file for each build that runs, from which the next broker tells its client that it was lost. */
#pragma once

#include "supervisor/broker/template/builds.h"

/* If this fails, a restart only leaves the build unknown. */
void build_note_write(const struct broker *b, const struct build *build);
void build_note_remove(const struct broker *b, const struct build *build);
/* At the broker's start: fails each build that has one. */
void build_notes_load(struct broker *b);
