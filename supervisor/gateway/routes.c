#include "supervisor/gateway/routes.h"

#include <stdio.h>
#include <strings.h>

#include "lib/policy/labels.h"
#include "supervisor/gateway/call/addressee.h"
#include "supervisor/gateway/call/asker.h"

#define ALLOW_SIZE 64
#define PATH_SHOWN_MAX 200

static const struct route node_routes[] = {
	{ "GET", "/v1/node", .start = route_node },
	{ "POST", "/v1/run", .start = route_run },
	{ "GET", "/v1/node/config", route_admin, .variant = ADMIN_CONFIG_GET },
	{ "PUT", "/v1/node/config", route_admin, .variant = ADMIN_CONFIG_APPLY },
	{ "POST", "/v1/node/config/confirm", route_admin, .variant = ADMIN_CONFIG_CONFIRM },
	{ "GET", "/v1/node/certificate", route_admin, .variant = ADMIN_CERTIFICATE_GET },
	{ "PUT", "/v1/node/certificate", route_admin, .variant = ADMIN_CERTIFICATE_SET },
	{ "GET", "/v1/node/revocations", route_admin, .variant = ADMIN_REVOCATIONS_GET },
	{ "POST", "/v1/node/revocations", route_admin, .variant = ADMIN_REVOKE },
	{ "POST", "/v1/node/reboot", route_admin, .variant = ADMIN_REBOOT },
	{ "POST", "/v1/node/poweroff", route_admin, .variant = ADMIN_POWEROFF },
	{ "POST", "/v1/node/selftest", route_admin, .variant = ADMIN_SELFTEST },
	{ "GET", "/v1/node/drain", route_admin, .variant = ADMIN_DRAIN_GET },
	{ "POST", "/v1/node/drain", route_admin, .variant = ADMIN_DRAIN },
	{ "DELETE", "/v1/node/drain", route_admin, .variant = ADMIN_DRAIN_END },
	{ "PUT", "/v1/node/update", .start = route_update },
	{ "POST", "/v1/node/update/start", route_admin, .variant = ADMIN_UPDATE_START },
	{ "POST", "/v1/node/rollback", route_admin, .variant = ADMIN_ROLLBACK },
	{ "POST", "/v1/node/unlock", route_admin, .variant = ADMIN_UNLOCK },
	{ "PUT", "/v1/node/disk-key", route_admin, .variant = ADMIN_CHANGE_KEY },
	{ "GET", "/v1/node/logs", route_admin, .variant = ADMIN_LOGS },
	{ "GET", "/v1/node/support", route_admin, .variant = ADMIN_SUPPORT },
	{ 0 },
};

static const struct route
	*const tables[] = {
		node_routes,	    report_routes,	  audit_routes,
		unsupported_routes, /* before life_routes, which would take /sandboxes/metrics for an id */
		create_routes,	    list_routes,	  life_routes,
		port_routes,	    file_routes,	  process_routes,
		policy_routes,	    secret_routes,	  network_routes,
		narrow_routes,	    save_routes,	  volume_routes,
		template_routes,    template_list_routes, build_routes,
		upload_routes,	    key_routes,		  plan_routes,
		approval_routes,    holding_routes,	  monitor_routes,
	};

static bool start(struct visit *v, bool data_plane, char allow[ALLOW_SIZE])
{
	for (size_t i = 0; i < ARRAY_LEN(tables); i++) {
		for (const struct route *r = tables[i]; r->path; r++) {
			size_t len = strlen(allow);

			if ((r->dialect >= DIALECT_ENVD) != data_plane ||
			    !addressee_in_path(v, r->path))
				continue;
			v->dialect = r->dialect;
			v->variant = r->variant;
			conn_speak(v->conn, v->dialect);
			if (!r->method || strcmp(r->method, v->request->method) == 0) {
				r->start(v);
				return true;
			}
			snprintf(allow + len, ALLOW_SIZE - len, "%s%s", len > 0 ? ", " : "",
				 r->method);
		}
	}
	return false;
}

static void refuse_unknown(const struct visit *v, const char *allow)
{
	struct span path = v->request->path;
	int shown = (int)MIN(path.len, PATH_SHOWN_MAX);
	struct problem problem;

	if (allow[0]) {
		problem_set(&problem, PROBLEM_METHOD_NOT_ALLOWED, "%.*s takes %s, not %s", shown,
			    path.data, allow, v->request->method);
		problem.allow = allow;
	} else {
		problem_set(&problem, PROBLEM_NOT_FOUND, "there is no route %.*s", shown,
			    path.data);
	}
	conn_send_problem(v->conn, &problem);
}

/* Anybody may visit a preview, and the header is then the app's. */
static int read_labels(struct visit *v, struct problem *problem)
{
	struct cursor rest = cursor_of(v->request->headers);
	const char *name, *value;

	if (strcmp(http_header(v->request, CALLER_HEADER) ?: "", "preview") == 0)
		return 0;
	while (cursor_string(&rest, &name) == 0 && cursor_string(&rest, &value) == 0)
		if (strcasecmp(name, LABEL_HEADER) == 0 && !labels_parse(value, &v->labels))
			return problem_invalid(problem,
					       LABEL_HEADER " must be private, untrusted, "
							    "or both with a comma between them");
	return 0;
}

void route_request(struct conn *c, const struct http_request *request, const struct peer *peer)
{
	struct visit v = { .conn = c, .request = request, .peer = peer };
	char allow[ALLOW_SIZE] = "";
	struct problem problem;
	int r = addressee_in_headers(&v, &problem)		     ?:
			asker_read(request, conn_asker(c), &problem) ?:
								       read_labels(&v, &problem);
	bool data_plane = v.dialect == DIALECT_ENVD;

	conn_speak(c, v.dialect);
	if (r < 0)
		conn_send_problem(c, &problem);
	else if (data_plane && v.number != ENVD_PORT)
		route_port(&v);
	else if (!start(&v, data_plane, allow))
		refuse_unknown(&v, allow);
}
