#include "cli/pki/pki_dir.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdarg.h>
#include <strings.h>
#include <sys/file.h>

#include "cli/terminal/text.h"
#include "lib/text/ascii.h"

#define NAME_CHARACTERS ALPHANUMERIC "._-@"
#define PEM_SUFFIX ".pem"

int pki_dir_find(struct pki_dir *dir, const char *given, struct error *err)
{
	const char *path = given ?: getenv("KILN_PKI");
	char fallback[PATH_MAX];

	if (!path || !path[0]) {
		int r = files_default_dir(fallback, "XDG_CONFIG_HOME", ".config", "pki", err);

		if (r < 0)
			return r;
		path = fallback;
	}

	size_t len = strlen(path);

	while (len > 1 && path[len - 1] == '/')
		len--;
	if (len >= sizeof(dir->path))
		return fail(err, -ENAMETOOLONG, "the directory's path is over %zu bytes",
			    sizeof(dir->path) - 1);
	snprintf(dir->path, sizeof(dir->path), "%.*s", (int)len, path);
	snprintf(dir->option, sizeof(dir->option), "%s%.4000s", given ? " --dir " : "",
		 given ? text_quoted(dir->path).text : "");
	return 0;
}

int pki_dir_lock(const struct pki_dir *dir, struct error *err)
{
	cleanup_close int fd = open(dir->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 && errno == ENOENT)
		return fail(err, -ENOENT, "there is no CA in %s; `kiln pki init%s` makes one",
			    dir->path, dir->option);
	if (fd < 0 || flock(fd, LOCK_EX) < 0)
		return fail(err, -errno, "cannot lock the directory %s: %m", dir->path);
	return take_fd(&fd);
}

struct path pki_dir_path(const struct pki_dir *dir, const char *format, ...)
{
	struct path path;
	int len = snprintf(path.text, sizeof(path.text), "%s/", dir->path);
	va_list args;

	va_start(args, format);
	vsnprintf(path.text + len, sizeof(path.text) - len, format, args);
	va_end(args);
	return path;
}

bool pki_name_valid(const char *name)
{
	size_t len = strlen(name);

	return isalnum((unsigned char)name[0]) && len <= PKI_NAME_MAX &&
	       strspn(name, NAME_CHARACTERS) == len && strcasecmp(name, "ca") != 0;
}

int pki_dir_keep(const struct path *path, struct span contents, struct error *err)
{
	struct path parent = *path;

	return files_make_dir(dirname(parent.text), err) ?:
		       files_replace(path->text, contents, PUBLIC_MODE, err);
}

int pki_dir_record(const struct pki_dir *dir, const char *name, struct span cert, struct path *path,
		   struct error *err)
{
	struct pki_info info;
	int r = pki_read(cert, 0, &info, err);

	if (r < 0)
		return r;
	*path = pki_dir_path(dir, PKI_ISSUED "/%s.%s" PEM_SUFFIX, name, info.peer.serial);
	return pki_dir_keep(path, cert, err);
}

int pki_dir_retire_key(const struct pki_dir *dir, const char *name, struct error *err)
{
	cleanup_buf struct buf key = BUF_INIT(PKI_FILE_MAX);
	struct path from = pki_dir_path(dir, "%s.key", name);
	char fingerprint[FINGERPRINT_SIZE];

	if (!files_exist(from.text))
		return 0;

	int r = files_read(from.text, &key, err);

	if (r == 0 && pki_fingerprint(buf_span(&key), fingerprint, err) < 0)
		r = fail(err, -EINVAL, "%s: %s", from.text, err->text);
	r = r ?: files_make_dir(pki_dir_path(dir, PKI_ISSUED).text, err);
	if (r < 0)
		return r;

	/* Named by what it is, so a file of that name is this key, from an interrupted run. */
	struct path to = pki_dir_path(dir, PKI_ISSUED "/%s.%.32s.key", name,
				      strchr(fingerprint, ':') + 1);

	r = files_create(to.text, buf_span(&key), PRIVATE_MODE, err);
	if (r < 0 && r != -EEXIST)
		return r;
	return unlink(from.text) < 0 ? fail(err, -errno, "cannot move %s: %m", from.text) : 0;
}

bool pki_dir_revoked(const struct pki_dir *dir, const struct pki_info *info)
{
	return files_exist(pki_dir_path(dir, PKI_REVOKED "/%s", info->peer.serial).text);
}

int cert_file_read(struct cert_file *cert, const char *path, struct error *err)
{
	cleanup_buf struct buf text = BUF_INIT(PKI_FILE_MAX);
	int r = files_read(path, &text, err);

	if (r < 0)
		return r;
	if (pki_tidy(buf_span(&text), &cert->pem, err) < 0 ||
	    pki_read(buf_span(&cert->pem), 0, &cert->info, err) < 0)
		return fail(err, -EINVAL, "%s: %s", path, err->text);
	return 0;
}

void cert_file_done(struct cert_file *cert)
{
	buf_done(&cert->pem);
}

static int is_holder(const struct dirent *entry)
{
	const char *suffix = strrchr(entry->d_name, '.');

	return suffix && strcmp(suffix, PEM_SUFFIX) == 0 && strcmp(entry->d_name, PKI_CA) != 0;
}

static int visit_one(const struct path *path, char *name, pki_visit_fn *visit, void *context,
		     struct error *err)
{
	cleanup_cert_file struct cert_file cert = CERT_FILE_INIT;

	if (cert_file_read(&cert, path->text, err) < 0) {
		say("leaving out a file: %s", err->text);
		return 0;
	}
	name[strlen(name) - strlen(PEM_SUFFIX)] = '\0';
	return visit(context, path->text, name, &cert, err);
}

int pki_dir_each(const struct pki_dir *dir, const char *folder, pki_visit_fn *visit, void *context,
		 struct error *err)
{
	bool top = strcmp(folder, ".") == 0;
	struct path where = pki_dir_path(dir, "%s", folder);
	cleanup_free struct dirent **entries = NULL;
	int count = scandir(where.text, &entries, is_holder, alphasort), r = 0;

	if (count < 0 && errno != ENOENT)
		return fail(err, -errno, "cannot list %s: %m", where.text);
	for (int i = 0; i < count; i++) {
		struct path path = pki_dir_path(dir, "%s%s%s", top ? "" : folder, top ? "" : "/",
						entries[i]->d_name);

		r = r ?: visit_one(&path, entries[i]->d_name, visit, context, err);
		free(entries[i]);
	}
	return r;
}
