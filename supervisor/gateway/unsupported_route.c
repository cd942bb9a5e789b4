/*
 * The parts of E2B's API that kiln lacks. They answer 501, because the SDKs read 404 and 409 as
 * outcomes, such as "already deleted", and try again after 502 to 504.
 */
#include "supervisor/gateway/routes.h"

enum lack {
	TEMPLATES,
	ALL_METRICS,
	OLD_LOGS,
	HISTORY,
	ENVD,
};

static const char *const messages[] = {
	[TEMPLATES] = "this route for templates is not supported",
	[ALL_METRICS] = "metrics of several sandboxes at once are not supported",
	[OLD_LOGS] = "this form of the log is not supported: use /v2/sandboxes/{id}/logs",
	[HISTORY] = "a sandbox's history is not supported",
	[ENVD] = "this route of envd is not supported",
};

static void refuse(const struct visit *v)
{
	struct problem problem;

	problem_set(&problem, PROBLEM_NOT_SUPPORTED, "%s", messages[v->variant]);
	conn_send_problem(v->conn, &problem);
}

const struct route unsupported_routes[] = {
	{ NULL, "/sandboxes/metrics", refuse, DIALECT_E2B, ALL_METRICS },
	{ NULL, "/sandboxes/{id}/logs", refuse, DIALECT_E2B, OLD_LOGS },
	{ NULL, "/unstable/*", refuse, DIALECT_E2B, HISTORY },
	{ "POST", "/templates", refuse, DIALECT_E2B, TEMPLATES },
	{ "GET", "/templates/{name}", refuse, DIALECT_E2B, TEMPLATES },
	{ "PATCH", "/templates/{name}", refuse, DIALECT_E2B, TEMPLATES },
	{ NULL, "/templates/{name}/tags/*", refuse, DIALECT_E2B, TEMPLATES },
	{ NULL, "/templates/{name}/builds/{name}/logs", refuse, DIALECT_E2B, TEMPLATES },
	{ "POST", "/v2/templates", refuse, DIALECT_E2B, TEMPLATES },
	{ "PATCH", "/v2/templates/{name}", refuse, DIALECT_E2B, TEMPLATES },
	{ NULL, "/default-templates", refuse, DIALECT_E2B, TEMPLATES },
	{ NULL, "/envs", refuse, DIALECT_ENVD, ENVD },
	{ NULL, "/metrics", refuse, DIALECT_ENVD, ENVD },
	{ NULL, "/init", refuse, DIALECT_ENVD, ENVD },
	{ NULL, "/files/compose", refuse, DIALECT_ENVD, ENVD },
	{ 0 },
};
