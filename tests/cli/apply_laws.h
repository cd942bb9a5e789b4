/* What holds for any text that `kiln fleet apply` is given. */
#pragma once

#include <assert.h>

#include "cli/crew/apply_file.h"
#include "cli/crew/crew.h"
#include "lib/msg/secret_msg.h"

/* Returns whether it is taken. */
static inline bool check_apply_file(struct span text)
{
	cleanup_json json_t *wanted = NULL;
	const json_t *one;
	struct error err;

	if (apply_file_parse(text, &wanted, &err) < 0) {
		assert(!wanted && err.text[0]);
		return false;
	}
	json_for_each(one, json_object_get(wanted, "policies"))
		assert(json_flag(one, "absent") != !!json_text(one, "file")[0]);
	json_for_each(one, json_object_get(wanted, "secrets")) {
		assert(secret_name_check(json_text(one, "name"), &err) == 0);
		assert(!json_object_get(one, "tenant") ||
		       tenant_name_is_sound(json_text(one, "tenant")));
		assert(json_flag(one, "absent") != json_is_object(json_object_get(one, "fields")));
	}
	json_for_each(one, json_object_get(wanted, "templates")) {
		assert(json_text(one, "name")[0] && json_text(one, "name")[0] != '-');
		assert(json_flag(one, "absent") != !!json_text(one, "source")[0]);
	}
	json_for_each(one, json_object_get(wanted, "revocations"))
		assert(json_object_size(one) == 2);
	return true;
}
