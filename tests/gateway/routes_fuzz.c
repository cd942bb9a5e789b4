/*
 * Whole requests, and an agent that lies. The input picks a request, and adds to its target, its headers
 * and its body. The rest makes the agent's frames, which are well-formed unless it asks otherwise.
 */
#include <assert.h>
#include <stdio.h>

#include "lib/msg/agent_files_msg.h"
#include "lib/msg/agent_msg.h"
#include "lib/msg/agent_port_msg.h"
#include "lib/msg/agent_process_msg.h"
#include "lib/msg/agent_report_msg.h"
#include "lib/msg/agent_volume_msg.h"
#include "tests/gateway/exchange.h"
#include "tests/support/improvise.h"

#define OURS "/v1/sandboxes/dev1"
#define ENVD "E2b-Sandbox-Id: dev1\r\n"
#define UNARY ENVD "Content-Type: application/json\r\n"
#define FILES_RPC "POST /filesystem.Filesystem/"
#define FORM "Content-Type: multipart/form-data; boundary=B\r\n"
#define TEXT_SIZE 1024

static const struct exchange exchanges[] = {
	{ "POST /v1/run", "", "{'argv':['a'],'collect':['*']}" },
	{ "POST /v1/run", "Accept: application/x-ndjson\r\n", "{'argv':['a']}" },
	{ "POST /v1/sandboxes", "", "{}" },
	{ "POST " OURS "/exec", "", "{'argv':['a']}" },
	{ "GET " OURS "/processes", "", "" },
	{ "GET " OURS "/processes/1/output", "", "" },
	{ "POST " OURS "/processes/1/signal", "", "{'signal':9}" },
	{ "POST /process.Process/List", UNARY, "{}" },
	{ "GET " OURS "/files?path=a", "", "" },
	{ "GET /files?path=a", ENVD "Accept-Encoding: gzip\r\n", "" },
	{ "GET /files?path=a", ENVD "Range: bytes=1-\r\n", "" },
	{ "PUT " OURS "/files?path=a", "", "text" },
	{ "POST /files", ENVD FORM,
	  "--B\r\nContent-Disposition: form-data; name=file; filename=a\r\n\r\n1\r\n--B--" },
	{ "GET " OURS "/files/stat?path=a", "", "" },
	{ "GET " OURS "/files/list?path=a", "", "" },
	{ "GET " OURS "/files/watch?path=a", "", "" },
	{ FILES_RPC "Stat", UNARY, "{'path':'a'}" },
	{ FILES_RPC "ListDir", UNARY, "{'path':'a'}" },
	{ FILES_RPC "CreateWatcher", UNARY, "{'path':'a'}" },
	{ FILES_RPC "GetWatcherEvents", UNARY, "{'watcherId':'w0000000000000001'}" },
	{ "GET " OURS "/metrics", "", "" },
	{ "GET " OURS "/logs", "", "" },
	{ "GET /sandboxes/dev1/metrics", "", "" },
	{ "GET /v2/sandboxes/dev1/logs", "", "" },
	{ "GET /", ENVD "E2b-Sandbox-Port: 80\r\n", "" },
	{ "GET /v1/volumes/v/tree", "", "" },
	{ "GET /volumecontent/v/file?path=a", "", "" },
	{ "GET /volumecontent/v/dir?path=a", "", "" },
	{ "GET /v2/sandboxes?", "", "" },
	{ "GET /v2/templates?", "", "" },
	{ "GET /v1/approvals?", "", "" },
	{ "PUT /v1/uploads/", "", "" },
	{ "POST /", "", "" },
	{ "GET /", "", "" },
};

static const struct {
	enum agent_msg_type type;
	wire_fn *fields;
} families[] = {
	{ AGENT_FILES, files_msg_fields },   { AGENT_PROCESS, process_msg_fields },
	{ AGENT_REPORT, report_msg_fields }, { AGENT_VOLUME, volume_msg_fields },
	{ AGENT_PORT_MSG, port_msg_fields },
};

static void put_frame(struct buf *frames, uint8_t kind, struct span bytes)
{
	static uint8_t room[IMPROVISED_MAX];
	static union {
		struct files_msg files;
		struct process_msg process;
		struct report_msg report;
		struct volume_msg volume;
		struct port_msg port;
	} inner;
	static struct agent_msg m;
	size_t which = kind % (ARRAY_LEN(families) + 3);

	if (kind == 0xff) {
		buf_put(frames, bytes.data, bytes.len);
	} else if (which < ARRAY_LEN(families)) {
		m.type = families[which].type;
		m.data = improvise(families[which].fields, &inner, bytes, room);
		agent_put(frames, &m);
	} else if (which == ARRAY_LEN(families)) {
		agent_put_data(frames, AGENT_DATA, bytes);
	} else if (improvise(agent_msg_fields, &m, bytes, room).len > 0) {
		agent_put(frames, &m);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_buf struct buf frames = BUF_INIT(MIB), reply = BUF_INIT(GIB);
	struct cursor input = cursor_of(span_of(data, size));
	struct exchange e = exchanges[next_byte(&input) % ARRAY_LEN(exchanges)];
	uint8_t changes = next_byte(&input);
	char target[TEXT_SIZE], headers[TEXT_SIZE], body[TEXT_SIZE];
	struct span more;

	if (changes % 8 == 1) {
		more = next_stretch(&input);
		sprintf(target, "%s%.*s", e.target, (int)more.len, more.data);
		e.target = target;
	} else if (changes % 8 == 2) {
		more = next_stretch(&input);
		sprintf(headers, "%s%.*s\r\n", e.headers, (int)more.len, more.data);
		e.headers = headers;
	} else if (changes % 8 == 3) {
		more = next_stretch(&input);
		sprintf(body, "%.*s%.*s", (int)strlen(e.body) - !!e.body[0], e.body, (int)more.len,
			more.data);
		e.body = body;
	}
	while (input.left > 0) {
		uint8_t kind = next_byte(&input);

		put_frame(&frames, kind, next_stretch(&input));
	}

	/* A port's server has its own say. Nothing else that an agent does is the node's fault. */
	int status = exchange_play(&e, buf_span(&frames), false, &reply);

	assert(status != 500 || strstr(e.headers, "E2b-Sandbox-Id"));
	return 0;
}
