#include "cli/pki/authority.h"

#include "cli/node/config_file.h"
#include "cli/terminal/text.h"
#include "lib/text/hex.h"

/* For clocks that disagree. */
#define BACKDATE_S DAY_S
#define CERTIFICATE_END "-----END CERTIFICATE-----\n"

/* Takes the next certificate of text that pki_tidy() made. */
static bool next_certificate(struct cursor *rest, struct span *cert, struct pki_info *info)
{
	const uint8_t *end = memmem(rest->at, rest->left, CERTIFICATE_END, strlen(CERTIFICATE_END));
	struct error ignored;

	return end && cursor_take(rest, end - rest->at + strlen(CERTIFICATE_END), cert) == 0 &&
	       pki_read(*cert, 0, info, &ignored) == 0;
}

static int find_signer(struct authority *ca, const char *key_path, struct error *err)
{
	struct cursor rest = cursor_of(buf_span(&ca->trusted.pem));
	char fingerprint[FINGERPRINT_SIZE];
	struct pki_info info;
	struct span cert;

	if (!pki_has_private_key(buf_span(&ca->key)))
		return fail(err, -EINVAL, "%s holds no private key in PEM form", key_path);
	if (pki_fingerprint(buf_span(&ca->key), fingerprint, err) < 0)
		return fail(err, -EINVAL, "%s: %s", key_path, err->text);
	/* A CA that was renewed with its key has two certificates. */
	while (next_certificate(&rest, &cert, &info)) {
		if (info.is_ca && strcmp(info.fingerprint, fingerprint) == 0 &&
		    info.not_after > ca->info.not_after) {
			ca->signer = cert;
			ca->info = info;
		}
	}
	if (ca->signer.len == 0)
		return fail(err, -EINVAL,
			    "%s is not the key of any CA certificate in " PKI_CA
			    "; add its certificate there",
			    key_path);
	return 0;
}

int authority_load(struct authority *ca, const struct pki_dir *dir, struct error *err)
{
	struct path cert = pki_dir_path(dir, PKI_CA), key = pki_dir_path(dir, PKI_CA_KEY);

	if (!files_exist(cert.text))
		return fail(err, -ENOENT, "there is no CA in %s; `kiln pki init%s` makes one",
			    dir->path, dir->option);

	int r = cert_file_read(&ca->trusted, cert.text, err);

	if (r < 0 || !files_exist(key.text))
		return r;
	return files_read(key.text, &ca->key, err) ?: find_signer(ca, key.text, err);
}

void authority_done(struct authority *ca)
{
	cert_file_done(&ca->trusted);
	buf_done(&ca->key);
}

static int put_intermediates(const struct authority *ca, struct buf *out, struct error *err)
{
	struct pki_info last = ca->info, info;
	struct span link = ca->signer;

	for (int depth = 0; depth < PKI_CERTIFICATES_MAX && !is_root(&last); depth++) {
		struct cursor rest = cursor_of(buf_span(&ca->trusted.pem));

		if (buf_put(out, link.data, link.len) < 0)
			return fail(err, -EMSGSIZE, "the CA's chain is too long");
		do {
			if (!next_certificate(&rest, &link, &info))
				return 0;
		} while (strcmp(info.subject_hash, last.peer.issuer) != 0);
		last = info;
	}
	return 0;
}

int authority_sign(const struct authority *ca, struct pki_request request, uint32_t days,
		   struct span holder, struct buf *out, struct error *err)
{
	time_t now = time(NULL);

	if (ca->info.not_after <= now)
		return fail(err, -EKEYEXPIRED,
			    "the CA expired on %s; `kiln pki renew --ca` makes a new one",
			    text_date(ca->info.not_after).text);
	request.not_before = now - BACKDATE_S;
	request.not_after = now + days * DAY_S;
	if (request.not_after > ca->info.not_after) {
		say("the certificate will end with its CA, in under %u days", days);
		request.not_after = ca->info.not_after;
	}
	return pki_sign(&request, holder, ca->signer, buf_span(&ca->key), out, err) ?:
		       put_intermediates(ca, out, err);
}

int authority_make(uint32_t days, struct pki_pair *pair, struct error *err)
{
	uint8_t mark[6];
	char digits[HEX_SIZE(sizeof(mark))], subject[64];
	time_t now = time(NULL);

	if (getentropy(mark, sizeof(mark)) < 0)
		return fail(err, -errno, "cannot get random bytes: %m");
	hex_encode(digits, mark, sizeof(mark));
	snprintf(subject, sizeof(subject), "CN=kiln CA %s", digits);

	struct pki_request request = { .use = PKI_AUTHORITY,
				       .subject = subject,
				       .not_before = now - BACKDATE_S,
				       .not_after = now + days * DAY_S };

	return pki_issue(&request, NULL, pair, err);
}

static int set_trusted(const struct pki_dir *dir, struct span cas, struct error *err)
{
	struct path config = pki_dir_path(dir, PKI_CONFIG);
	int r = files_replace(pki_dir_path(dir, PKI_CA).text, cas, PUBLIC_MODE, err);

	if (r == 0 && files_exist(config.text) && config_file_set_ca(config.text, cas, err) < 0)
		say("%s", err->text);
	return r;
}

static void show_how_to_apply(const struct pki_dir *dir)
{
	show("     kiln config set-ca FILE%s    (done for %s)", dir->option,
	     pki_dir_path(dir, PKI_CONFIG).text);
	show("     kiln config apply FILE%s", dir->option);
}

/* The new CA is trusted before its key signs, and the old key is kept before it makes way. */
int authority_begin_rotation(const struct pki_dir *dir, uint32_t days, struct error *err)
{
	cleanup_authority struct authority old = AUTHORITY_INIT;
	cleanup_buf struct buf both = BUF_INIT(PKI_FILE_MAX);
	struct pki_pair fresh;
	int r = authority_load(&old, dir, err);

	r = r ?: authority_make(days, &fresh, err);
	if (r < 0)
		return r;
	if (buf_put(&both, fresh.cert, strlen(fresh.cert)) < 0 ||
	    buf_put(&both, old.trusted.pem.data, old.trusted.pem.len) < 0)
		return fail(err, -EMSGSIZE, PKI_CA " is too large to take another CA");
	r = set_trusted(dir, buf_span(&both), err);
	r = r ?: pki_dir_retire_key(dir, "ca", err);
	r = r	  ?:
		    files_create(pki_dir_path(dir, PKI_CA_KEY).text, span_text(fresh.key),
				 PRIVATE_MODE, err);
	if (r < 0)
		return r;
	show("Made a new CA, which signs from now on. %s holds the new and the old.",
	     pki_dir_path(dir, PKI_CA).text);
	show("Next, in this order:");
	show("  1. Have each node trust both, through its configuration:");
	show_how_to_apply(dir);
	show("  2. Give " PKI_CA " to every client, and each holder a new certificate:");
	show("     kiln pki renew NAME%s", dir->option);
	show("  3. Give each node a new certificate:");
	show("     kiln pki renew --node%s", dir->option);
	show("  4. Drop the old CA:");
	show("     kiln pki renew --ca --finish%s", dir->option);
	return 0;
}

struct stragglers {
	const struct pki_dir *dir;
	const struct authority *ca;
	size_t count;
};

static int note_straggler(void *context, const char *path, const char *name,
			  const struct cert_file *cert, struct error *err)
{
	struct stragglers *found = context;

	(void)name, (void)err;
	if (strcmp(cert->info.peer.issuer, found->ca->info.subject_hash) != 0 &&
	    cert->info.not_after > time(NULL) && !pki_dir_revoked(found->dir, &cert->info)) {
		say("%s is from an old CA", path);
		found->count++;
	}
	return 0;
}

int authority_finish_rotation(const struct pki_dir *dir, bool force, struct error *err)
{
	cleanup_authority struct authority ca = AUTHORITY_INIT;
	struct stragglers found = { dir, &ca, 0 };
	struct path kept;
	int r = authority_load(&ca, dir, err);

	if (r < 0)
		return r;
	if (!authority_can_sign(&ca) || !is_root(&ca.info))
		return fail(err, -EINVAL,
			    "the CA that signs is an outside one; remove the old certificates from "
			    "%s yourself, then run `kiln config set-ca`",
			    pki_dir_path(dir, PKI_CA).text);
	if (ca.signer.len == ca.trusted.pem.len)
		return fail(err, -EALREADY,
			    PKI_CA " holds one CA, so there is none to drop; "
				   "`kiln pki renew --ca%s` begins a rotation",
			    dir->option);
	r = pki_dir_each(dir, ".", note_straggler, &found, err);
	r = r ?: pki_dir_each(dir, PKI_NODES, note_straggler, &found, err);
	if (r == 0 && found.count > 0 && !force)
		return fail(
			err, -EBUSY,
			"those would stop working; renew each (`kiln pki renew NAME`, or --node), "
			"or give --force to leave them behind");
	r = r ?: pki_dir_record(dir, "ca", buf_span(&ca.trusted.pem), &kept, err);
	r = r ?: set_trusted(dir, ca.signer, err);
	if (r < 0)
		return r;
	show("%s holds only the new CA now. Nodes trust the old one until you tell each:",
	     pki_dir_path(dir, PKI_CA).text);
	show_how_to_apply(dir);
	show("Give " PKI_CA " to every client too, and put the new CA in each boot configuration.");
	return 0;
}
