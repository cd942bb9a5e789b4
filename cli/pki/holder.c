#include "cli/pki/holder.h"

#include <ctype.h>

#include "cli/api/api.h"
#include "cli/node/config_file.h"
#include "cli/terminal/text.h"

struct subject {
	char text[3 * sizeof(struct peer)];
};

static struct subject subject_of(const char *tenant, const char *role, const char *name)
{
	const char *const parts[][2] = { { "O=", tenant }, { ",OU=", role }, { ",CN=", name } };
	struct subject subject;
	char *end = subject.text;

	for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
		end = stpcpy(end, parts[i][0]);
		for (const unsigned char *c = (const unsigned char *)parts[i][1]; *c; c++)
			end += snprintf(end, sizeof("\\XX"), isalnum(*c) ? "%c" : "\\%02X", *c);
	}
	return subject;
}

/* One that is there already is from an interrupted run, or waits for an outside CA. */
static int own_key(const struct pki_dir *dir, const char *name, struct buf *key, struct error *err)
{
	struct path path = pki_dir_path(dir, "%s.key", name);
	char pem[PKI_PEM_SIZE];
	int r = 0;

	if (files_exist(path.text))
		say("using the key that is in %s", path.text);
	else
		r = pki_key_new(pem, err) ?:
			    files_create(path.text, span_text(pem), PRIVATE_MODE, err);
	return r ?: files_read(path.text, key, err);
}

static int ask_outside_ca(const struct pki_dir *dir, const char *name, const char *subject,
			  struct error *err)
{
	cleanup_buf struct buf key = BUF_INIT(PKI_FILE_MAX), csr = BUF_INIT(PKI_FILE_MAX);
	struct path path = pki_dir_path(dir, "%s.csr", name);
	int r = own_key(dir, name, &key, err);

	r = r ?: pki_signing_request(buf_span(&key), subject, &csr, err);
	r = r ?: files_replace(path.text, buf_span(&csr), PUBLIC_MODE, err);
	if (r < 0)
		return r;
	show("There is no " PKI_CA_KEY " in %s, so your CA must sign the request %s.", dir->path,
	     path.text);
	show("Next: have it signed for client authentication, with its subject as it is, and save");
	show("the certificate and any intermediates as %s.",
	     pki_dir_path(dir, "%s.pem", name).text);
	return 0;
}

static int read_request(const char *path, struct buf *csr, struct error *err)
{
	char fingerprint[FINGERPRINT_SIZE];
	int r = files_read(path, csr, err);

	if (r == 0 && pki_fingerprint(buf_span(csr), fingerprint, err) < 0)
		return fail(err, -EINVAL, "%s: %s", path, err->text);
	return r;
}

int holder_issue(const struct pki_dir *dir, const struct authority *ca,
		 const struct holder_request *wanted, struct error *err)
{
	cleanup_buf struct buf holder = BUF_INIT(PKI_FILE_MAX), cert = BUF_INIT(PKI_FILE_MAX);
	struct subject subject = subject_of(wanted->tenant, wanted->role, wanted->name);
	struct pki_request request = { .use = PKI_CLIENT, .subject = subject.text };
	struct path path = pki_dir_path(dir, "%s.pem", wanted->name), copy;
	struct pki_info info = {};

	if (files_exist(path.text))
		return fail(
			err, -EEXIST,
			"%s exists already; `kiln pki renew %s%s` renews it, or choose another name",
			path.text, wanted->name, dir->option);
	if (!authority_can_sign(ca) && wanted->csr)
		return fail(err, -ENOKEY,
			    "there is no " PKI_CA_KEY
			    " in %s; have your CA sign %s, with O=%s and OU=%s",
			    dir->path, wanted->csr, wanted->tenant, wanted->role);
	if (!authority_can_sign(ca))
		return ask_outside_ca(dir, wanted->name, subject.text, err);

	int r = wanted->csr ? read_request(wanted->csr, &holder, err) :
			      own_key(dir, wanted->name, &holder, err);

	r = r ?: authority_sign(ca, request, wanted->days, buf_span(&holder), &cert, err);
	r = r ?: pki_read(buf_span(&cert), 0, &info, err);
	if (r == 0 && !info.key_supported)
		return fail(
			err, -EINVAL,
			"nodes cannot use that key; use ECDSA (P-256 or P-384) or RSA (2048 bits "
			"or more)");
	r = r ?: pki_dir_record(dir, wanted->name, buf_span(&cert), &copy, err);
	r = r ?: files_create(path.text, buf_span(&cert), PUBLIC_MODE, err);
	if (r == 0)
		show("Issued %s: %s of the tenant %s, until %s.", path.text, wanted->role,
		     wanted->tenant, text_date(info.not_after).text);
	return r;
}

/* During a rotation, the certificate that we connect with must not run ahead of the node's trust. */
static int check_node_trusts(const struct pki_dir *dir, const struct authority *ca,
			     struct error *err)
{
	cleanup_buf struct buf trusted = BUF_INIT(PKI_FILE_MAX);
	cleanup_answer struct answer answer = {};
	struct endpoint endpoint;
	struct error ignored;

	if (!getenv("KILN_URL") || endpoint_find(&endpoint, dir->path, &ignored) < 0 ||
	    !endpoint.from_dir ||
	    api_call(&endpoint, "GET", "/v1/node/config", NULL, API_TRY_MS, &answer, &ignored) <
		    0 ||
	    config_text_ca(span_text(json_text(answer.document, "config")), &trusted) < 0 ||
	    pki_verify(ca->signer, buf_span(&trusted), &ignored) != -EACCES)
		return 0;
	return fail(err, -EACCES,
		    "%s does not trust the new CA yet, and would refuse you; first run "
		    "`kiln config set-ca FILE%s` and `kiln config apply FILE%s`",
		    endpoint.url, dir->option, dir->option);
}

static int check_renewal(const struct pki_dir *dir, const struct authority *ca, const char *name,
			 const struct pki_info *old, bool new_key, struct error *err)
{
	if (old->is_ca || !old->for_client)
		return fail(err, -EINVAL, "%s.pem is not the certificate of an operator or client",
			    name);
	if (!new_key && pki_dir_revoked(dir, old))
		return fail(err, -EKEYREVOKED,
			    "%s was revoked, and a renewal would let its key back in; "
			    "`kiln pki renew %s --new-key%s` gives it another",
			    name, name, dir->option);
	if (strcmp(name, PKI_OPERATOR) == 0 && authority_can_sign(ca) &&
	    strcmp(old->peer.issuer, ca->info.subject_hash) != 0)
		return check_node_trusts(dir, ca, err);
	return 0;
}

int holder_renew(const struct pki_dir *dir, const struct authority *ca, const char *name,
		 uint32_t days, bool new_key, struct error *err)
{
	cleanup_cert_file struct cert_file old = CERT_FILE_INIT;
	cleanup_buf struct buf cert = BUF_INIT(PKI_FILE_MAX);
	struct path path = pki_dir_path(dir, "%s.pem", name), kept, copy;
	struct path key_path = pki_dir_path(dir, "%s.key", name);
	char key[PKI_PEM_SIZE];
	struct pki_info info = {};

	if (!files_exist(path.text))
		return fail(err, -ENOENT, "there is no %s; `kiln pki list%s` shows what there is",
			    path.text, dir->option);

	int r = cert_file_read(&old, path.text, err);

	r = r ?: check_renewal(dir, ca, name, &old.info, new_key, err);
	r = r ?: pki_dir_record(dir, name, buf_span(&old.pem), &kept, err);
	if (r < 0)
		return r;

	const struct peer *who = &old.info.peer;
	struct subject subject = subject_of(who->tenant, who->role, who->name);
	struct pki_request request = { .use = PKI_CLIENT,
				       .subject = new_key ? subject.text : NULL };

	if (!authority_can_sign(ca) && !new_key && !files_exist(key_path.text))
		return fail(err, -ENOKEY, "neither the CA's key nor %s's is in %s; ask your CA",
			    name, dir->path);
	if (!authority_can_sign(ca))
		return (new_key ? pki_dir_retire_key(dir, name, err) : 0) ?:
			       ask_outside_ca(dir, name, subject.text, err);
	r = new_key ? pki_key_new(key, err) : 0;
	r = r	  ?:
		    authority_sign(ca, request, days, new_key ? span_text(key) : buf_span(&old.pem),
				   &cert, err);
	r = r ?: pki_read(buf_span(&cert), 0, &info, err);
	r = r ?: pki_dir_record(dir, name, buf_span(&cert), &copy, err);
	if (r == 0 && new_key)
		r = pki_dir_retire_key(dir, name, err) ?:
			    files_create(key_path.text, span_text(key), PRIVATE_MODE, err);
	r = r ?: files_replace(path.text, buf_span(&cert), PUBLIC_MODE, err);
	if (r < 0)
		return r;
	show("Renewed %s until %s, with %s key.", path.text, text_date(info.not_after).text,
	     new_key ? "a new" : "the same");
	if (old.info.not_after <= time(NULL) || pki_dir_revoked(dir, &old.info))
		return 0;
	show("The old certificate stays valid until %s, unless you revoke it on each node:",
	     text_date(old.info.not_after).text);
	show("  kiln pki revoke %s%s", text_quoted(kept.text).text, dir->option);
	return 0;
}
