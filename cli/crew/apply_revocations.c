#include "cli/crew/apply.h"
#include "cli/pki/revocation.h"

static int prepare(struct apply *a, json_t *wish, struct error *err)
{
	const struct endpoint *ours = &a->crew.at->endpoint;
	const char *file = json_text(wish, "certificate"), *crl = json_text(wish, "crl");
	cleanup_cert_file struct cert_file cert = CERT_FILE_INIT;
	struct peer *peer = &cert.info.peer;
	json_t *body = NULL;
	int r = apply_needs_operator(a, "a revocation", err);

	if (crl[0])
		return r							       ?:
			       revocation_of_list(apply_path(a, crl).text, &body, err) ?:
			       json_set(wish, "body", body, err);
	if (file[0]) {
		r = r ?: cert_file_read(&cert, apply_path(a, file).text, err);
		r = r ?: revocation_check_certificate(ours, &cert, file, err);
		body = json_pack("{s:o}", "certificate", json_from_lossy(buf_span(&cert.pem)));
	} else {
		r = r ?: pki_serial(json_text(wish, "serial"), peer, err);
		r = r ?: revocation_check_serial(ours, peer->serial, err);
		body = json_pack("{s:s}", "serial", peer->serial);
	}

	cleanup_json json_t *held = body;

	r = r ?: json_set(wish, "body", json_incref(held), err);
	r = r ?: json_set(wish, "serial", json_string(peer->serial), err);
	return r ?: json_set(wish, "issuer", json_string(file[0] ? peer->issuer : ""), err);
}

static bool is_listed(const json_t *reply, const json_t *wish)
{
	const json_t *one;

	json_for_each(one, json_object_get(reply, "revocations"))
		if (strcmp(json_text(one, "serial"), json_text(wish, "serial")) == 0 &&
		    (!json_text(one, "issuer")[0] ||
		     strcmp(json_text(one, "issuer"), json_text(wish, "issuer")) == 0))
			return true;
	return false;
}

/* Only a node can check a list, so that is sent each time. */
static void apply(struct apply *a, struct member *m, const json_t *wish)
{
	const char *crl = json_text(wish, "crl"), *serial = json_text(wish, "serial");
	struct error err;
	int r = crl[0] ? 0 : member_ask(m, "GET", ROUTE_REVOCATIONS, NULL, &err);

	if (r == 0 && !crl[0] && is_listed(m->api.reply.document, wish))
		return;
	if (r == 0 && !a->dry_run)
		r = member_ask(m, "POST", ROUTE_REVOCATIONS,
			       json_incref(json_object_get(wish, "body")), &err);
	if (r < 0)
		member_missed(m, "revoke %s: %s", crl[0] ? crl : serial, err.text);
	else if (!crl[0])
		member_changed(m, "revoked the certificate %s", serial);
	else if (a->dry_run || json_count(m->api.reply.document, "added") > 0)
		member_changed(m, "revoked the certificates in %s", crl);
}

const struct apply_kind apply_revocations = { "revocations", prepare, NULL, apply };
