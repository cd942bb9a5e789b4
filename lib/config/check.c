#include "lib/config/check.h"

#include "lib/tls/pki.h"

#define PASTE_CURE "write `ca: |` and below it all of the CA's PEM file, each line indented alike"
#define MISPLACED "this line of a certificate is badly indented; " PASTE_CURE

int ca_check(struct span pem, struct ca_summary *summary, struct error *err)
{
	struct ca_summary sum = *summary;
	struct pki_info info;
	size_t index = 0;
	int r;

	if (pki_has_private_key(pem))
		return fail(
			err, -EINVAL,
			"it holds a private key, which must stay with its owner; give only the CA's certificate (ca.pem)");
	for (; (r = pki_read(pem, index, &info, err)) == 0; index++) {
		if (!info.is_ca)
			return fail(
				err, -EINVAL,
				"the certificate of \"%s\" is not a CA's; give that of the CA that signed it",
				info.subject);
		if (!info.key_supported)
			return fail(
				err, -EINVAL,
				"the key of \"%s\" is too weak or not supported; use ECDSA (P-256 or P-384) or RSA (2048 bits or more)",
				info.subject);
		sum.first_end = sum.count ? MIN(sum.first_end, info.not_after) : info.not_after;
		sum.first_start = sum.count ? MIN(sum.first_start, info.not_before) :
					      info.not_before;
		sum.last_end = MAX(sum.last_end, info.not_after);
		sum.count++;
	}
	if (r != -ENOENT || index == 0)
		return r;
	*summary = sum;
	return 0;
}

static bool starts_with(struct span line, size_t at, const char *text)
{
	return line.len - at >= strlen(text) && memcmp(line.data + at, text, strlen(text)) == 0;
}

/*
 * The first line of a PEM block that is not indented, or not as the block's first is; or 0. Unless
 * key_line is 0, it looks only at the value of the key on that line.
 */
static uint32_t misplaced_line(struct span text, uint32_t key_line)
{
	size_t block_indent = 0; /* 0 outside a block */
	uint32_t number = 1;
	bool block_seen = false;

	for (size_t at = 0; at < text.len; number++) {
		const uint8_t *end = memchr(text.data + at, '\n', text.len - at);
		struct span line = span_of(text.data + at,
					   end ? (size_t)(end - text.data) - at : text.len - at);
		size_t indent = 0;

		at += line.len + 1;
		while (indent < line.len && line.data[indent] == ' ')
			indent++;
		if (number < key_line || indent == line.len || line.data[indent] == '\r')
			continue;
		/* Base64 has no colon, so this is the next key, after a block that was cut short. */
		if (memchr(line.data, ':', line.len)) {
			if (key_line && block_seen)
				return 0;
			block_indent = 0;
		}
		if (!block_indent && starts_with(line, indent, "-----BEGIN ")) {
			block_indent = indent;
			block_seen = true;
			if (indent == 0)
				return number;
		}
		if (block_indent && indent != block_indent)
			return number;
		if (starts_with(line, indent, "-----END "))
			block_indent = 0;
	}
	return 0;
}

/* Returns the line to blame, or 0 if it is sound. */
static uint32_t check_pasted(struct span text, const char *key, const char *pem, uint32_t line,
			     struct error *err)
{
	struct ca_summary summary = {};
	int r = line ? ca_check(span_text(pem), &summary, err) : 0;

	if (r == 0)
		return 0;

	uint32_t misplaced = misplaced_line(text, line);
	const char *line_end = strchr(pem, '\n');
	bool joined = strstr(pem, "-----BEGIN CERTIFICATE----- ") && (!line_end || !line_end[1]);

	if (misplaced)
		fail(err, 0, MISPLACED);
	else if (joined && !pki_has_private_key(span_text(pem)))
		fail(err, 0, "YAML has joined its lines into one; %s", PASTE_CURE);
	else if (r == -ENOENT)
		fail(err, 0, "it holds no certificate, and cannot name a file; %s", PASTE_CURE);
	fail(err, 0, "line %u: %s: %s", misplaced ?: line, key, err->text);
	return misplaced ?: line;
}

void node_config_check(struct span text, struct node_config *config,
		       struct config_mistakes *mistakes)
{
	const struct egress_config *egress = &config->egress;
	struct error err;
	uint32_t line;

	node_config_read(text, config, mistakes);
	/* YAML's own complaint about this would only mislead. */
	if (mistakes->count > 0 && mistakes->lines[0] == 0 && (line = misplaced_line(text, 0))) {
		mistakes->count = 0;
		fail(&err, 0, "line %u: ca: " MISPLACED, line);
		config_note(mistakes, line, &err);
	}
	if ((line = check_pasted(text, "ca", config->ca, config->ca_line, &err)))
		config_note(mistakes, line, &err);
	if ((line = check_pasted(text, "egress.ca", egress->ca, egress->ca_line, &err)))
		config_note(mistakes, line, &err);
	for (size_t i = 0; i < HERALDS; i++) {
		const char *key = i == HERALD_SYSLOG ? "audit.syslog.ca" : "approvals.webhook.ca";
		const struct herald_config *herald = &config->heralds[i];

		if ((line = check_pasted(text, key, herald->ca, herald->ca_line, &err)))
			config_note(mistakes, line, &err);
	}
}

bool node_config_ca_warning(const struct node_config *config, time_t now, struct error *warning)
{
	char date[PKI_DATE_SIZE];
	struct pki_info info;
	struct error err;

	if (!config->ca_line) {
		fail(warning, 0, "there is no `ca`, so the node will let nobody in; %s",
		     PASTE_CURE);
		return true;
	}
	for (size_t i = 0; pki_read(span_text(config->ca), i, &info, &err) == 0; i++) {
		bool expired = now > info.not_after;

		if (!expired && now >= info.not_before)
			continue;
		fail(warning, 0, "line %u: ca: \"%s\" %s %s, so what it signed is not accepted",
		     config->ca_line, info.subject, expired ? "expired on" : "is not valid before",
		     pki_date(expired ? info.not_after : info.not_before, date));
		return true;
	}
	return false;
}
