#include "cli/node/bundle.h"

#include "cli/terminal/text.h"
#include "lib/config/node_config.h"
#include "lib/text/scan.h"

#define INDENT "  "
#define KEY_LABEL "PRIVATE KEY-----"

void bundle_section(FILE *out, const char *title, struct span text)
{
	fputs("\n== ", out);
	text_put_harmless(out, span_text(title));
	fputc('\n', out);
	/* The label is on a key's first line and its last. Without a last, the rest may all be key. */
	for (const uint8_t *label; (label = span_find(text, KEY_LABEL));) {
		const uint8_t *line = memrchr(text.data, '\n', label - text.data);
		const uint8_t *last = span_find(span_from(text, label), "-----END ");
		const uint8_t *end = last ? span_find(span_from(text, last), KEY_LABEL) : NULL;

		text_put_lines(out, INDENT, span_of(text.data, line ? line + 1 - text.data : 0));
		fputs(INDENT "[a private key is left out]\n", out);
		text = span_from(text, end ? end + strlen(KEY_LABEL) : text.data + text.len);
		if (text.len > 0 && text.data[0] == '\n')
			text = span_from(text, text.data + 1);
	}
	text_put_lines(out, INDENT, text);
}

/* Returns false unless it was there. A secret that YAML spells in some other way is not. */
static bool blot_out(struct buf *text, const char *secret)
{
	bool found = false;

	for (uint8_t *at = text->data;
	     (at = memmem(at, text->data + text->len - at, secret, strlen(secret)));
	     at += strlen(secret)) {
		memset(at, '*', strlen(secret));
		found = true;
	}
	return found;
}

void bundle_config(FILE *out, struct span text)
{
	static struct node_config config;
	static struct config_mistakes mistakes;
	cleanup_buf struct buf copy = BUF_INIT(CONFIG_BYTES_MAX);
	const struct herald_config *webhook = &config.heralds[HERALD_WEBHOOK];

	mistakes.count = 0;
	node_config_read(text, &config, &mistakes);
	if (webhook->secret[0] && buf_put(&copy, text.data, text.len) == 0 &&
	    blot_out(&copy, webhook->secret) &&
	    (!webhook->path[1] || blot_out(&copy, webhook->path + 1)))
		text = buf_span(&copy);
	else if (webhook->wanted || (mistakes.count > 0 && span_find(text, "secret")))
		text = span_text("[it is left out, as it may hold the webhook's secret]");
	bundle_section(out, "configuration", text);
}
