/* The interim reply by which a client hears that its request waits for an approver. */
#pragma once

#include <stdbool.h>

/* A request asks for it with this in its Prefer header. */
#define HELD_PREFERENCE "approval-notice"
/* Its one header has the approval's id, HELD_LEFT and a number. */
#define HELD_HEADER "Kiln-Approval"
#define HELD_LEFT "; left_ms="

bool approval_id_is_sound(const char *id);
