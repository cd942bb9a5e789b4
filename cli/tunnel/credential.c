#include "cli/tunnel/credential.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "cli/terminal/text.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "lib/tls/pki.h"
#include "lib/util.h"

#define STAMP_PRIME 0x100000001b3ULL

/* Follows links, as certbot and Kubernetes renew a file by turning a link. */
static uint64_t stamp_of(const struct tunnel_credential *c, bool *piped)
{
	uint64_t stamp = 0;
	struct stat st;

	*piped = false;
	for (size_t i = 0; i < CREDENTIAL_FILES && c->paths[i]; i++) {
		if (stat(c->paths[i], &st) < 0)
			continue;

		uint64_t facts[] = { st.st_ino, st.st_size, st.st_ctim.tv_sec, st.st_ctim.tv_nsec };

		for (size_t k = 0; k < ARRAY_LEN(facts); k++)
			stamp = (stamp ^ facts[k]) * STAMP_PRIME;
		*piped |= !S_ISREG(st.st_mode);
	}
	return stamp;
}

static int check_dates(struct span cert, struct error *err)
{
	time_t now = time(NULL);
	struct pki_info info;
	int r = pki_read(cert, 0, &info, err);

	if (r == 0 && now > info.not_after)
		return fail(err, -EKEYEXPIRED, "it expired on %s; get a new one, or set the clock",
			    text_date(info.not_after).text);
	return r;
}

static int take(struct tunnel_credential *c, const struct buf texts[CREDENTIAL_FILES],
		struct error *err)
{
	struct tls_files files = { .cert = buf_span(&texts[0]),
				   .key = buf_span(&texts[1]),
				   .ca = buf_span(&texts[2]) };
	struct tls_config *config = NULL;

	if (c->key)
		return api_key_parse(buf_span(&texts[0]), c->key, err);

	int r = tls_config_new(c->role, &files, &config, err) ?: check_dates(files.cert, err);

	tls_config_free(r < 0 ? config : c->config);
	if (r == 0)
		c->config = config;
	return r;
}

int credential_load(struct tunnel_credential *c, struct error *err)
{
	struct buf texts[CREDENTIAL_FILES];
	int r = 0;

	c->stamp = stamp_of(c, &c->once);
	for (size_t i = 0; i < CREDENTIAL_FILES; i++) {
		texts[i] = BUF_INIT(TLS_PEM_MAX);
		if (r == 0 && c->paths[i] && (r = file_read(AT_FDCWD, c->paths[i], &texts[i])) < 0)
			fail(err, r, "cannot read %s, for %s: %s", c->paths[i], c->name,
			     strerror(-r));
	}
	if (r == 0 && (r = take(c, texts, err)) < 0)
		fail(err, r, "%s (%s): %s", c->name, c->paths[0], err->text);
	for (size_t i = 0; i < CREDENTIAL_FILES; i++)
		buf_wipe(&texts[i]);
	c->generation += r == 0;
	return r;
}

void credential_refresh(struct tunnel_credential *c, bool forced)
{
	struct error err;
	bool piped;

	if (!c->paths[0] || c->once || (stamp_of(c, &piped) == c->stamp && !forced) || piped)
		return;
	if (credential_load(c, &err) < 0)
		say("%s; the old one stays in force", err.text);
	else
		say("reloaded %s", c->name);
}
