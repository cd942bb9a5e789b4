#include "supervisor/keeper/start.h"

#include "lib/linux/sealed.h"
#include "lib/log.h"
#include "lib/tls/tls.h"
#include "supervisor/keeper/certificate.h"
#include "supervisor/keeper/publish.h"

/* Core shows the first as the reason why the node cannot start. */
static void note_problem(struct keeper *k, const char *subject, const char *text)
{
	if (k->problem.text[0])
		log_line("also: %s: %s", subject, text);
	else
		fail(&k->problem, 0, "%s: %s", subject, text);
}

static void note_mistakes(struct keeper *k, const char *subject,
			  const struct config_mistakes *mistakes)
{
	for (size_t i = 0; i < MIN(mistakes->count, CONFIG_MISTAKES_MAX); i++)
		note_problem(k, subject, mistakes->at[i].text);
}

/* Returns whether the record must be saved, or a negative errno. */
static int load_record(struct keeper *k, struct error *err)
{
	int found = k->partition.fd < 0 ? PARTITION_BLANK :
					  partition_load(&k->partition, &k->record, err);

	if (found == PARTITION_LAGGING)
		log_line("one copy of the identity record is old or damaged; writing it again");
	if (found < 0 || found == PARTITION_SOUND || found == PARTITION_LAGGING)
		return found < 0 ? found : found == PARTITION_LAGGING;
	k->record.follows_loss = found == PARTITION_LOST;
	return pki_key_new(k->record.key, err) ?: 1;
}

static int read_given(int fd, const char *name, struct buf *out, struct error *err)
{
	int r = fd < 0 ? 0 : sealed_read(fd, out);

	if (r == -EMSGSIZE)
		return fail(err, r, "%s is over %zu bytes", name, out->max);
	return r < 0 ? fail(err, r, "read %s: %s", name, strerror(-r)) : 0;
}

static int take_given_ca(struct keeper *k, int fd, struct error *err)
{
	struct ca_summary summary = {};

	k->given_ca.max = TRUST_PEM_MAX - 2 * CONFIG_CA_SIZE;
	if (fd < 0)
		return 0;
	if (read_given(fd, "ca.pem", &k->given_ca, err) < 0)
		return -EINVAL;
	if (ca_check(buf_span(&k->given_ca), &summary, err) < 0)
		return fail(err, -EINVAL, "the CA certificate (ca.pem): %s", err->text);
	return 0;
}

static int take_given_pair(struct keeper *k, const struct start_files *files, struct error *err)
{
	cleanup_buf struct buf cert = BUF_INIT(TRUST_PEM_MAX);
	struct tls_config *tried;

	if (files->given_cert < 0 && files->given_key < 0)
		return 0;
	if (files->given_cert < 0 || files->given_key < 0)
		return fail(err, -EINVAL,
			    "%s is missing; give both node.pem and node.key, or neither",
			    files->given_cert < 0 ? "node.pem" : "node.key");
	if (read_given(files->given_cert, "node.pem", &cert, err) < 0 ||
	    read_given(files->given_key, "node.key", &k->given_key, err) < 0)
		return -EINVAL;
	if (certificate_use(k, buf_span(&cert), err) < 0)
		return fail(err, -EINVAL, "the certificate (node.pem): %s", err->text);

	/* The CA is not under test here, and any certificate will do for one. */
	struct tls_files tls = { buf_span(&k->chain), buf_span(&k->chain), keeper_key(k) };

	if (tls_config_new(TLS_SERVER, &tls, &tried, err) < 0)
		return -EINVAL;
	tls_config_free(tried);
	return 0;
}

static void take_credentials(struct keeper *k, const struct start_files *files)
{
	struct error err;

	if (take_given_ca(k, files->given_ca, &err) < 0) {
		note_problem(k, "fw_cfg", err.text);
		buf_done(&k->given_ca);
	}
	if (take_given_pair(k, files, &err) < 0) {
		note_problem(k, "fw_cfg", err.text);
		buf_done(&k->given_key);
		buf_done(&k->chain);
	}
	if (k->given_key.len == 0 && certificate_use_own(k, &err) < 0)
		note_problem(k, "the node's stored key or certificate", err.text);
}

/* Returns whether it has replaced the record's. */
static bool take_boot_config(struct keeper *k, const struct start_files *files)
{
	cleanup_buf struct buf text = BUF_INIT(CONFIG_BYTES_MAX + 1);
	struct config_mistakes mistakes;
	char id[DIGEST_SIZE];
	struct error err;

	if (files->boot_config < 0)
		return false;
	if (read_given(files->boot_config, "the file", &text, &err) < 0) {
		note_problem(k, "configuration", err.text);
		return false;
	}
	setup_id(buf_span(&text), id);
	if (strcmp(id, k->record.boot_ids[files->source]) == 0)
		return false;

	struct setup *setup = setup_new(buf_span(&text), buf_span(&k->given_ca), &mistakes);

	note_mistakes(k, "configuration", &mistakes);
	if (!setup || k->problem.text[0]) {
		setup_free(setup);
		return false;
	}
	if (k->record.config_source == SOURCE_APPLIED)
		log_line(
			"the boot configuration has changed, and replaces the one that was applied");
	k->stored = setup;
	record_set_config(&k->record, buf_span(&text), files->source);
	memcpy(k->record.boot_ids[files->source], id, sizeof(id));
	return true;
}

/* A later kiln may have stored keys that this one does not know. */
static int take_stored_config(struct keeper *k, struct error *err)
{
	struct span text = span_of(k->record.config, k->record.config_len);
	struct config_mistakes mistakes;

	k->stored = setup_new(text, buf_span(&k->given_ca), &mistakes);
	note_mistakes(k, "the stored configuration, which a changed boot configuration replaces",
		      &mistakes);
	k->stored = k->stored ?: setup_new(span_text(""), span_text(""), &mistakes);
	return k->stored ? 0 : fail(err, -ENOMEM, "%s", mistakes.at[0].text);
}

void keeper_advise(const struct keeper *k)
{
	char date[PKI_DATE_SIZE];
	struct error warning;

	if (k->chain.len > 0)
		log_line("the node's key is %s", k->fingerprint);
	publish_warning(k, &warning);
	if (warning.text[0])
		log_line("%s", warning.text);
	if (k->problem.text[0] || keeper_clock_is_behind(k))
		return;
	if (k->stored->cas.count == 0)
		log_line(
			"the node trusts no CA, so it lets nobody in; run `kiln pki init`, put its ca.pem under `ca:` in the boot configuration, and start the node again");
	else if (k->stored->cas.last_end < time(NULL))
		log_line(
			"the trusted CA expired on %s, so nobody gets in; check the clock, or put a new CA in the boot configuration",
			pki_date(k->stored->cas.last_end, date));
	else if (k->chain_end_s == 0)
		log_line("the node is not enrolled; run `kiln enroll HOST --fingerprint %s`",
			 k->fingerprint);
	else if (k->chain_end_s < (uint64_t)time(NULL))
		log_line("the node's certificate expired on %s; run `kiln enroll` again",
			 pki_date((time_t)k->chain_end_s, date));
}

int keeper_start(struct keeper *k, const struct start_files *files, struct error *err)
{
	int changed = load_record(k, &k->problem);

	if (changed >= 0) {
		take_credentials(k, files);
		changed |= take_boot_config(k, files);
	}
	if (!k->stored && take_stored_config(k, err) < 0)
		return -ENOMEM;
	/* A failure is a warning. The key and the boot configuration still serve for this boot. */
	if (changed > 0)
		keeper_save(k);
	keeper_advise(k);
	publish_word(k, CORE_SERVING);
	if (k->chain.len > 0)
		publish_trust(k);
	else
		publish_identity(k);
	k->must_apply = true;
	return 0;
}
