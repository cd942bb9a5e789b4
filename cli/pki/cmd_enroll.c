#include <strings.h>

#include "cli/api/api.h"
#include "cli/command.h"
#include "cli/fleet/fleet.h"
#include "cli/pki/fingerprint.h"
#include "cli/pki/node_cert.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"

struct enrolment {
	const char *dir;
	const char *console;
	bool first_contact;
	uint64_t wait_end_ms;		 /* 0 without --wait */
	char expected[FINGERPRINT_SIZE]; /* empty if nothing vouches for a key */
	struct node_cert_wishes wishes;
	const struct fleet_node *member; /* NULL unless it is in a fleet */
	struct fleet_host host;		 /* its name there */
};

static bool can_ask(void)
{
	return isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
}

static void read_options(struct enrolment *how, int argc, char **argv)
{
	struct error err;
	int ways = 0;

	for (int option; (option = option_next(argc, argv));) {
		ways += option == 'f' || option == 'c' || option == '1';
		if (option == 'd')
			how->dir = optarg;
		else if (option == 'c')
			how->console = optarg;
		else if (option == '1')
			how->first_contact = true;
		else if (option == 'w')
			how->wait_end_ms = monotonic_ms() + 1000ULL * option_wait_s(argc, argv);
		else if (option == 'f' && fingerprint_parse(optarg, how->expected, &err) < 0)
			usage_error("%s", err.text);
		node_cert_option(&how->wishes, option);
	}
	if (ways > 1)
		usage_error("give only one of --fingerprint, --console and --first-contact");
	if (ways == 0 && !how->wishes.certificate && !can_ask())
		usage_error("there is no terminal on which to ask about the node's key; give "
			    "--fingerprint or --console, or --first-contact to take it on trust");
}

/* With --wait, the file may still be growing. */
static int read_console(struct enrolment *how, struct error *err)
{
	bool is_input = strcmp(how->console, "-") == 0;
	int r;

	do {
		cleanup_buf struct buf log = BUF_INIT(CONSOLE_LOG_MAX);

		r = files_read(how->console, &log, err);
		if (r == 0 &&
		    (r = fingerprint_from_console(buf_span(&log), how->expected, err)) < 0)
			fail(err, r, "%s: %s", is_input ? "the console log" : how->console,
			     err->text);
	} while (r == -ENODATA && !is_input && api_pause(how->wait_end_ms));
	return r;
}

/* Also shows that the node takes our certificate, and us for an operator. */
static int meet(const struct enrolment *how, const struct endpoint *endpoint,
		char fingerprint[FINGERPRINT_SIZE], struct error *err)
{
	struct endpoint stranger = *endpoint;

	stranger.key_only = true;
	memcpy(stranger.pin, how->expected, sizeof(stranger.pin));
	for (bool told = false;; told = true) {
		cleanup_answer struct answer answer = {};
		int r = api_call(&stranger, "GET", "/v1/node/certificate", NULL,
				 how->wait_end_ms ? API_TRY_MS : API_WAIT_MS, &answer, err);

		memcpy(fingerprint, answer.node.fingerprint, FINGERPRINT_SIZE);
		if (r == 0 || !api_may_recover(r, &answer))
			return r;
		if (!how->wait_end_ms)
			return fail(err, r, "%s. --wait waits for a node that is still booting",
				    err->text);
		if (!told)
			say("waiting for %s to answer", endpoint->url);
		if (!api_pause(how->wait_end_ms))
			return fail(err, r, "gave up waiting: %s", err->text);
	}
}

static int ask(const char *fingerprint, struct error *err)
{
	char reply[128] = "", pasted[FINGERPRINT_SIZE];

	say("the node's key is %s", fingerprint);
	fputs("Does its console show the same? Type yes or no, or paste the console's: ", stderr);
	fflush(stderr);
	if (fgets(reply, sizeof(reply), stdin))
		reply[strcspn(reply, "\r\n")] = '\0';
	if (strcasecmp(reply, "yes") == 0 || strcasecmp(reply, "y") == 0)
		return 0;
	if (fingerprint_parse(reply, pasted, err) < 0)
		return fail(err, -ECANCELED, "the key was not confirmed, so nothing was signed");
	if (strcmp(pasted, fingerprint) != 0)
		return fail(
			err, -EKEYREJECTED,
			"those differ, so nothing was signed; check the address, and that nobody is "
			"between you and the node");
	return 0;
}

static int judge(const struct enrolment *how, const struct pki_dir *dir,
		 const struct endpoint *endpoint, const char *fingerprint, struct error *err)
{
	cleanup_cert_file struct cert_file known = CERT_FILE_INIT;
	struct path record = node_cert_path(dir, endpoint);
	bool is_known = files_exist(record.text);
	int r = is_known ? cert_file_read(&known, record.text, err) : 0;

	if (r < 0 && how->first_contact)
		return r;
	if (r == 0 && is_known && strcmp(known.info.fingerprint, fingerprint) != 0) {
		say("%s was enrolled with the key %s, and now shows %s", endpoint->url,
		    known.info.fingerprint, fingerprint);
		if (how->first_contact)
			return fail(
				err, -EKEYREJECTED,
				"this is not a first contact, so nothing was signed. If the machine "
				"was installed again, give --fingerprint or --console, or remove %s",
				record.text);
	}
	if (how->first_contact && !is_known)
		say("taking the key %s unchecked. This trusts that nobody is between you and %s just "
		    "now; the node's console shows the key, should you want to compare later",
		    fingerprint, endpoint->host);
	return how->first_contact || how->expected[0] ? 0 : ask(fingerprint, err);
}

static bool is_at(const struct endpoint *endpoint, const struct fleet_address *address)
{
	return strcasecmp(endpoint->host, address->host) == 0 &&
	       strcmp(endpoint->port, address->port) == 0;
}

/* A fleet's node is reached at its own address, so HAProxy need not know of it yet. */
static int find_node(struct enrolment *how, struct endpoint *endpoint, struct error *err)
{
	char listed[sizeof(struct fleet_address) + sizeof("[]:")];
	const struct fleet *fleet = NULL;
	int r = fleet_path() ? fleet_find(&fleet, err) : 0;

	r = r ?: fleet_picked(fleet, &how->member, err);
	if (r < 0)
		return r;
	if (how->member)
		snprintf(listed, sizeof(listed),
			 strchr(how->member->address.host, ':') ? "[%s]:%s" : "%s:%s",
			 how->member->address.host, how->member->address.port);

	const char *address =
		option_operand(how->member ? NULL : "name the node, as in `kiln enroll 192.0.2.7`");

	if (endpoint_parse_address(endpoint, address ?: listed) < 0)
		usage_error("\"%s\" is not HOST, HOST:PORT or [IPV6]:PORT", address ?: listed);
	for (size_t i = 0; fleet && !how->member && i < fleet->node_count; i++)
		if (is_at(endpoint, &fleet->nodes[i].address))
			how->member = &fleet->nodes[i];
	if (!how->member || how->wishes.certificate)
		return 0;
	if (how->wishes.name_count + 2 >= PKI_HOSTS_MAX)
		usage_error("a certificate has at most %d names, and a fleet takes two",
			    PKI_HOSTS_MAX);
	how->host = fleet_host(fleet, how->member);
	how->wishes.names[how->wishes.name_count++] = how->host.text;
	how->wishes.names[how->wishes.name_count++] = fleet->name;
	return 0;
}

static int enroll(int argc, char **argv, struct error *err)
{
	cleanup_node_cert struct node_cert job = NODE_CERT_INIT;
	struct endpoint endpoint = { .url_from = "the address" };
	char fingerprint[FINGERPRINT_SIZE];
	struct enrolment how = {};
	struct pki_dir dir;

	read_options(&how, argc, argv);

	int r = find_node(&how, &endpoint, err) ?: pki_dir_find(&dir, how.dir, err);

	r = r ?: endpoint_find_files(&endpoint, how.dir, err);
	r = r ?: node_cert_prepare(&job, &dir, &how.wishes, &endpoint, err);
	if (r == 0 && how.console)
		r = read_console(&how, err);
	/* The CA has vouched for that key. */
	if (r == 0 && how.wishes.certificate && !how.expected[0])
		memcpy(how.expected, job.given.info.fingerprint, sizeof(how.expected));
	r = r ?: meet(&how, &endpoint, fingerprint, err);
	r = r ?: judge(&how, &dir, &endpoint, fingerprint, err);
	r = r ?: node_cert_enroll(&job, &endpoint, fingerprint, err);
	if (r < 0 || how.wishes.csr)
		return r;
	show("Next:");
	if (how.member)
		show("  export KILN_FLEET=%s", text_quoted(fleet_path()).text);
	else
		show("  export KILN_URL=%s", text_quoted(endpoint.url).text);
	if (how.dir && endpoint.from_dir) {
		char absolute[PATH_MAX];

		show("  export KILN_PKI=%s",
		     text_quoted(realpath(dir.path, absolute) ?: dir.path).text);
	}
	show("  kiln status%s%s", how.member ? " --node " : "", how.member ? how.member->name : "");
	return 0;
}

const struct command command_enroll = {
	.name = "enroll",
	.summary = "check a new node's key, and give it a certificate",
	.help = "HOST[:PORT] [OPTION]...\n\n"
		"The node's console shows its key. On a terminal you are asked to compare it; or give:\n"
		"  --fingerprint F     the key, as SHA256:...\n"
		"  --console FILE      a saved log of the console, as text or JSON; - is standard input\n"
		"  --first-contact     trust that nobody is between you and the node just now\n\n"
		"The certificate names HOST. The port is 8443 unless you give one.\n"
		"  --fleet FILE        it also gets the names that this fleet's HAProxy needs\n"
		"  --node NAME         which of the fleet's nodes it is; HOST can then be left out\n" NODE_CERT_HELP
		"  --days N            how long it lasts (default: 365)\n"
		"  --wait [T]          wait for a node that is still booting (default: 30m)\n" PKI_DIR_HELP
		"\n  kiln enroll 192.0.2.7 --console console.log\n",
	.options = (const struct option[]){ PKI_DIR_OPTION,
					    NODE_CERT_OPTIONS,
					    WAIT_OPTION,
					    { "fingerprint", required_argument, NULL, 'f' },
					    { "console", required_argument, NULL, 'c' },
					    { "first-contact", no_argument, NULL, '1' },
					    OPTIONS_END },
	.takes_operand = true,
	.run = enroll,
};
