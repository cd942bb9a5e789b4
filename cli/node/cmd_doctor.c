/* `kiln doctor`: looks at each thing between the user and a sandbox, and names the cure for what is wrong. */

#include "cli/api/api.h"
#include "cli/api/profile.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/dev/dev_doctor.h"
#include "cli/fleet/fleet.h"
#include "cli/pki/pki_dir.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"

#define SKEW_MAX_MS 30000
#define SOON_S (30L * 24 * 60 * 60)

static void check_dates(struct findings *f, const char *check, const char *path, const char *cure)
{
	cleanup_cert_file struct cert_file cert = CERT_FILE_INIT;
	time_t now = time(NULL);
	struct error err;

	if (cert_file_read(&cert, path, &err) < 0)
		findings_add(f, BAD, check, "%s", err.text);
	else if (now < cert.info.not_before)
		findings_add(
			f, BAD, check,
			"%s is not valid until %s, and this machine's clock says %s; set the clock, as "
			"with `timedatectl set-ntp true`",
			path, text_date(cert.info.not_before).text, text_date(now).text);
	else if (now + SOON_S > cert.info.not_after)
		findings_add(f, now > cert.info.not_after ? BAD : DOUBTFUL, check,
			     "%s %s on %s; %s", path,
			     now > cert.info.not_after ? "expired" : "expires",
			     text_date(cert.info.not_after).text, cure);
	else
		findings_add(f, GOOD, check, "%s, until %s", cert.info.subject,
			     text_date(cert.info.not_after).text);
}

static void check_clock(struct findings *f, const json_t *node, uint64_t asked_ms)
{
	uint64_t its_ms = json_count(node, "time_ms"), now_ms = realtime_ms();
	uint64_t skew_ms = its_ms > now_ms ? its_ms - now_ms : asked_ms - MIN(asked_ms, its_ms);

	if (skew_ms <= SKEW_MAX_MS)
		findings_add(f, GOOD, "clock", "the node's agrees with this machine's");
	else
		findings_add(
			f, BAD, "clock",
			"the node's is %s %s this machine's, so certificates and keys end at the wrong "
			"time. Give the node `network.time_servers`, and here run `timedatectl set-ntp "
			"true`; restart a dev node",
			text_duration((long long)(skew_ms / 1000)).text,
			its_ms > now_ms ? "ahead of" : "behind");
}

static void check_node(struct findings *f, const struct endpoint *endpoint)
{
	cleanup_answer struct answer answer = {};
	uint64_t asked_ms = realtime_ms();
	struct error err;

	if (api_call(endpoint, "GET", "/v1/node", NULL, API_TRY_MS, &answer, &err) < 0) {
		bool lacks_role = strcmp(json_text(answer.document, "code"), "forbidden") == 0;

		findings_add(f, lacks_role ? DOUBTFUL : BAD, "connection", "%s", err.text);
		return;
	}

	const json_t *node = answer.document, *warnings = json_object_get(node, "warnings");

	findings_add(f, GOOD, "connection", "%s, with each side's certificate accepted",
		     endpoint->url);
	check_clock(f, node, asked_ms);
	if (json_flag(json_object_get(node, "state"), "locked"))
		findings_add(f, BAD, "node", "its state is encrypted; `kiln node unlock` opens it");
	else if (json_text(node, "problem")[0])
		findings_add(f, BAD, "node", "%s", json_text(node, "problem"));
	else if (!json_flag(node, "ready"))
		findings_add(f, DOUBTFUL, "node", "it is still starting");
	else if (json_flag(node, "draining"))
		findings_add(f, DOUBTFUL, "node",
			     "it takes no new work; see `kiln node drain --help`");
	else
		findings_add(f, GOOD, "node", "%s is ready, with kiln %s", json_text(node, "name"),
			     json_text(node, "version"));
	for (size_t i = 0; i < json_array_size(warnings); i++)
		findings_add(f, DOUBTFUL, "node", "%s",
			     json_string_value(json_array_get(warnings, i)) ?: "");
}

static int doctor(int argc, char **argv, struct error *err)
{
	cleanup_json json_t *all = NULL;
	struct endpoint endpoint;

	while (option_next(argc, argv))
		all = all ?: json_array();

	struct findings f = { .all = all };
	bool found = endpoint_find(&endpoint, NULL, err) == 0;

	if (profile_in_use())
		findings_add(&f, GOOD, "profile", "%s", profile_in_use());
	if (!(getenv("KILN_URL") ?: "")[0] && !fleet_path())
		dev_doctor(&f, found);
	if (found && !endpoint.inward) {
		check_dates(&f, "ca", endpoint.ca, "`kiln pki renew --ca` makes the next");
		check_dates(&f, "certificate", endpoint.cert,
			    "`kiln pki renew NAME` makes the next");
	}
	if (found)
		check_node(&f, &endpoint);
	else
		findings_add(&f, BAD, "node", "%s", err->text);
	if (all)
		show_json(all, false);
	return f.bad ? EXIT_FAILURE : 0;
}

const struct command command_doctor = {
	.name = "doctor",
	.summary = "find out why kiln does not work, and what to do",
	.help = "[--json]\n\n"
		"It checks your certificates, the connection, both clocks and the node; and for a dev\n"
		"node also QEMU, KVM, the image and the port. It changes nothing, and exits with 1 if a\n"
		"check fails.\n\n"
		"  kiln doctor\n" ENDPOINT_HELP,
	.options = (const struct option[]){ JSON_OPTION, OPTIONS_END },
	.run = doctor,
};
