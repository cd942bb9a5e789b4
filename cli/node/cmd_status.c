#include "cli/api/api.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/node/system_text.h"
#include "cli/pki/authority.h"
#include "cli/terminal/text.h"
#include "lib/config/units.h"
#include "lib/util.h"

#define EXPIRY_WARNING_S (30 * DAY_S)
#define CLOCK_WARNING_S 300

/* Rounded, as an exact size can be hard to read. */
static struct units_text size(const json_t *object, const char *key)
{
	return units_text(UNITS_BYTES, json_count(object, key) / MIB * MIB);
}

static void print_identity(const json_t *node)
{
	const json_t *identity = json_object_get(node, "identity");
	const json_t *config = json_object_get(node, "config");
	const json_t *addresses = json_object_get(json_object_get(node, "network"), "addresses");

	for (size_t i = 0; i < json_array_size(addresses); i++)
		show("Address:   %s on %s", json_text(json_array_get(addresses, i), "address"),
		     json_text(json_array_get(addresses, i), "interface"));
	if (identity)
		show("Key:       %s", json_text(identity, "fingerprint"));
	if (json_flag(identity, "enrolled"))
		show("Expiry:    the node's certificate on %.10s, its CA on %.10s",
		     json_text(identity, "certificate_not_after"),
		     json_text(identity, "ca_not_after"));
	if (config)
		show("Config:    %s%s%s", json_text(config, "source"),
		     json_flag(config, "on_trial") ? ", on trial" : "",
		     json_flag(config, "reboot_needed") ? "; part of it awaits `kiln node reboot`" :
							  "");
}

static void print_machine(const json_t *node)
{
	const json_t *state = json_object_get(node, "state");
	const json_t *machine = json_object_get(node, "machine");
	json_t *weaknesses = json_object_get(machine, "vulnerabilities");
	unsigned long long disks = json_count(state, "disks");

	if (disks > 0)
		show("Disk:      %.1fG of %.1fG free%s%s",
		     (double)json_count(state, "free_bytes") / GIB,
		     (double)json_count(state, "bytes") / GIB, disks > 1 ? ", mirrored" : "",
		     json_flag(state, "encrypted") ? ", encrypted" : "");
	else if (json_flag(state, "unlocking"))
		show("Disk:      being unlocked; `kiln node logs` shows how far that is");
	else if (json_flag(state, "needs_first_key"))
		show("Disk:      locked; `kiln node unlock --first` gives it its first key");
	else if (json_flag(state, "locked"))
		show("Disk:      locked; `kiln node unlock` opens it");
	else if (state)
		show("Disk:      not mounted");
	if (machine)
		show("Machine:   %s, %llu CPUs, %s, %.1fG", json_text(machine, "cpu"),
		     json_count(machine, "cpus"), system_smt_text(machine),
		     (double)json_count(machine, "memory_bytes") / GIB);
	/* The kernel also says such things as "Mitigation: ...; SMT vulnerable". */
	for (void *at = json_object_iter(weaknesses); at;
	     at = json_object_iter_next(weaknesses, at)) {
		const char *words = json_string_value(json_object_iter_value(at)) ?: "";

		if (strcasestr(words, "vulnerable"))
			show("CPU flaw:  %s: %s", json_object_iter_key(at), words);
	}
}

static void warn_of_expiry(const char *path, bool is_ca, FILE *out)
{
	cleanup_cert_file struct cert_file file = CERT_FILE_INIT;
	struct pki_info *info = &file.info;
	struct error line;

	if (cert_file_read(&file, path, &line) < 0)
		return;
	for (size_t i = 0; pki_read(buf_span(&file.pem), i, info, &line) == 0; i++) {
		if (info->not_after - time(NULL) > EXPIRY_WARNING_S)
			continue;
		fail(&line, 0, "%s in %s %s on %s; see `kiln pki renew%s`",
		     is_ca || i > 0 ? "a CA" : "your certificate", path,
		     info->not_after < time(NULL) ? "expired" : "expires",
		     text_date(info->not_after).text, is_ca || i > 0 ? " --ca" : " NAME");
		text_put_lines(out, "Warning:   ", span_text(line.text));
	}
}

/* What only this machine can know. */
static void print_own_warnings(const json_t *node, const struct endpoint *endpoint, FILE *out)
{
	long long node_s = (long long)(json_count(node, "time_ms") / 1000),
		  off_s = node_s - time(NULL);

	warn_of_expiry(endpoint->cert, false, out);
	warn_of_expiry(endpoint->ca, true, out);
	if (node_s > 0 && llabs(off_s) > CLOCK_WARNING_S)
		fprintf(out,
			"Warning:   the node's clock is %lld minutes %s yours; name a time server in "
			"its configuration\n",
			llabs(off_s) / 60, off_s > 0 ? "ahead of" : "behind");
}

static void print_node(const json_t *node, const struct endpoint *endpoint)
{
	const json_t *pool = json_object_get(node, "pool");
	const json_t *saved = json_object_get(node, "from_saves");
	const json_t *users = json_object_get(node, "from_user_templates");
	const json_t *warnings = json_object_get(node, "warnings");
	unsigned long long up_s = json_count(node, "uptime_ms") / 1000;

	show("Node:      %s at %s", json_text(node, "name"), endpoint->url);
	show("State:     %s, up for %lluh %02llum %02llus",
	     json_is_true(json_object_get(node, "ready")) ? "ready" : "not ready", up_s / 3600,
	     up_s / 60 % 60, up_s % 60);
	if (json_text(node, "problem")[0])
		show("Problem:   %s", json_text(node, "problem"));
	for (size_t i = 0; i < json_array_size(warnings); i++)
		show("Warning:   %s", json_string_value(json_array_get(warnings, i)) ?: "");
	print_own_warnings(node, endpoint, stdout);
	show("Version:   %s", json_text(node, "version"));
	system_show(node);
	print_identity(node);
	print_machine(node);
	show("Pool:      %s of %s reserved, %llu queued", size(pool, "reserved_bytes").text,
	     size(pool, "memory_bytes").text, json_count(node, "queued"));
	if (saved)
		show("Resumed:   %llu busy, %llu starting and %llu ending, from saves and not templates",
		     json_count(saved, "busy"),
		     json_count(saved, "warming") + json_count(saved, "warm"),
		     json_count(saved, "ending"));
	if (users)
		show("Enlisted:  %llu busy, %llu warm, %llu warming and %llu ending, from users' templates and for builds",
		     json_count(users, "busy"), json_count(users, "warm"),
		     json_count(users, "warming"), json_count(users, "ending"));
	show("Default:   %s", json_text(node, "default_template"));
}

static void print_templates(const json_t *templates)
{
	int width = strlen("TEMPLATE");

	for (size_t i = 0; i < json_array_size(templates); i++)
		width = MAX(width, (int)strnlen(json_text(json_array_get(templates, i), "name"),
						TEMPLATE_NAME_SIZE));
	printf("\n%-*s  STATE   CPUS  MEMORY    DISK  TARGET  WARM  WARMING  BUSY  ENDING\n", width,
	       "TEMPLATE");
	for (size_t i = 0; i < json_array_size(templates); i++) {
		const json_t *t = json_array_get(templates, i),
			     *slots = json_object_get(t, "slots");

		show("%-*s  %-6s  %4llu  %6s  %6s  %6llu  %4llu  %7llu  %4llu  %6llu", width,
		     json_text(t, "name"), json_text(t, "state"), json_count(t, "cpus"),
		     size(t, "memory_bytes").text, size(t, "disk_bytes").text,
		     json_count(t, "warm_target") + json_count(t, "warm_extra"),
		     json_count(slots, "warm"), json_count(slots, "warming"),
		     json_count(slots, "busy"), json_count(slots, "ending"));
		if (json_text(t, "error")[0])
			show("  %s", json_text(t, "error"));
	}
}

static int status(int argc, char **argv, struct error *err)
{
	cleanup_json json_t *node = NULL;
	struct endpoint endpoint;
	const char *dir = NULL;
	bool as_json = false;

	for (int option; (option = option_next(argc, argv));) {
		if (option == 'd')
			dir = optarg;
		else
			as_json = true;
	}

	int r = endpoint_find(&endpoint, dir, err);

	r = r ?: api_get(&endpoint, "/v1/node", API_WAIT_MS, &node, err);
	if (r < 0)
		return r;
	if (as_json) {
		show_json(node, false);
		print_own_warnings(node, &endpoint, stderr);
	} else {
		print_node(node, &endpoint);
		print_templates(json_object_get(node, "templates"));
	}
	return 0;
}

const struct command command_status = {
	.name = "status",
	.summary = "show a node's readiness, warnings, templates and slots",
	.help = "[--json] [--dir D]\n\n"
		"  --json              print the node's own answer to GET /v1/node\n" PKI_DIR_HELP
		"\n  kiln status --json | jq .slots\n" ENDPOINT_HELP,
	.options = (const struct option[]){ PKI_DIR_OPTION, JSON_OPTION, OPTIONS_END },
	.run = status,
};
