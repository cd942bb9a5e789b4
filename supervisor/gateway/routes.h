/* Which code answers which request. */
#pragma once

#include "lib/msg/admin.h"
#include "supervisor/gateway/conn/conn.h"

/* A request that has found its route. What it points to lasts as long as the exchange. */
struct visit {
	struct conn *conn;
	const struct http_request *request;
	const struct peer *peer;
	enum dialect dialect;
	int variant; /* the route's */
	struct sandbox_pass
		pass;	  /* from the path's {id}, or E2B's headers; it has no signature yet */
	uint32_t number;  /* the path's {pid} or {port}, or E2B's header for the port */
	uint32_t labels;  /* of what it brings in */
	struct span rest; /* what the path's * or {name} stood for */
};

/* Starts the exchange: it either sends a whole reply or attaches a handler. */
typedef void route_fn(const struct visit *v);

struct route {
	const char *method; /* NULL for any */
	/*
	 * "{id}" is a sandbox's id, "{name}" and "{tag}" any segment, other braces a number, and
	 * "*" the rest. Of several {name}, the last counts.
	 */
	const char *path;
	route_fn *start;
	enum dialect dialect; /* a route of the data plane is found only by a request for that */
	int variant;
};

conn_route_fn route_request;

/* Each of these tables ends with an empty route, and stands beside the code that it names. */
extern const struct route approval_routes[];
extern const struct route file_routes[];
extern const struct route port_routes[];
extern const struct route report_routes[], audit_routes[], monitor_routes[];
extern const struct route network_routes[], narrow_routes[];
extern const struct route key_routes[], plan_routes[];
extern const struct route secret_routes[];
extern const struct route policy_routes[];
extern const struct route process_routes[];
extern const struct route save_routes[], holding_routes[];
extern const struct route volume_routes[];
extern const struct route template_routes[], template_list_routes[], build_routes[],
	upload_routes[];
extern const struct route unsupported_routes[], create_routes[], list_routes[], life_routes[];

/* Each is in a file of its own. The variant of an operator's route is its enum admin_action. */
route_fn route_node;
route_fn route_run;
route_fn route_admin;
route_fn route_update;
/* The variant of a fork is its enum save_api, and that of an export its enum item_kind. */
route_fn route_fork;
route_fn route_export, route_import;
/* Takes all of the data plane's requests for a port other than ENVD_PORT, whatever their paths. */
route_fn route_port;
