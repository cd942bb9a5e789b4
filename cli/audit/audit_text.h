/* An audit record in words, harmless to a terminal. None of these ends the line. */
#pragma once

#include <stdio.h>

#include "lib/text/json_bytes.h"

/* Its action, what that was on, and what was decided. */
void audit_text_put_deed(FILE *out, const json_t *record);
/* What a record of a result says. */
void audit_text_put_result(FILE *out, const json_t *record);
/* Its time, number, asker, task and sandbox, and then whichever of those two fits it. */
void audit_text_put_record(FILE *out, const json_t *record);

bool audit_record_is_result(const json_t *record);
