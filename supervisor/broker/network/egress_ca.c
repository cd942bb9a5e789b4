/* The file is the text "kilnegca", a format (1), the certificate, the key, and their SHA-256. */
#include "supervisor/broker/network/egress_ca.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/random.h>

#include "lib/file.h"
#include "lib/secret.h"
#include "lib/sha256.h"
#include "lib/text/hex.h"

#define MAGIC "kilnegca"
#define FORMAT 1
#define FILE_MAX (2 * PKI_PEM_SIZE + 256)
#define UNFINISHED_FILE EGRESS_CA_FILE ".new"
#define SHOWN_PATH "secrets/" EGRESS_CA_FILE
/* The end of the year 9999, which stands for no end (RFC 5280, section 4.1.2.5). */
#define NO_END 253402300799

static void digest_of(const struct pki_pair *ca, char digest[DIGEST_SIZE])
{
	struct sha256 sha;

	sha256_init(&sha);
	sha256_add(&sha, ca->cert, strlen(ca->cert) + 1);
	sha256_add(&sha, ca->key, strlen(ca->key) + 1);
	sha256_finish(&sha, digest);
}

static void file_fields(struct wire *w, void *message)
{
	char magic[] = MAGIC, digest[DIGEST_SIZE], stored[DIGEST_SIZE];
	struct pki_pair *ca = message;
	uint32_t format = FORMAT;

	wire_bytes(w, magic, strlen(MAGIC));
	wire_u32(w, &format);
	wire_check(w, strcmp(magic, MAGIC) == 0 && format == FORMAT);
	WIRE_TEXT(w, ca->cert);
	WIRE_TEXT(w, ca->key);
	if (w->error)
		return;
	digest_of(ca, digest);
	memcpy(stored, digest, sizeof(stored));
	WIRE_TEXT(w, stored);
	wire_check(w, strcmp(stored, digest) == 0);
}

int egress_ca_decode(struct span file, struct pki_pair *ca)
{
	return wire_decode(file_fields, ca, file) < 0 ? -EBADMSG : 0;
}

int egress_ca_load(const char *dir, struct pki_pair *ca, struct error *err)
{
	cleanup_wipe struct buf file = BUF_INIT(FILE_MAX);
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/" EGRESS_CA_FILE, dir);

	int r = file_read(AT_FDCWD, path, &file);

	if (r < 0 && r != -EMSGSIZE)
		return fail(err, r, "read the egress CA (" SHOWN_PATH " on the state disk): %s",
			    strerror(-r));
	if (r < 0 || egress_ca_decode(buf_span(&file), ca) < 0)
		return fail(
			err, -EBADMSG,
			"the egress CA is damaged or of a later format, so egress can end no TLS; "
			"restore " SHOWN_PATH " on the state disk, or remove it to get a new one");
	return 0;
}

static int store(const char *path, const struct pki_pair *ca, struct error *err)
{
	cleanup_wipe struct buf file = BUF_INIT(FILE_MAX);
	cleanup_close int dir = openat(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	cleanup_close int fd = dir < 0 ? -1 :
					 openat(dir, UNFINISHED_FILE,
						O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	int r = fd < 0 ? -errno : wire_encode(file_fields, ca, &file);

	r = r ?: write_all(fd, file.data, file.len);
	if (r == 0 && (fsync(fd) < 0 || renameat(dir, UNFINISHED_FILE, dir, EGRESS_CA_FILE) < 0 ||
		       fsync(dir) < 0))
		r = -errno;
	return r < 0 ? fail(err, r, "write the egress CA to the state disk: %s", strerror(-r)) : 0;
}

static int make(struct pki_pair *ca, struct error *err)
{
	uint8_t id[6];
	char id_text[HEX_SIZE(sizeof(id))], subject[64];

	/* Two nodes' CAs may meet in one bundle. */
	if (getrandom(id, sizeof(id), 0) < 0)
		return fail(err, -errno, "name the egress CA: %m");
	hex_encode(id_text, id, sizeof(id));
	snprintf(subject, sizeof(subject), "O=kiln,CN=kiln egress CA %s", id_text);

	/* At a first boot the clock may say anything. */
	const struct pki_request request = { PKI_AUTHORITY, subject, {}, 0, NO_END };

	return pki_issue(&request, NULL, ca, err);
}

int egress_ca_ensure(const char *dir, struct pki_pair *ca, struct error *err)
{
	int r = egress_ca_load(dir, ca, err);

	if (r != -ENOENT)
		return r;
	return make(ca, err) ?: store(dir, ca, err);
}
