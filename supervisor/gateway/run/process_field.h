/* What requests for processes have in common, in both APIs. Errors are as in field.h. */
#pragma once

#include "lib/msg/agent_process_msg.h"
#include "supervisor/gateway/json/field.h"

/* An object with no members but these, whose names end with NULL. */
int field_object(json_t *value, const char *label, const char *const *names,
		 struct problem *problem);
/* {"cols", "rows"}. One that is absent is 0, which a terminal takes as unknown. */
int field_size(json_t *value, const char *label, struct terminal_size *size,
	       struct problem *problem);

/* Each appends a frame for the agent. */
int put_resize(json_t *size, const char *label, struct buf *frames, struct problem *problem);
int put_signal(const json_t *number, struct buf *frames, struct problem *problem);

/* For the audit log: adds a word to the text, as far as whole characters fit. */
void record_word(char *text, size_t size, const char *word);
void selector_describe(const struct process_selector *which, char *text, size_t size);
