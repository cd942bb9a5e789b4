/* The input is a header's value, with the placeholder for each "$". */
#include "supervisor/egress/swap.h"
#include "tests/egress/bench.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct credential c = { .placeholder = "$",
				      .header = "Authorization",
				      .value = span_text("<secret>") };
	struct head h = HEAD_INIT;
	struct error why;

	if (head_set(&h, c.header, span_of(data, size)) == 0 && swap_is_asked(&h, &c) &&
	    swap_fill(&h, &c, &why) == 0) {
		const char *value = head_get(&h, c.header), *word = strrchr(value, ' ') ?: value;

		assert_false(swap_is_asked(&h, &c));
		assert_true(strncasecmp(value, "Basic ", 6) == 0 ||
			    strcmp(word + (*word == ' '), "<secret>") == 0);
	}
	head_done(&h);
	return 0;
}
