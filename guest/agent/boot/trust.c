#include "guest/agent/boot/trust.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/msg/agent_msg.h"

#define NAME "kiln-egress.crt"
#define OWN_COPY "usr/local/share/ca-certificates/" NAME

/* Several may be links to one file. */
static const char *const bundles[] = {
	"etc/ssl/certs/ca-certificates.crt", /* Debian, Alpine, Arch */
	"etc/pki/tls/certs/ca-bundle.crt",   /* Red Hat */
	"etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
	"etc/ssl/ca-bundle.pem", /* SUSE */
	"etc/ssl/cert.pem",	 /* Alpine */
	"etc/pki/tls/certs/ca-bundle.trust.crt",
};

/* What each distribution's tool makes its bundles from. Debian's and Alpine's is OWN_COPY. */
static const char *const anchors[] = {
	"etc/pki/ca-trust/source/anchors/" NAME,
	"etc/pki/trust/anchors/" NAME,
	"etc/ca-certificates/trust-source/anchors/" NAME,
};

/* Each takes the place of its clients' own bundle. */
static const char *const bundle_variables[] = {
	"SSL_CERT_FILE",      /* OpenSSL, Go, httpx, uv */
	"REQUESTS_CA_BUNDLE", /* pip too */
	"AWS_CA_BUNDLE",
	"HTTPLIB2_CA_CERTS",
};

static char variables[TRUST_VARIABLES_MAX];
static size_t variables_len;

/* An image that has nothing there, or something else, is left as it is. */
static bool has_no_place(int code)
{
	return code == -ENOENT || code == -ENOTDIR || code == -EISDIR || code == -ELOOP;
}

/* Returns 1 if the file is a bundle, 0 if not, or a negative errno. */
static int append(int root, const char *path, struct span certificate)
{
	uint8_t end[AGENT_TRUST_MAX];
	struct stat st;

	if (fstatat(root, path, &st, 0) < 0)
		return -errno;
	if (!S_ISREG(st.st_mode))
		return 0;

	cleanup_close int fd = openat(root, path, O_RDWR | O_APPEND | O_CLOEXEC);

	if (fd < 0)
		return -errno;

	ssize_t len = pread(fd, end, certificate.len, MAX(st.st_size - (off_t)certificate.len, 0));

	if (len < 0)
		return -errno;
	if (span_equal(span_of(end, len), certificate))
		return 1;

	int r = len > 0 && end[len - 1] != '\n' ? write_all(fd, "\n", 1) : 0;

	return r ?: write_all(fd, certificate.data, certificate.len) ?: 1;
}

static int write_with_parents(int root, const char *path, struct span certificate)
{
	char parent[PATH_MAX];

	/* If one cannot be made, the write says why. */
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		snprintf(parent, sizeof(parent), "%.*s", (int)(slash - path), path);
		mkdirat(root, parent, 0755);
	}
	return file_write(root, path, certificate, 0644);
}

static int checked(int r, const char *path, struct error *err)
{
	if (r >= 0 || has_no_place(r))
		return 0;
	return fail(err, r, "add the egress CA to /%s: %s", path, strerror(-r));
}

static void add_variable(const char *name, const char *path)
{
	variables_len += snprintf(variables + variables_len, sizeof(variables) - variables_len,
				  "%s=/%s", name, path) +
			 1;
}

static int install(int root, struct span certificate, struct error *err)
{
	const char *bundle = NULL;
	int r = write_with_parents(root, OWN_COPY, certificate);

	variables_len = 0;
	if (r == 0)
		add_variable("NODE_EXTRA_CA_CERTS", OWN_COPY);
	r = checked(r, OWN_COPY, err);
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(anchors); i++)
		r = checked(file_write(root, anchors[i], certificate, 0644), anchors[i], err);
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(bundles); i++) {
		r = append(root, bundles[i], certificate);
		if (r > 0 && !bundle)
			bundle = bundles[i];
		r = checked(r, bundles[i], err);
	}
	if (r < 0)
		return r;
	/* No variable names this one: it lacks the public CAs, which the clients' own bundles have. */
	if (!bundle)
		return checked(write_with_parents(root, bundles[0], certificate), bundles[0], err);
	for (size_t i = 0; i < ARRAY_LEN(bundle_variables); i++)
		add_variable(bundle_variables[i], bundle);
	return 0;
}

int trust_install(const char *root, struct span certificate, struct error *err)
{
	cleanup_close int dir = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (dir < 0)
		return fail(err, -errno, "open %s: %m", root);

	/* A second time, a bundle that we made would pass for the image's own. */
	bool again = variables_len > 0 && faccessat(dir, OWN_COPY, F_OK, 0) == 0;
	char first[sizeof(variables)];
	size_t first_len = variables_len;

	memcpy(first, variables, first_len);

	int r = install(dir, certificate, err);

	if (again)
		trust_recall(span_of(first, first_len));
	return r;
}

void trust_recall(struct span saved)
{
	variables_len = MIN(saved.len, sizeof(variables));
	memcpy(variables, saved.data, variables_len);
}

struct span trust_variables(void)
{
	return span_of(variables, variables_len);
}
