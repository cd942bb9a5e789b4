#include "cli/crew/crew.h"

#include <stdarg.h>
#include <strings.h>

#include "cli/api/asking.h"
#include "cli/api/collection.h"
#include "cli/pki/pki_dir.h"
#include "cli/terminal/text.h"

#define LINE_SIZE (3 * ERROR_SIZE)

int crew_open(struct crew *crew, const char *dir, bool quiet, struct error *err)
{
	cleanup_cert_file struct cert_file ours = CERT_FILE_INIT;
	int r = fleet_find(&crew->fleet, err);

	if (r < 0)
		return r;
	if (!(crew->at = calloc(crew->fleet->node_count, sizeof(*crew->at))))
		return fail(err, -ENOMEM, "out of memory");
	while (r == 0 && crew->count < crew->fleet->node_count) {
		struct member *m = &crew->at[crew->count];

		m->node = &crew->fleet->nodes[crew->count++];
		m->name = m->node->name;
		m->api = API_INIT(&m->endpoint);
		m->changes = json_array();
		m->problems = json_array();
		m->quiet = quiet;
		r = m->changes && m->problems ?
			    fleet_endpoint(&m->endpoint, crew->fleet, m->node, dir, err) :
			    fail(err, -ENOMEM, "out of memory");
	}
	r = r ?: cert_file_read(&ours, crew->at->endpoint.cert, err);
	crew->is_operator = r == 0 && strcasecmp(ours.info.peer.role, "operator") == 0 &&
			    !asking_key();
	return r;
}

void crew_done(struct crew *crew)
{
	crew_for_each(m, crew) {
		api_done(&m->api);
		json_decref(m->status);
		json_decref(m->changes);
		json_decref(m->problems);
	}
	free(crew->at);
}

struct member *crew_member(const struct crew *crew, const char *name)
{
	const struct fleet_node *node = fleet_node_named(crew->fleet, span_text(name));

	return node ? &crew->at[node - crew->fleet->nodes] : NULL;
}

bool member_greet(struct member *m)
{
	struct error err;
	int r = api_ask(&m->api, "GET", "/v1/node", NULL, API_WAIT_MS, &err);
	const char *name = json_text(m->api.reply.document, "name");

	m->lost = r < 0 || strcasecmp(name, m->name) != 0;
	json_decref(m->status);
	m->status = m->lost ? NULL : json_incref(m->api.reply.document);
	if (r < 0)
		return member_missed(m, "%s", err.text);
	return !m->lost ||
	       member_missed(m, "the node at its address is called \"%.40s\" in its configuration",
			     name);
}

void crew_greet(struct crew *crew)
{
	crew_for_each(m, crew)
		member_greet(m);
}

int member_heard(struct member *m, int code)
{
	m->lost |= code < 0 && !m->api.reply.complete;
	return code;
}

static int check_not_lost(const struct member *m, struct error *err)
{
	return m->lost ? fail(err, -ENOTCONN, "the node %s does not answer", m->name) : 0;
}

int member_ask(struct member *m, const char *method, const char *path, json_t *taken,
	       struct error *err)
{
	cleanup_json json_t *body = taken;
	int wait_ms = strcmp(method, "GET") == 0 ? API_SANDBOX_MS : API_STORAGE_MS;

	return check_not_lost(m, err) ?:
		       member_heard(m, api_ask(&m->api, method, path, body, wait_ms, err));
}

int member_list(struct member *m, const struct route *route, const char *key, json_t **all,
		struct error *err)
{
	return check_not_lost(m, err) ?:
					member_heard(m,
						     collection_read(&m->api, route, key, API_SANDBOX_MS, all, err));
}

/* Its 503 is an answer too. */
const char *member_health(struct member *m)
{
	struct error unused;

	api_ask(&m->api, "GET", "/v1/health", NULL, API_TRY_MS, &unused);

	const char *word = json_text(m->api.reply.document, "status");

	return word[0] ? word : "silent";
}

static void note(json_t *lines, char line[LINE_SIZE], const char *format, va_list args)
{
	vsnprintf(line, LINE_SIZE, format, args);
	/* A problem that cannot be worded must still count. */
	if (json_array_append_new(lines, json_from_lossy(span_text(line))) < 0)
		json_array_append(lines, json_null());
}

void member_changed(struct member *m, const char *format, ...)
{
	char line[LINE_SIZE];
	va_list args;

	va_start(args, format);
	note(m->changes, line, format, args);
	va_end(args);
	if (!m->quiet)
		show("%s: %s", m->name, line);
	fflush(stdout);
}

bool member_missed(struct member *m, const char *format, ...)
{
	char line[LINE_SIZE];
	va_list args;

	va_start(args, format);
	note(m->problems, line, format, args);
	va_end(args);
	if (!m->quiet)
		say("%s: %s", m->name, line);
	return false;
}

int crew_report(const struct crew *crew, bool as_json, const char *cure)
{
	cleanup_json json_t *nodes = json_array();
	cleanup_json json_t *missed = json_array();
	char names[FLEET_NODES_MAX * (NODE_NAME_SIZE + 2)] = "", *end = names;

	crew_for_each(m, crew) {
		json_array_append_new(nodes, json_pack("{s:s,s:O,s:O}", "name", m->name, "changes",
						       m->changes, "problems", m->problems));
		if (json_array_size(m->problems) == 0)
			continue;
		json_array_append_new(missed, json_string(m->name));
		end = stpcpy(stpcpy(end, names[0] ? ", " : ""), m->name);
	}

	cleanup_json json_t *all = json_pack("{s:O,s:O}", "nodes", nodes, "missed", missed);

	if (as_json)
		show_json(all, false);
	if (names[0])
		say("not done on %s; %s", names, cure);
	return names[0] ? EXIT_FAILURE : 0;
}

/* The longest name fits, however it is escaped. A route that has lost its tenant leads nowhere. */
struct route route_for_tenant(struct route route, const char *tenant)
{
	if (tenant && tenant[0] && route_add(&route, "tenant", tenant) < 0)
		return (struct route){ "/" };
	return route;
}
