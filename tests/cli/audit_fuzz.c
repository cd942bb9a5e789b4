/* Each two bytes of the input set a member of a record, or start the next. */
#include "tests/cli/audit_laws.h"

static const char *const names[] = { NULL,	"seq",	   "of",     "action", "sandbox", "parents",
				     "source",	"role",	   "name",   "events", "result",  "time",
				     "outcome", "command", "reason", "bytes" };
static const char *const values[] = { "1",
				      "2",
				      "\"a\"",
				      "\"b\"",
				      "\"guest\"",
				      "\"x.result\"",
				      "[\"a\",\"b\"]",
				      "[\"b\",1]",
				      "\"\\u001b\\n\"",
				      "{\"events\":[{}]}",
				      "\"\"",
				      "-1" };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_json json_t *records = json_pack("[{}]");

	for (size_t i = 0; i + 1 < size; i += 2) {
		const char *name = names[data[i] % ARRAY_LEN(names)];

		if (!name)
			json_array_append_new(records, json_object());
		else
			json_object_set_new(json_array_get(records, json_array_size(records) - 1),
					    name,
					    json_loads(values[data[i + 1] % ARRAY_LEN(values)],
						       JSON_DECODE_ANY, NULL));
	}
	free(check_records(records));
	return 0;
}
