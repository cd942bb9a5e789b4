/* What must hold for any body of a cell, shared by the property test and the fuzzer. */
#pragma once

#include <assert.h>

#include "lib/text/json_bytes.h"
#include "supervisor/gateway/call/deeds.h"

/* An approver sees its code or all of its bytes, or it is cut. Returns whether it was the first. */
static inline bool check_cell(struct span body)
{
	cleanup_json json_t *cell = json_loadb((const char *)body.data, body.len, 0, NULL);
	cleanup_buf struct buf bytes = BUF_INIT(0);
	const char *name = "", *shown = "";
	struct problem problem;
	struct deed deed;
	int r = deed_of_cell("POST", span_text("/execute"), body, &bytes, &problem) ?:
			wire_decode(deed_fields, &deed, buf_span(&bytes));

	assert(r == 0 && deed.kind == DEED_CODE && deed.contents[0]);

	struct cursor words = cursor_of(deed.words);

	cursor_string(&words, &name);
	cursor_string(&words, &shown);
	if (deed.cut || span_equal(span_text(shown), body))
		return false;
	assert(strcmp(shown, json_string_value(json_object_get(cell, "code"))) == 0);
	return true;
}
