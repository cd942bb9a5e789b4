#include "supervisor/gateway/node/node_json.h"

#include <time.h>

#include "lib/text/json_strings.h"
#include "lib/version.h"

#define DAY_S (24ULL * 60 * 60)
/* The last second of the year 9999, which is as far as a certificate goes. */
#define LAST_TIME_S 253402300799ULL
#define TIME_SIZE sizeof("9999-12-31T23:59:59Z")

/* For a member that is left out when it is empty. */
static json_t *optional_json(const char *text)
{
	return text[0] ? text_json(text) : NULL;
}

/* RFC 3339; empty for 0. */
static const char *format_time(uint64_t unix_s, char text[TIME_SIZE])
{
	time_t when = (time_t)MIN(unix_s, LAST_TIME_S);
	struct tm t;

	text[0] = '\0';
	if (unix_s > 0 && gmtime_r(&when, &t))
		strftime(text, TIME_SIZE, "%Y-%m-%dT%H:%M:%SZ", &t);
	return text;
}

static json_t *slots_json(const uint32_t slots[SLOT_STATES])
{
	return json_pack("{s:i,s:i,s:i,s:i}", "warming", slots[SLOT_WARMING], "warm",
			 slots[SLOT_WARM], "busy", slots[SLOT_BUSY], "ending", slots[SLOT_ENDING]);
}

static json_t *template_json(const struct template_status *t)
{
	static const char *const states[TEMPLATE_STATES] = {
		[TEMPLATE_BAKING] = "baking",
		[TEMPLATE_READY] = "ready",
		[TEMPLATE_FAILED] = "failed",
	};
	json_t *error = t->state == TEMPLATE_FAILED ? text_json(t->problem) : NULL;
	json_t *extra = t->warm_extra ? json_integer(t->warm_extra) : NULL;

	return json_pack("{s:o,s:s,s:o*,s:I,s:I,s:I,s:i,s:o*,s:o}", "name", text_json(t->name),
			 "state", states[t->state], "error", error, "cpus", (json_int_t)t->cpus,
			 "memory_bytes", (json_int_t)t->memory_bytes, "disk_bytes",
			 (json_int_t)t->disk_bytes, "warm_target", t->warm_target, "warm_extra",
			 extra, "slots", slots_json(t->slots));
}

static json_t *identity_json(const struct identity_status *identity)
{
	char cert[TIME_SIZE], ca[TIME_SIZE];

	return json_pack("{s:o,s:b,s:o*,s:o*}", "fingerprint", text_json(identity->fingerprint),
			 "enrolled", identity->enrolled, "certificate_not_after",
			 optional_json(format_time(identity->cert_not_after_s, cert)),
			 "ca_not_after", optional_json(format_time(identity->ca_not_after_s, ca)));
}

static json_t *config_json(const struct identity_status *identity)
{
	return json_pack("{s:s,s:b,s:b}", "source", config_source_name(identity->config_source),
			 "on_trial", identity->config_on_trial, "reboot_needed",
			 identity->reboot_needed);
}

static json_t *network_json(const struct network_status *network)
{
	cleanup_json json_t *addresses = json_array();

	for (uint32_t i = 0; i < network->address_count; i++) {
		json_t *address = json_pack("{s:o,s:o}", "interface",
					    text_json(network->addresses[i].interface), "address",
					    text_json(network->addresses[i].address));

		if (json_array_append_new(addresses, address) < 0)
			return NULL;
	}
	return json_pack("{s:O}", "addresses", addresses);
}

static json_t *state_json(const struct state_status *state)
{
	return json_pack("{s:I,s:I,s:I,s:b,s:b,s:o*,s:o*}", "disks", (json_int_t)state->disks,
			 "bytes", (json_int_t)state->bytes, "free_bytes",
			 (json_int_t)state->free_bytes, "encrypted", state->encrypted, "locked",
			 state->locked, "needs_first_key",
			 state->needs_first_key ? json_true() : NULL, "unlocking",
			 state->unlocking ? json_true() : NULL);
}

static json_t *machine_json(const struct machine_status *machine)
{
	cleanup_json json_t *vulnerabilities = json_object();

	for (uint32_t i = 0; i < machine->vulnerability_count; i++) {
		cleanup_json json_t *name = text_json(machine->vulnerabilities[i].name);

		if (json_object_set_new(vulnerabilities, json_string_value(name),
					text_json(machine->vulnerabilities[i].state)) < 0)
			return NULL;
	}
	return json_pack("{s:o,s:I,s:I,s:o,s:o,s:o*,s:O}", "cpu", text_json(machine->cpu), "cpus",
			 (json_int_t)machine->cpus, "memory_bytes",
			 (json_int_t)machine->memory_bytes, "kernel", text_json(machine->kernel),
			 "smt", text_json(machine->smt), "watchdog",
			 optional_json(machine->watchdog), "vulnerabilities", vulnerabilities);
}

/* Leaves the warning empty while the end is far off. */
static void warn_of_end(struct error *warning, const char *what, uint64_t end_s, uint64_t now_s,
			const char *cure)
{
	char when[TIME_SIZE];

	warning->text[0] = '\0';
	if (end_s > 0 && end_s <= now_s + EXPIRY_WARNING_DAYS * DAY_S)
		fail(warning, 0, "%s %s at %s; %s", what, end_s < now_s ? "expired" : "expires",
		     format_time(end_s, when), cure);
}

static json_t *warnings_json(const struct node_status *node, const char *more, uint64_t now_s)
{
	const struct identity_status *identity = &node->identity;
	cleanup_json json_t *warnings = json_array();
	struct error cert, ca;

	warn_of_end(&cert, "the node's certificate", identity->cert_not_after_s, now_s,
		    "`kiln enroll` gives it a new one");
	warn_of_end(&ca, "a trusted CA's certificate", identity->ca_not_after_s, now_s,
		    "put a new one in the configuration, with `kiln config apply`");

	const char *const texts[] = {
		identity->enrolled ?
			"" :
			"the node is not enrolled, so its certificate is signed by its own key; "
			"`kiln enroll` gives it one that clients can check",
		cert.text,
		ca.text,
		identity->warning,
		node->state.warning,
		node->network.problem,
		more,
	};

	for (size_t i = 0; i < ARRAY_LEN(texts); i++)
		if (texts[i][0] && json_array_append_new(warnings, text_json(texts[i])) < 0)
			return NULL;
	return json_incref(warnings);
}

static json_t *pool_and_machine_json(const struct node_status *node, const char *warning,
				     uint64_t now_ms)
{
	cleanup_json json_t *templates = json_array();
	uint32_t slots[SLOT_STATES], revived = 0, enlisted = 0;

	for (int state = 0; state < SLOT_STATES; state++) {
		revived += node->revived[state];
		enlisted += node->enlisted[state];
		slots[state] = node->revived[state] + node->enlisted[state];
	}
	for (const struct template_status *t = node->templates;
	     t < node->templates + node->template_count; t++) {
		if (t->state != TEMPLATE_UNUSED &&
		    json_array_append_new(templates, template_json(t)) < 0)
			return NULL;
		/* The sandboxes of a template that was removed run on. */
		for (int state = 0; state < SLOT_STATES; state++)
			slots[state] += t->slots[state];
	}
	return json_pack("{s:s,s:o,s:b,s:o*,s:o,s:I,s:I,s:o,s:i,s:I,s:{s:I,s:I},s:o,s:o*,s:o*,s:O,"
			 "s:o,s:o,s:o,s:o,s:o}",
			 "version", KILN_VERSION, "name", text_json(node->name), "ready",
			 node->ready, "problem", optional_json(node->problem), "warnings",
			 warnings_json(node, warning, now_ms / 1000), "time_ms", (json_int_t)now_ms,
			 "uptime_ms", (json_int_t)node->uptime_ms, "default_template",
			 text_json(node->default_template), "queued", node->queued,
			 "queue_timeout_ms", (json_int_t)node->queue_timeout_ms, "pool",
			 "memory_bytes", (json_int_t)node->pool_bytes, "reserved_bytes",
			 (json_int_t)node->reserved_bytes, "slots", slots_json(slots), "from_saves",
			 revived ? slots_json(node->revived) : NULL, "from_user_templates",
			 enlisted ? slots_json(node->enlisted) : NULL, "templates", templates,
			 "identity", identity_json(&node->identity), "config",
			 config_json(&node->identity), "network", network_json(&node->network),
			 "state", state_json(&node->state), "machine",
			 machine_json(&node->machine));
}

static json_t *release_json(const struct release *release)
{
	return release->version[0] ? json_pack("{s:s,s:s}", "version", release->version, "build",
					       release->build) :
				     NULL;
}

static json_t *attempt_json(const struct update_attempt *attempt)
{
	return json_pack("{s:I,s:s,s:s,s:o*}", "number", (json_int_t)attempt->number, "version",
			 attempt->version, "outcome", update_outcome_names[attempt->outcome],
			 "reason", optional_json(attempt->why));
}

static json_t *system_json(const struct system_status *system)
{
	json_t *left = system->phase >= UPDATE_DRAINING ?
			       json_integer((json_int_t)system->left_ms) :
			       NULL;

	return json_pack("{s:s,s:s,s:o*,s:o*,s:o*,s:b,s:o*}", "slot", system->slot, "phase",
			 update_phase_names[system->phase], "left_ms", left, "running",
			 release_json(&system->running), "other", release_json(&system->other),
			 "other_was_in_use", system->other_was_in_use, "last_update",
			 system->last.number ? attempt_json(&system->last) : NULL);
}

json_t *node_json(const struct node_status *node, const char *warning, uint64_t now_ms)
{
	cleanup_json json_t *all = pool_and_machine_json(node, warning, now_ms);
	json_t *upkeep = json_pack("{s:b,s:b,s:I,s:o*}", "draining", node->draining, "drained",
				   node->drained, "to_resume", (json_int_t)node->to_resume,
				   "system",
				   node->system.slot[0] ? system_json(&node->system) : NULL);

	return json_object_update_new(all, upkeep) == 0 ? json_incref(all) : NULL;
}
