/* What holds for any line that the server reads. A breach aborts. */
#pragma once

#include <assert.h>

#include "cli/api/reply.h"
#include "cli/mcp/protocol.h"
#include "cli/mcp/rpc.h"
#include "cli/mcp/tools.h"

static inline void check_arguments(const struct tool *tool, json_t *arguments)
{
	struct error err = { "" };

	if (tool_check(tool, arguments, &err) < 0) {
		assert(err.text[0]);
		return;
	}

	size_t known = 0;

	for (const struct parameter *const *at = tool->parameters; *at; at++) {
		const json_t *value = json_object_get(arguments, (*at)->name);

		assert(value ? !json_is_null(value) : !(*at)->required);
		known += value != NULL;
	}
	assert(known == json_object_size(arguments));
	assert(!json_object_get(json_object_get(arguments, "policy"), "children"));
	assert(strlen(json_text(arguments, "sandbox")) <= BOX_NAME_MAX);
}

static inline enum rpc_kind check_line(struct span line)
{
	cleanup_json json_t *message = NULL;
	enum rpc_kind kind = rpc_parse(line, &message);
	const json_t *params = json_object_get(message, "params");
	const struct tool *tool = tool_named(json_text(params, "name"));

	assert((kind == RPC_NOTHING) == !message);
	assert((kind == RPC_FAULT) == (message && !json_text(message, "method")[0]));
	if (kind == RPC_REQUEST) {
		cleanup_json json_t *reply = protocol_refusal(message) ?:
						     protocol_reply(message, json_object());

		assert(json_equal(json_object_get(reply, "id"), json_object_get(message, "id")));
	}
	if (tool)
		check_arguments(tool, json_object_get(params, "arguments"));
	return kind;
}
