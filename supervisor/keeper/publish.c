#include "supervisor/keeper/publish.h"

#include "lib/linux/sealed.h"
#include "lib/log.h"

const struct setup *keeper_setup(const struct keeper *k)
{
	return k->trial.phase >= TRIAL_STARTING ? k->trial.setup : k->stored;
}

struct span keeper_key(const struct keeper *k)
{
	return k->given_key.len > 0 ? buf_span(&k->given_key) : span_text(k->record.key);
}

bool keeper_clock_is_behind(const struct keeper *k)
{
	return time(NULL) < keeper_setup(k)->cas.first_start;
}

int keeper_save(struct keeper *k)
{
	k->unsaved.text[0] = '\0';
	if (k->partition.fd < 0) {
		k->partition.generation++;
		return 0;
	}
	return partition_save(&k->partition, &k->record, &k->unsaved);
}

struct record *keeper_draft(const struct keeper *k)
{
	struct record *draft = malloc(sizeof(*draft));

	if (draft)
		*draft = k->record;
	return draft;
}

int keeper_commit(struct keeper *k, const struct record *draft, struct error *err)
{
	cleanup_free struct record *old = keeper_draft(k);

	if (!old || !draft)
		return fail(err, -ENOMEM, "the node is out of memory");
	k->record = *draft;

	int r = keeper_save(k);

	if (r < 0) {
		*err = k->unsaved;
		/* One copy may hold the draft, and would bring it in at the next boot. */
		k->record = *old;
		keeper_save(k);
		publish_identity(k);
	}
	return r;
}

/* A descriptor in fds may be the negative errno of a failure to make it. */
static void tell(struct keeper *k, const struct core_msg *m, const struct channel_fds *fds)
{
	int r = 0;

	for (size_t i = 0; fds && i < fds->count; i++)
		r = MIN(r, fds->fd[i]);
	r = r ?: channel_send(k->core_fd, core_msg_fields, m, fds);
	if (r < 0) {
		log_line("the keeper cannot write to core: %s", strerror(-r));
		k->broken = true;
	}
}

void publish_word(struct keeper *k, enum core_msg_type type)
{
	tell(k, &(struct core_msg){ .type = type }, NULL);
}

void publish_warning(const struct keeper *k, struct error *warning)
{
	/* A node whose identity comes from fw_cfg has nothing to lose until an operator changes it. */
	bool has_own = k->given_key.len == 0 || k->partition.generation > 1;
	char date[PKI_DATE_SIZE];

	warning->text[0] = '\0';
	if (keeper_clock_is_behind(k))
		fail(warning, 0,
		     "the node's clock is before %s, when its CA becomes valid, so nobody gets in; set the firmware's clock, or give network.time_servers in the boot configuration",
		     pki_date(keeper_setup(k)->cas.first_start, date));
	else if (k->record.follows_loss)
		fail(warning, 0,
		     "THE IDENTITY PARTITION WAS DAMAGED AND ITS REVOCATIONS ARE LOST: revoked certificates work again, the node has a new key, and the boot configuration is back in force. Enrol it, repeat each `kiln pki revoke`, then `kiln config apply`, which ends this warning");
	else if (k->unsaved.text[0])
		fail(warning, 0, "%s; check the disk, as a restart may undo recent changes",
		     k->unsaved.text);
	else if (k->partition.fd < 0 && has_own)
		fail(warning, 0,
		     "there is no identity partition, so the node forgets its key, certificate, revocations and applied configuration when it restarts");
}

void publish_identity(struct keeper *k)
{
	struct core_msg m = { .type = CORE_IDENTITY };
	struct identity_status *s = &m.identity;
	const struct setup *setup = keeper_setup(k);
	struct error warning;

	k->warned_of_clock = keeper_clock_is_behind(k);
	publish_warning(k, &warning);
	memcpy(s->warning, warning.text, sizeof(s->warning));
	memcpy(s->problem, k->problem.text, sizeof(s->problem));
	memcpy(s->fingerprint, k->fingerprint, sizeof(s->fingerprint));
	s->enrolled = k->chain_end_s > 0;
	s->cert_not_after_s = k->chain_end_s;
	s->trusts_ca = !k->problem.text[0] && setup->cas.count > 0;
	s->ca_not_after_s = s->trusts_ca ? MAX(setup->cas.first_end, 1) : 0;
	s->config_on_trial = setup != k->stored;
	s->config_source = s->config_on_trial ? SOURCE_APPLIED : k->record.config_source;
	s->reboot_needed = setup->reboot_needed;
	tell(k, &m, NULL);
}

static int seal(wire_fn *fields, const void *message)
{
	cleanup_buf struct buf bytes = BUF_INIT(TRUST_ENCODED_MAX);

	return wire_encode(fields, message, &bytes) ?: sealed_new(buf_span(&bytes));
}

void publish_trust(struct keeper *k)
{
	static struct trust trust;
	struct credentials credentials = { buf_span(&k->chain), keeper_key(k) };

	/* Ahead of the trust, so that whoever that lets in finds the status up to date. */
	publish_identity(k);
	trust.ca = k->problem.text[0] ? span_text("") : buf_span(&keeper_setup(k)->ca);
	trust.revoked_count = k->record.revoked_count;
	for (uint32_t i = 0; i < trust.revoked_count; i++)
		trust.revoked[i] = k->record.revoked[i].id;

	cleanup_fds struct channel_fds files = {
		{ seal(trust_fields, &trust), seal(credentials_fields, &credentials) }, 2
	};

	tell(k, &(struct core_msg){ .type = CORE_TRUST }, &files);
	k->trust_unanswered++;
}

void publish_config(struct keeper *k, const struct setup *setup, enum config_mode mode)
{
	struct core_msg m = { .type = CORE_CONFIG, .config = setup->order };
	cleanup_fds struct channel_fds text = { { sealed_new(buf_span(&setup->text)) }, 1 };

	m.config.mode = mode;
	tell(k, &m, &text);
}
