/* JSON-RPC 2.0 as the Model Context Protocol carries it on stdio: one message a line. No I/O. */
#pragma once

#include "lib/text/json_bytes.h"
#include "lib/util.h"

#define RPC_LINE_MAX (32 * MIB)

enum rpc_code {
	RPC_PARSE_ERROR = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_NO_METHOD = -32601,
	RPC_INVALID_PARAMS = -32602,
	RPC_UNSUPPORTED_VERSION = -32022,
	RPC_BUSY = 429, /* a server's own codes lie outside -32768 to -32000 */
};

enum rpc_kind {
	RPC_NOTHING, /* a blank line, or a reply, which nobody here has asked for */
	RPC_REQUEST,
	RPC_NOTIFICATION,
	RPC_FAULT,
};

/*
 * *message becomes the caller's. For a request or a notification it is that, with a string "method"
 * and any "params" an object; for a fault it is the reply to send.
 */
enum rpc_kind rpc_parse(struct span line, json_t **message);

/* Each takes the reference to its last argument, and returns NULL if memory runs out. */
json_t *rpc_result(const json_t *request, json_t *result);
json_t *rpc_notification(const char *method, json_t *params);
/* The request may be NULL. */
json_t *rpc_error(const json_t *request, enum rpc_code code, const char *message);
