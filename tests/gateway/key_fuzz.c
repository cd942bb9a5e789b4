/* The input is a request's headers, a plan's body, and a stored list of steps. */
#include "lib/policy/step.h"
#include "tests/gateway/key_checks.h"

static void steps_fields(struct wire *w, void *steps)
{
	steps_field(w, steps);
}

static void check_stored(struct span bytes)
{
	const struct authority none = { 0 };
	struct span steps;
	struct step step;
	struct deed deed;

	if (wire_decode(steps_fields, &steps, bytes) < 0)
		return;
	for (struct cursor rest = cursor_of(steps); steps_next(&rest, &step);) {
		step_judge(&none, &step);
		json_decref(step_json(&step));
		if (step_deed(&step, &deed))
			steps_allow(steps, &deed);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_asker(span_of(data, size));
	check_plan(span_of(data, size));
	check_stored(span_of(data, size));
	return 0;
}
