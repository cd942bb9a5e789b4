#include "cli/pki/revocation.h"

#include "cli/pki/authority.h"

int revocation_check_serial(const struct endpoint *ours, const char *serial, struct error *err)
{
	cleanup_cert_file struct cert_file own = CERT_FILE_INIT;

	if (cert_file_read(&own, ours->cert, err) < 0 || strcmp(own.info.peer.serial, serial) != 0)
		return 0;
	return fail(
		err, -EPERM,
		"you connect with that certificate (%s), and would lock yourself out; first run "
		"`kiln pki renew NAME --new-key`, then revoke the old certificate",
		ours->cert);
}

int revocation_check_certificate(const struct endpoint *ours, const struct cert_file *cert,
				 const char *path, struct error *err)
{
	if (cert->info.is_ca && is_root(&cert->info))
		return fail(
			err, -EINVAL,
			"%s is a root CA; to stop trusting one, take it out of the configuration's `ca`",
			path);
	return revocation_check_serial(ours, cert->info.peer.serial, err);
}

int revocation_of_list(const char *path, json_t **body, struct error *err)
{
	cleanup_buf struct buf crl = BUF_INIT(MIB);
	int r = files_read(path, &crl, err);

	if (r < 0)
		return r;
	if (!strstr(buf_text(&crl), "-----BEGIN X509 CRL-----"))
		return fail(err, -EINVAL,
			    "%s is not a revocation list in PEM form; `openssl crl -inform DER` "
			    "converts a binary one",
			    path);
	if (pki_has_private_key(buf_span(&crl)))
		return fail(err, -EINVAL, "%s holds a private key too; give the list alone", path);
	*body = json_pack("{s:o}", "crl", json_from_lossy(buf_span(&crl)));
	return *body ? 0 : fail(err, -ENOMEM, "out of memory");
}
