#include "cli/pki/node_cert.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <strings.h>

#include "cli/api/api.h"
#include "cli/command.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"
#include "lib/text/ascii.h"

#define ROUTE "/v1/node/certificate"
#define HOST_CHARACTERS ALPHANUMERIC ".-_"
#define CHANGEOVER_WAIT_MS 15000

static bool host_valid(const char *host)
{
	struct in6_addr address;
	const char *rest = strncmp(host, "*.", 2) == 0 ? host + 2 : host;

	return inet_pton(AF_INET6, host, &address) == 1 ||
	       (rest[0] && !rest[strspn(rest, HOST_CHARACTERS)] && strlen(host) < PKI_HOST_SIZE);
}

void node_cert_option(struct node_cert_wishes *wishes, int option)
{
	if (option == 'y')
		wishes->days = option_number("--days", 1, DAYS_MAX);
	else if (option == 'R')
		wishes->csr = optarg;
	else if (option == 'C')
		wishes->certificate = optarg;
	else if (option == 'n' && !host_valid(optarg))
		usage_error("--name takes one host name or address, with no port, not \"%s\"",
			    optarg);
	else if (option == 'n' && wishes->name_count == PKI_HOSTS_MAX - 1)
		usage_error("a certificate has at most %d names", PKI_HOSTS_MAX);
	else if (option == 'n')
		wishes->names[wishes->name_count++] = optarg;
	if (wishes->csr && wishes->certificate)
		usage_error("--csr is one step and --certificate the next; give one of them");
	if (wishes->certificate && (wishes->name_count || wishes->days))
		usage_error("with --certificate, the CA has already chosen the names and dates");
}

struct path node_cert_path(const struct pki_dir *dir, const struct endpoint *endpoint)
{
	char host[ENDPOINT_HOST_SIZE] = "";
	struct in6_addr address;

	/* One spelling for each host. */
	if (inet_pton(AF_INET6, endpoint->host, &address) == 1)
		inet_ntop(AF_INET6, &address, host, sizeof(host));
	else
		for (size_t i = 0; endpoint->host[i]; i++)
			host[i] = (char)tolower((unsigned char)endpoint->host[i]);
	return pki_dir_path(dir, PKI_NODES "/%.200s_%s.pem", host, endpoint->port);
}

/* Installing a certificate that we would then refuse could only cut us off. */
static int check_trusted(struct span chain, const char *what, const struct endpoint *endpoint,
			 struct error *err)
{
	cleanup_cert_file struct cert_file cas = CERT_FILE_INIT;
	int r = cert_file_read(&cas, endpoint->ca, err);

	if (r == 0 && pki_verify(chain, buf_span(&cas.pem), err) < 0)
		return fail(err, -EKEYREJECTED,
			    "%s does not pass under %s: %s; that file must hold the CA that signs, "
			    "or the certificate be followed by its intermediates",
			    what, endpoint->ca, err->text);
	return r;
}

static int read_given(struct node_cert *job, const struct endpoint *endpoint, struct error *err)
{
	const char *path = job->wishes->certificate;
	int r = cert_file_read(&job->given, path, err);

	r = r ?: check_trusted(buf_span(&job->given.pem), path, endpoint, err);
	if (r == 0 && !job->given.info.for_server)
		return fail(err, -EINVAL,
			    "%s is not for server authentication; have it signed as that", path);
	if (r == 0 && !endpoint_named_in(endpoint, &job->given.info))
		return fail(
			err, -EINVAL,
			"%s does not name %s; have it signed with that subject alternative name",
			path, endpoint->host);
	return r;
}

int node_cert_prepare(struct node_cert *job, const struct pki_dir *dir,
		      const struct node_cert_wishes *wishes, const struct endpoint *endpoint,
		      struct error *err)
{
	job->dir = dir;
	job->wishes = wishes;
	if (wishes->csr)
		return 0;
	if (wishes->certificate)
		return read_given(job, endpoint, err);

	int r = authority_load(&job->ca, dir, err);

	if (r == 0 && !authority_can_sign(&job->ca))
		return fail(err, -ENOKEY,
			    "there is no " PKI_CA_KEY
			    " in %s to sign with; for an outside CA, give "
			    "--csr FILE, have that signed, then give --certificate FILE",
			    dir->path);
	return r;
}

void node_cert_done(struct node_cert *job)
{
	authority_done(&job->ca);
	cert_file_done(&job->given);
}

static int add_host(struct pki_request *request, const char *host, struct error *err)
{
	for (size_t i = 0; i < PKI_HOSTS_MAX; i++) {
		if (!request->hosts[i] || strcasecmp(request->hosts[i], host) == 0) {
			request->hosts[i] = host;
			return 0;
		}
	}
	return fail(err, -E2BIG,
		    "a certificate has at most %d names; `kiln enroll` starts the list afresh",
		    PKI_HOSTS_MAX);
}

static void show_hosts(const struct pki_request *request)
{
	for (size_t i = 0; i < PKI_HOSTS_MAX && request->hosts[i]; i++)
		show("  %s", request->hosts[i]);
}

static int write_request(const struct node_cert *job, const struct pki_request *request,
			 struct span csr, struct error *err)
{
	const char *path = job->wishes->csr;
	int r = files_replace(path, csr, PUBLIC_MODE, err);

	if (r < 0)
		return r;
	show("Wrote the node's request to %s. Have your CA sign it for server authentication,",
	     path);
	show("with these as subject alternative names:");
	show_hosts(request);
	show("Next: run this command again with --certificate FILE in place of --csr.");
	return 0;
}

static int await_changeover(const struct endpoint *endpoint, struct error *err)
{
	uint64_t end_ms = monotonic_ms() + CHANGEOVER_WAIT_MS;
	int r;

	do {
		cleanup_json json_t *node = NULL;

		r = api_get(endpoint, "/v1/node", API_WAIT_MS, &node, err);
	} while (r < 0 && api_pause(end_ms));
	return r < 0 ? fail(err, r, "the node took the certificate, but then: %s", err->text) : 0;
}

static int install(const struct node_cert *job, const struct endpoint *pinned, struct span chain,
		   struct error *err)
{
	cleanup_json json_t *body = json_pack("{s:s%}", "certificate", chain.data, chain.len);
	cleanup_answer struct answer answer = {};
	struct path record = node_cert_path(job->dir, pinned);
	struct endpoint checked = *pinned;
	struct pki_info info;
	int r = pki_read(chain, 0, &info, err);

	r = r ?: api_call(pinned, "PUT", ROUTE, body, API_WAIT_MS, &answer, err);
	if (r < 0)
		return r;
	if (pki_dir_keep(&record, chain, err) < 0)
		say("%s", err->text);
	checked.key_only = false;
	r = await_changeover(&checked, err);
	if (r < 0)
		return r;
	show("The node has a certificate until %s, for:", text_date(info.not_after).text);
	for (size_t i = 0; i < MIN(info.host_count, PKI_HOSTS_MAX); i++)
		show("  %s", info.hosts[i]);
	return 0;
}

/* request holds the names that come before those of --name. */
static int certify(const struct node_cert *job, const struct endpoint *pinned,
		   struct pki_request *request, const json_t *offer, struct error *err)
{
	cleanup_buf struct buf chain = BUF_INIT(PKI_FILE_MAX);
	struct span csr = span_text(json_text(offer, "request"));
	char fingerprint[FINGERPRINT_SIZE], subject[sizeof("CN=") + PKI_NAME_MAX];
	int r = 0;

	for (size_t i = 0; r == 0 && i < job->wishes->name_count; i++)
		r = add_host(request, job->wishes->names[i], err);
	if (r < 0)
		return r;
	if (job->wishes->certificate && strcmp(job->given.info.fingerprint, pinned->pin) != 0)
		return fail(
			err, -EINVAL,
			"%s is for another key than the node's; have the request of --csr signed",
			job->wishes->certificate);
	if (job->wishes->certificate)
		return install(job, pinned, buf_span(&job->given.pem), err);
	if (pki_fingerprint(csr, fingerprint, err) < 0 || strcmp(fingerprint, pinned->pin) != 0)
		return fail(
			err, -EBADMSG,
			"the node asks for a certificate for a key that is not the one it proved; "
			"nothing was signed");
	if (job->wishes->csr)
		return write_request(job, request, csr, err);
	snprintf(subject, sizeof(subject), "CN=%.*s", PKI_NAME_MAX, request->hosts[0]);
	request->subject = subject;
	r = authority_sign(&job->ca, *request, job->wishes->days ?: HOLDER_DAYS, csr, &chain, err);
	request->subject = NULL;
	r = r ?: check_trusted(buf_span(&chain), "the new certificate", pinned, err);
	return r ?: install(job, pinned, buf_span(&chain), err);
}

int node_cert_enroll(const struct node_cert *job, const struct endpoint *endpoint,
		     const char *fingerprint, struct error *err)
{
	struct pki_request request = { .use = PKI_SERVER, .hosts = { endpoint->host } };
	struct endpoint pinned = *endpoint;
	cleanup_json json_t *offer = NULL;

	pinned.key_only = true;
	snprintf(pinned.pin, sizeof(pinned.pin), "%s", fingerprint);
	return api_get(&pinned, ROUTE, API_WAIT_MS, &offer, err) ?:
		       certify(job, &pinned, &request, offer, err);
}

int node_cert_renew(const struct pki_dir *dir, const struct node_cert_wishes *wishes,
		    struct error *err)
{
	cleanup_node_cert struct node_cert job = NODE_CERT_INIT;
	cleanup_answer struct answer offer = {};
	struct pki_request request = { .use = PKI_SERVER };
	struct endpoint endpoint;
	int r = endpoint_find(&endpoint, dir->option[0] ? dir->path : NULL, err);

	r = r ?: node_cert_prepare(&job, dir, wishes, &endpoint, err);
	r = r ?: api_call(&endpoint, "GET", ROUTE, NULL, API_WAIT_MS, &offer, err);
	if (r < 0)
		return r;

	/* The names are the handshake's: in its reply a node could claim any. */
	const struct pki_info *old = &offer.node;

	for (size_t i = 0; r == 0 && i < MIN(old->host_count, PKI_HOSTS_MAX); i++)
		r = add_host(&request, old->hosts[i], err);
	if (r == 0 && old->host_count == 0)
		r = add_host(&request, endpoint.host, err);
	memcpy(endpoint.pin, old->fingerprint, sizeof(endpoint.pin));
	return r ?: certify(&job, &endpoint, &request, offer.document, err);
}
