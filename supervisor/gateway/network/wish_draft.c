#include "supervisor/gateway/network/wish_draft.h"

#include <strings.h>

#include "supervisor/gateway/json/field.h"

#define BLANKS " \t\r\n"

struct draft *draft_new(void)
{
	struct draft *d = malloc(sizeof(*d));

	if (!d)
		return NULL;
	/* The credentials are most of it, and are cleared as they are used. */
	memset(&d->wish, 0, offsetof(struct egress_wish, credentials));
	d->wish.with_default = true;
	d->allow = d->deny = d->dns_servers = BUF_INIT(RULES_BYTES_MAX);
	return d;
}

void draft_free(struct draft **draft)
{
	struct draft *d = *draft;

	if (!d)
		return;
	explicit_bzero(d->wish.proxy.password, sizeof(d->wish.proxy.password));
	buf_done(&d->allow);
	buf_done(&d->deny);
	buf_done(&d->dns_servers);
	for (uint32_t i = 0; i < d->wish.credential_count; i++)
		buf_done(&d->hosts[i]);
	free(d);
}

struct credential *draft_add_credential(struct draft *d, struct buf **hosts,
					struct problem *problem)
{
	uint32_t i = d->wish.credential_count;

	if (i == CREDENTIALS_MAX) {
		problem_invalid(problem,
				"a sandbox has at most %d secrets and headers in rules together",
				CREDENTIALS_MAX);
		return NULL;
	}
	d->wish.credential_count++;
	d->wish.credentials[i] = (struct credential){ .kind = CREDENTIAL_SWAP };
	d->hosts[i] = BUF_INIT(RULES_BYTES_MAX);
	*hosts = &d->hosts[i];
	return &d->wish.credentials[i];
}

int draft_read_list(const json_t *list, const char *label, draft_item_fn *add, void *to,
		    struct problem *problem)
{
	struct error err;

	if (list && !json_is_array(list))
		return problem_invalid(problem, "%s must be a list of strings", label);
	if (json_array_size(list) > RULES_MAX)
		return problem_invalid(problem, "%s has over %d items", label, RULES_MAX);
	for (size_t i = 0; i < json_array_size(list); i++) {
		const char *text = field_string(json_array_get(list, i));

		if (!text)
			return problem_invalid(problem, "%s[%zu] must be a string with no NUL",
					       label, i);

		int r = add(to, text, &err);

		if (r == -ENOMEM)
			return problem_no_memory(problem);
		/* What comes before the host in a URL is a password. */
		if (r < 0)
			return problem_invalid(problem, "%s[%zu], \"%.200s\": %s", label, i,
					       strrchr(text, '@') ?: text, err.text);
	}
	return 0;
}

int draft_allow(void *to, const char *text, struct error *err)
{
	const char *word = text + strspn(text, BLANKS);
	size_t len = strlen(PRESET_DEFAULT);
	struct draft *d = to;

	if (strncasecmp(word, PRESET_DEFAULT, len) != 0 || word[len + strspn(word + len, BLANKS)])
		return rules_add(&d->allow, text, err);
	d->wish.with_default = true;
	return 0;
}

int draft_add_host(void *hosts, const char *text, struct error *err)
{
	return secret_hosts_add(hosts, text, err);
}

int draft_check(int r, const char *label, const struct error *err, struct problem *problem)
{
	return r < 0 ? problem_invalid(problem, "%s: %s", label, err->text) : 0;
}

bool draft_asks_nothing(const struct draft *d)
{
	const struct egress_wish *w = &d->wish;

	return w->with_default && d->allow.len + d->deny.len == 0 && !w->limits.connections &&
	       !w->limits.opens_per_s && !w->limits.bytes_per_s && !w->limits.bytes_out &&
	       !w->proxy.host[0] && !w->names_dns_servers && w->credential_count == 0;
}

int draft_encode(struct draft *d, struct buf *wish, struct problem *problem)
{
	struct egress_wish *w = &d->wish;

	w->allow = buf_span(&d->allow);
	w->deny = buf_span(&d->deny);
	w->dns_servers = buf_span(&d->dns_servers);
	for (uint32_t i = 0; i < w->credential_count; i++)
		w->credentials[i].hosts = buf_span(&d->hosts[i]);
	*wish = BUF_INIT(WISH_BYTES_MAX);

	int r = wire_encode(egress_wish_fields, w, wish);

	if (r == -EMSGSIZE)
		return problem_invalid(problem, WISH_TOO_LARGE, WISH_BYTES_MAX / KIB);
	return field_check_room(r, problem);
}
