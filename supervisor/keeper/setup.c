#include "supervisor/keeper/setup.h"

#include "lib/sha256.h"
#include "lib/tls/pki.h"
#include "lib/tls/trust.h"

void setup_id(struct span text, char id[DIGEST_SIZE])
{
	sha256_of(text, id);
}

/* The two disks of a mirror may come in either order. */
static void name_state(const struct state_config *state, char id[DIGEST_SIZE])
{
	bool swapped = strcmp(state->disks[0], state->disks[1]) > 0;
	struct sha256 sha;

	if (state->disk_count == 0)
		return;
	sha256_init(&sha);
	sha256_add(&sha, state->disks[swapped], sizeof(state->disks[0]));
	sha256_add(&sha, state->disks[!swapped], sizeof(state->disks[0]));
	sha256_finish(&sha, id);
}

static int add_cas(struct setup *setup, struct span pem, struct error *err)
{
	if (pem.len == 0)
		return 0;
	return ca_check(pem, &setup->cas, err) ?: MIN(pki_tidy(pem, &setup->ca, err), 0);
}

static int fill(struct setup *setup, struct span text, const struct node_config *config,
		struct span given_ca, struct error *err)
{
	setup->text = BUF_INIT(CONFIG_BYTES_MAX);
	setup->ca = BUF_INIT(TRUST_PEM_MAX);
	name_state(&config->state, setup->order.state_id);
	setup->order.smt = config->smt.value;
	setup->order.encrypted = config->state.encrypted;
	memcpy(setup->order.name, config->name, sizeof(setup->order.name));
	setup_id(text, setup->id);
	if (buf_put(&setup->text, text.data, text.len) < 0)
		return -ENOMEM;
	return add_cas(setup, span_text(config->ca), err) ?: add_cas(setup, given_ca, err);
}

struct setup *setup_new(struct span text, struct span given_ca, struct config_mistakes *mistakes)
{
	cleanup_free struct node_config *config = malloc(sizeof(*config));
	struct setup *setup = calloc(1, sizeof(*setup));
	struct error err = { "the node is out of memory" };

	mistakes->count = 0;
	if (config && setup) {
		node_config_check(text, config, mistakes);
		if (mistakes->count == 0 && fill(setup, text, config, given_ca, &err) == 0)
			return setup;
	}
	if (mistakes->count == 0)
		config_note(mistakes, 0, &err);
	setup_free(setup);
	return NULL;
}

void setup_free(struct setup *setup)
{
	if (!setup)
		return;
	buf_done(&setup->text);
	buf_done(&setup->ca);
	free(setup);
}
