#include "cli/mcp/rpc.h"

#include <stdio.h>

#include "cli/api/reply.h"
#include "lib/text/byte_order_mark.h"
#include "lib/text/scan.h"

static json_t *id_of(const json_t *message)
{
	json_t *id = json_object_get(message, "id");

	return json_is_string(id) || json_is_integer(id) ? id : NULL;
}

json_t *rpc_result(const json_t *request, json_t *result)
{
	return json_pack("{s:s,s:O,s:o}", "jsonrpc", "2.0", "id", id_of(request), "result", result);
}

json_t *rpc_notification(const char *method, json_t *params)
{
	return json_pack("{s:s,s:s,s:o}", "jsonrpc", "2.0", "method", method, "params", params);
}

json_t *rpc_error(const json_t *request, enum rpc_code code, const char *message)
{
	return json_pack("{s:s,s:O?,s:{s:i,s:o}}", "jsonrpc", "2.0", "id", id_of(request), "error",
			 "code", code, "message", json_from_lossy(span_text(message)));
}

static bool is_blank(struct span line)
{
	for (size_t i = 0; i < line.len; i++)
		if (line.data[i] != ' ' && line.data[i] != '\t' && line.data[i] != '\r')
			return false;
	return true;
}

static const char *fault_of(const json_t *message)
{
	const json_t *params = json_object_get(message, "params");

	if (!json_is_object(message))
		return "a message must be one JSON object; batches are not taken";
	if (strcmp(json_text(message, "jsonrpc"), "2.0") != 0)
		return "jsonrpc must be \"2.0\"";
	if (!json_text(message, "method")[0])
		return "method must be a string";
	if (json_object_get(message, "id") && !id_of(message))
		return "id must be a string or a whole number";
	return params && !json_is_object(params) ? "params must be an object" : NULL;
}

enum rpc_kind rpc_parse(struct span line, json_t **message)
{
	struct cursor rest = cursor_of(line);
	char text[ERROR_SIZE];
	json_error_t error;

	*message = NULL;
	cursor_skip(&rest, BYTE_ORDER_MARK);
	line = span_of(rest.at, rest.left);
	if (is_blank(line))
		return RPC_NOTHING;

	cleanup_json json_t *value =
		json_loadb((const char *)line.data, line.len,
			   JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);

	if (!value) {
		snprintf(text, sizeof(text), "the line is not JSON at byte %d: %s", error.position,
			 error.text);
		*message = rpc_error(NULL, RPC_PARSE_ERROR, text);
		return RPC_FAULT;
	}
	if (!json_object_get(value, "method") &&
	    (json_object_get(value, "result") || json_object_get(value, "error")))
		return RPC_NOTHING;

	const char *fault = fault_of(value);

	*message = fault ? rpc_error(value, RPC_INVALID_REQUEST, fault) : json_incref(value);
	return fault ? RPC_FAULT : id_of(value) ? RPC_REQUEST : RPC_NOTIFICATION;
}
