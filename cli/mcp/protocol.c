#include "cli/mcp/protocol.h"

#include "cli/api/reply.h"
#include "cli/mcp/rpc.h"
#include "cli/mcp/tools.h"
#include "lib/version.h"

#define STATELESS_VERSION "2026-07-28"
#define META_VERSION "io.modelcontextprotocol/protocolVersion"
#define META_CAPABILITIES "io.modelcontextprotocol/clientCapabilities"
#define META_SERVER "io.modelcontextprotocol/serverInfo"
#define INSTRUCTIONS                                                                              \
	"These tools run code in sandboxes: microVMs that are apart from the user's machine. "    \
	"The sandbox \"main\" is made on first use, and keeps its files and processes until the " \
	"server ends. Its network and rights are fixed by a policy. A refusal names its rule: "   \
	"tell the user, who alone can change it."

/* Newest first. */
static const char *const greeted_versions[] = { "2025-11-25", "2025-06-18", "2025-03-26",
						"2024-11-05" };

static json_t *meta_member(const json_t *request, const char *name)
{
	return json_object_get(json_object_get(json_object_get(request, "params"), "_meta"), name);
}

static bool is_stateless(const json_t *request)
{
	const char *method = json_text(request, "method");

	return strcmp(method, "server/discover") == 0 ||
	       (strcmp(method, "initialize") != 0 && meta_member(request, META_VERSION));
}

static json_t *server_info(void)
{
	return json_pack("{s:s,s:s}", "name", "kiln", "version", KILN_VERSION);
}

/* Takes both references. */
static json_t *joined(json_t *object, json_t *more)
{
	if (json_object_update_new(object, more) == 0)
		return object;
	json_decref(object);
	return NULL;
}

/* These are cheap to ask for again, and another release of kiln may answer the next time. */
static json_t *uncached(json_t *result)
{
	return joined(result, json_pack("{s:i,s:s}", "ttlMs", 0, "cacheScope", "private"));
}

json_t *protocol_refusal(const json_t *request)
{
	json_t *version = meta_member(request, META_VERSION);

	if (!is_stateless(request))
		return NULL;
	if (json_is_string(version) &&
	    !span_equal(json_span(version), span_text(STATELESS_VERSION))) {
		json_t *reply = rpc_error(request, RPC_UNSUPPORTED_VERSION,
					  "a request may name the version " STATELESS_VERSION
					  "; earlier ones begin with initialize");

		json_object_set_new(json_object_get(reply, "error"), "data",
				    json_pack("{s:[s],s:O}", "supported", STATELESS_VERSION,
					      "requested", version));
		return reply;
	}
	if (!json_is_string(version) || !json_is_object(meta_member(request, META_CAPABILITIES)))
		return rpc_error(request, RPC_INVALID_PARAMS,
				 "_meta needs the string " META_VERSION
				 " and the object " META_CAPABILITIES);
	return NULL;
}

json_t *protocol_greeting(const json_t *request)
{
	const char *asked = json_text(json_object_get(request, "params"), "protocolVersion");
	const char *version = greeted_versions[0];

	for (size_t i = 0; i < ARRAY_LEN(greeted_versions); i++)
		if (strcmp(asked, greeted_versions[i]) == 0)
			version = greeted_versions[i];
	return json_pack("{s:s,s:{s:{}},s:o,s:s}", "protocolVersion", version, "capabilities",
			 "tools", "serverInfo", server_info(), "instructions", INSTRUCTIONS);
}

json_t *protocol_discovery(void)
{
	return uncached(json_pack("{s:[s],s:{s:{}},s:s}", "supportedVersions", STATELESS_VERSION,
				  "capabilities", "tools", "instructions", INSTRUCTIONS));
}

json_t *protocol_tools(const json_t *request)
{
	json_t *result = json_pack("{s:o}", "tools", tools_describe());

	return is_stateless(request) ? uncached(result) : result;
}

json_t *protocol_reply(const json_t *request, json_t *result)
{
	if (is_stateless(request))
		result = joined(result, json_pack("{s:s,s:{s:o}}", "resultType", "complete",
						  "_meta", META_SERVER, server_info()));
	return rpc_result(request, result);
}
