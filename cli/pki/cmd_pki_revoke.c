#include "cli/api/api.h"
#include "cli/command.h"
#include "cli/crew/crew.h"
#include "cli/pki/revocation.h"
#include "cli/terminal/text.h"

struct revoking {
	struct pki_dir dir;
	struct endpoint endpoint;
	struct crew crew; /* empty unless it is for every node of a fleet */
	const char *name;
	json_t *certificates; /* serial to PEM */
};

static void revoking_done(struct revoking *job)
{
	crew_done(&job->crew);
	json_decref(job->certificates);
}

static int send_one(const struct revoking *job, const struct endpoint *to, const json_t *body,
		    const char *serial, struct error *err)
{
	cleanup_answer struct answer answer = {};
	int r = body ? api_call(to, "POST", ROUTE_REVOCATIONS, body, API_WAIT_MS, &answer, err) :
		       fail(err, -ENOMEM, "out of memory");

	if (r < 0 && answer.sent && !answer.status)
		return fail(err, r, "%s; the node may have taken it: see `kiln pki revoke --list`",
			    err->text);
	if (r < 0)
		return r;

	unsigned long long added = json_count(answer.document, "added");

	if (!serial) {
		show("%s has revoked %llu more certificate%s.", to->url, added,
		     added == 1 ? "" : "s");
		return 0;
	}
	show("%s %s the certificate with the serial %s.", to->url,
	     added ? "has revoked" : "had already revoked", serial);
	if (!files_exist(pki_dir_path(&job->dir, PKI_CA).text))
		return 0;

	struct path mark = pki_dir_path(&job->dir, PKI_REVOKED "/%s", serial);

	if (pki_dir_keep(&mark, span_text(""), err) < 0)
		say("%s", err->text);
	return 0;
}

/* Takes the body. The serial is NULL for a list. A fleet's node that fails is noted, and passed over. */
static int send_all(const struct revoking *job, json_t *taken, const char *serial,
		    struct error *err)
{
	cleanup_json json_t *body = taken;

	if (job->crew.count == 0)
		return send_one(job, &job->endpoint, body, serial, err);
	crew_for_each(m, &job->crew)
		if (json_array_size(m->problems) == 0 &&
		    send_one(job, &m->endpoint, body, serial, err) < 0)
			member_missed(m, "%s", err->text);
	return 0;
}

static int add(struct revoking *job, const struct cert_file *cert, const char *path,
	       struct error *err)
{
	if (json_object_set_new(job->certificates, cert->info.peer.serial,
				json_stringn((const char *)cert->pem.data, cert->pem.len)) < 0)
		return fail(err, -ENOMEM, "out of memory");
	return revocation_check_certificate(&job->endpoint, cert, path, err);
}

static int add_file(struct revoking *job, const char *path, struct error *err)
{
	cleanup_cert_file struct cert_file cert = CERT_FILE_INIT;

	return cert_file_read(&cert, path, err) ?: add(job, &cert, path, err);
}

/* The copies are NAME.SERIAL, and a name may hold dots itself. */
static int add_if_named(void *context, const char *path, const char *name,
			const struct cert_file *cert, struct error *err)
{
	struct revoking *job = context;
	size_t len = strlen(job->name);

	if (strrchr(name, '.') != name + len || strncmp(name, job->name, len) != 0 ||
	    cert->info.not_after <= time(NULL))
		return 0;
	return add(job, cert, path, err);
}

static int gather(struct revoking *job, struct error *err)
{
	struct path path = pki_dir_path(&job->dir, "%s.pem", job->name);

	if (pki_name_valid(job->name) && files_exist(path.text))
		return add_file(job, path.text, err) ?:
			       pki_dir_each(&job->dir, PKI_ISSUED, add_if_named, job, err);
	if (files_exist(job->name) || strcmp(job->name, "-") == 0)
		return add_file(job, job->name, err);
	return fail(err, -ENOENT,
		    "%s is neither a file nor a holder in %s; `kiln pki list%s` shows those",
		    job->name, job->dir.path, job->dir.option);
}

static int revoke_certificates(struct revoking *job, struct error *err)
{
	int r = gather(job, err);

	for (void *at = json_object_iter(job->certificates); r == 0 && at;
	     at = json_object_iter_next(job->certificates, at))
		r = send_all(job, json_pack("{s:O}", "certificate", json_object_iter_value(at)),
			     json_object_iter_key(at), err);
	return r;
}

static int revoke_serial(const struct revoking *job, const char *text, struct error *err)
{
	struct peer peer;

	if (pki_serial(text, &peer, err) < 0)
		usage_error("--serial %s: %s", text, err->text);
	return revocation_check_serial(&job->endpoint, peer.serial, err) ?:
		       send_all(job, json_pack("{s:s}", "serial", peer.serial), peer.serial, err);
}

static int revoke_list(const struct revoking *job, const char *path, struct error *err)
{
	json_t *body = NULL;

	return revocation_of_list(path, &body, err) ?: send_all(job, body, NULL, err);
}

static int note_name(void *names, const char *path, const char *name, const struct cert_file *cert,
		     struct error *err)
{
	(void)path, (void)name, (void)err;
	json_object_set_new(names, cert->info.peer.serial,
			    json_from_lossy(span_text(cert->info.peer.name)));
	return 0;
}

static int show_revoked(const struct revoking *job, struct error *err)
{
	cleanup_json json_t *answer = NULL;
	cleanup_json json_t *names = json_object();
	int r = api_get(&job->endpoint, ROUTE_REVOCATIONS, API_WAIT_MS, &answer, err);

	r = r ?: pki_dir_each(&job->dir, PKI_ISSUED, note_name, names, err);
	if (r < 0)
		return r;

	const json_t *list = json_object_get(answer, "revocations");

	if (json_array_size(list) == 0)
		show("%s has revoked nothing.", job->endpoint.url);
	else
		show("%-40s  %-16s  NAME", "SERIAL", "ISSUER");
	for (size_t i = 0; i < json_array_size(list); i++) {
		const char *serial = json_text(json_array_get(list, i), "serial");
		const char *issuer = json_text(json_array_get(list, i), "issuer");

		show("%-40s  %-16.16s  %s", serial, issuer[0] ? issuer : "any",
		     json_string_value(json_object_get(names, serial)) ?: "-");
	}
	return 0;
}

static int pki_revoke(int argc, char **argv, struct error *err)
{
	__attribute__((cleanup(revoking_done))) struct revoking job = { .certificates =
										json_object() };
	const char *dir = NULL, *serial = NULL, *crl = NULL;
	int wishes = 0;

	for (int option; (option = option_next(argc, argv));) {
		dir = option == 'd' ? optarg : dir;
		serial = option == 's' ? optarg : serial;
		crl = option == 'c' ? optarg : crl;
		wishes += option == 's' || option == 'c' || option == 'l';
	}
	job.name = option_operand(NULL);
	if (wishes + (job.name != NULL) != 1)
		usage_error("give one of NAME, FILE, --serial, --crl and --list");

	int r = pki_dir_find(&job.dir, dir, err) ?: endpoint_find(&job.endpoint, dir, err);

	if (r == 0 && job.endpoint.fleet && (job.name || serial || crl))
		r = crew_open(&job.crew, dir, false, err);
	if (r < 0)
		return r;
	if (job.name)
		r = revoke_certificates(&job, err);
	else if (serial)
		r = revoke_serial(&job, serial, err);
	else if (crl)
		r = revoke_list(&job, crl, err);
	else
		return show_revoked(&job, err);
	if (r == 0 && job.crew.count > 0)
		return crew_report(&job.crew, false, "run this again, or `kiln fleet apply`");
	if (r == 0)
		show("Nodes share nothing: run this for each node that trusts the same CA.");
	return r;
}

const struct command command_pki_revoke = {
	.name = "pki revoke",
	.summary = "have a node refuse a certificate, and end its connections",
	.help = "NAME | FILE | --serial S | --crl FILE | --list [OPTION]...\n\n"
		"  NAME                every certificate that this holder has been given\n"
		"  FILE                the certificate in this file\n"
		"  --serial S          any certificate with this hexadecimal serial\n"
		"  --crl FILE          all in a revocation list (PEM) that a trusted CA has signed\n"
		"  --list              show what the node has revoked\n" PKI_DIR_HELP
		"\n  kiln pki revoke ci\n" ENDPOINT_HELP,
	.options = (const struct option[]){ PKI_DIR_OPTION,
					    { "serial", required_argument, NULL, 's' },
					    { "crl", required_argument, NULL, 'c' },
					    { "list", no_argument, NULL, 'l' },
					    OPTIONS_END },
	.takes_operand = true,
	.run = pki_revoke,
};
