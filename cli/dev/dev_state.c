#include "cli/dev/dev_state.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "cli/pki/authority.h"
#include "cli/terminal/text.h"
#include "lib/file.h"
#include "lib/tls/pki.h"
#include "lib/util.h"

/* For clocks that disagree. */
#define BACKDATE_S DAY_S
#define LIFETIME_S (3650 * DAY_S)
#define DISK_BYTES ((off_t)(64 * GIB))
#define DISK_ID_SIZE 256

struct holder {
	const char *cert;
	const char *key;
	struct pki_request request;
};

static const struct holder authority = { DEV_CA,
					 DEV_CA_KEY,
					 { .use = PKI_AUTHORITY, .subject = "CN=kiln dev CA" } };

static const struct holder holders[] = {
	{ DEV_NODE_CERT,
	  DEV_NODE_KEY,
	  { .use = PKI_SERVER,
	    .subject = "CN=kiln dev node",
	    .hosts = { "localhost", "127.0.0.1", "::1" } } },
	{ DEV_CLIENT_CERT,
	  DEV_CLIENT_KEY,
	  { .use = PKI_CLIENT, .subject = "O=dev,OU=operator,CN=dev" } },
	{ DEV_APPROVER_CERT,
	  DEV_APPROVER_KEY,
	  { .use = PKI_CLIENT, .subject = "O=dev,OU=approver,CN=approver" } },
	{ DEV_AUDITOR_CERT,
	  DEV_AUDITOR_KEY,
	  { .use = PKI_CLIENT, .subject = "O=dev,OU=auditor,CN=auditor" } },
	{ DEV_CONSOLE_CERT,
	  DEV_CONSOLE_KEY,
	  { .use = PKI_CLIENT, .subject = "O=dev,OU=operator,CN=console" } },
};

/* The certificate goes first and comes back last, so one that is there has its own key. */
static int issue(const struct dev_dir *dir, const struct holder *holder,
		 const struct pki_pair *issuer, struct error *err)
{
	struct pki_request request = holder->request;
	struct pki_pair pair;

	request.not_before = time(NULL) - BACKDATE_S;
	request.not_after = request.not_before + LIFETIME_S;

	int r = pki_issue(&request, issuer, &pair, err);

	if (r < 0)
		return r;
	unlinkat(dir->fd, holder->cert, 0);
	r = dev_dir_write(dir, holder->key, span_text(pair.key), err);
	return r ?: dev_dir_write(dir, holder->cert, span_text(pair.cert), err);
}

static int read_pem(const struct dev_dir *dir, const char *name, char pem[PKI_PEM_SIZE],
		    struct error *err)
{
	int r = file_read_line(dir->fd, name, pem, PKI_PEM_SIZE);

	if (r < 0)
		return fail(err, r, "cannot read %s/%s: %s; remove " DEV_CA " to get a new CA",
			    dir->path, name, strerror(-r));
	return 0;
}

int dev_state_certificates(const struct dev_dir *dir, struct error *err)
{
	int r = 0;

	if (!dev_dir_has(dir, DEV_CA)) {
		say("making a CA and certificates in %s", dir->path);
		for (size_t i = 0; i < ARRAY_LEN(holders); i++)
			unlinkat(dir->fd, holders[i].cert, 0);
		r = issue(dir, &authority, NULL, err);
	}
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(holders); i++) {
		struct pki_pair ca;

		if (dev_dir_has(dir, holders[i].cert) && dev_dir_has(dir, holders[i].key))
			continue;
		r = read_pem(dir, DEV_CA, ca.cert, err);
		r = r ?: read_pem(dir, DEV_CA_KEY, ca.key, err);
		r = r ?: issue(dir, &holders[i], &ca, err);
	}
	return r;
}

/* Holes stay holes. */
static int copy_sparse(int from, int to)
{
	off_t at = 0;

	while ((at = lseek(from, at, SEEK_DATA)) >= 0) {
		off_t end = lseek(from, at, SEEK_HOLE);

		if (end < 0 || lseek(to, at, SEEK_SET) < 0)
			return -errno;
		while (at < end) {
			ssize_t n = sendfile(to, from, &at, end - at);

			if (n <= 0)
				return n < 0 ? -errno : -EIO;
		}
	}
	return errno == ENXIO ? 0 : -errno;
}

static int copy_seed(const struct dev_dir *dir, int image, struct error *err)
{
	cleanup_close int seed = openat(image, DEV_DISK, O_RDONLY | O_CLOEXEC);
	struct stat st;

	if (seed < 0 || fstat(seed, &st) < 0)
		return fail(err, -errno, "cannot open the image's " DEV_DISK ": %m");

	cleanup_close int disk = dev_dir_draft(dir, err);

	if (disk < 0)
		return disk;

	int r = copy_sparse(seed, disk);

	if (r == 0 && ftruncate(disk, MAX(st.st_size, DISK_BYTES)) < 0)
		r = -errno;
	if (r < 0) {
		(void)!ftruncate(disk, 0);
		return fail(err, r, "cannot make %s/" DEV_DISK ": %s", dir->path, strerror(-r));
	}
	return dev_dir_commit(dir, disk, DEV_DISK, err);
}

int dev_state_disk(const struct dev_dir *dir, const char *image, struct error *err)
{
	cleanup_close int image_fd = open(image, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	char id[DISK_ID_SIZE], old_id[DISK_ID_SIZE];

	if (image_fd < 0)
		return fail(err, -errno, "cannot open %s: %m", image);

	int r = file_read_line(image_fd, DEV_DISK_ID, id, sizeof(id));

	if (r < 0)
		return fail(err, r, "cannot read %s/" DEV_DISK_ID ": %s", image, strerror(-r));
	if (!dev_dir_has(dir, DEV_DISK)) {
		say("making the state disk");
		r = dev_dir_write(dir, DEV_DISK_ID, span_text(id), err);
		return r ?: copy_seed(dir, image_fd, err);
	}
	if (file_read_line(dir->fd, DEV_DISK_ID, old_id, sizeof(old_id)) < 0 ||
	    strcmp(id, old_id) != 0)
		say("the image's templates have changed since this node's state disk was made, and the "
		    "node keeps its old ones. To start afresh, losing what it has stored: "
		    "`kiln dev down%s`, remove %s/" DEV_DISK ", then `kiln dev up%s`",
		    dir->option, dir->path, dir->option);
	return 0;
}
