/* The input is a tenant's file of outputs, and then each message about them. */
#include <stdio.h>

#include "lib/msg/outcome_msg.h"
#include "tests/broker/output_laws.h"

static char path[] = "/tmp/kiln-fuzz-XXXXXX";
static int dir = -1;

static void clean_up(void)
{
	unlinkat(dir, "acme.new", 0);
	rmdir(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct output_question question;
	struct outcome outcome;

	if (dir < 0) {
		assert(mkdtemp(path));
		dir = open(path, O_RDONLY | O_CLOEXEC);
		atexit(clean_up);
	}
	check_output_file(dir, span_of(data, size));
	wire_decode(output_question_fields, &question, span_of(data, size));
	wire_decode(outcome_fields, &outcome, span_of(data, size));
	return 0;
}
