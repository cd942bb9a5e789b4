#include "lib/denials.h"

#include <stdio.h>

void denials_done(struct denials *d)
{
	while (d->len > 0)
		free(d->entries[--d->len]);
	d->failures = d->omitted = 0;
}

static void count_up(uint32_t *count, uint32_t more)
{
	*count += MIN(more, UINT32_MAX - *count);
}

static struct denial *copy_of(const struct denial *one)
{
	size_t host_size = strlen(one->host) + 1, reason_size = strlen(one->reason) + 1;
	struct denial *copy = malloc(sizeof(*copy) + host_size + reason_size);

	if (!copy)
		return NULL;

	char *texts = (char *)(copy + 1);

	*copy = *one;
	copy->host = memcpy(texts, one->host, host_size);
	copy->reason = memcpy(texts + host_size, one->reason, reason_size);
	return copy;
}

const struct denial *denials_add(struct denials *d, const struct denial *one)
{
	struct denial *entry;

	for (size_t i = 0; i < d->len; i++) {
		entry = d->entries[i];
		if (entry->port == one->port && entry->failed == one->failed &&
		    strcmp(entry->host, one->host) == 0 &&
		    strcmp(entry->reason, one->reason) == 0) {
			count_up(&entry->count, one->count);
			return entry;
		}
	}

	bool fits = one->failed ? d->failures < FAILURES_MAX : d->len - d->failures < DENIALS_MAX;

	entry = one->host[0] && fits ? copy_of(one) : NULL;
	if (entry) {
		d->entries[d->len++] = entry;
		d->failures += entry->failed;
	} else if (!one->failed) {
		count_up(&d->omitted, one->count);
	}
	return entry;
}

void denials_merge(struct denials *d, const struct denials *more)
{
	for (size_t i = 0; i < more->len; i++)
		denials_add(d, more->entries[i]);
	count_up(&d->omitted, more->omitted);
}

struct denial_text denial_text(const struct denial *one)
{
	const char *verb = !one->failed ? "denied" :
			   one->port	? "could not reach" :
					  "could not look up";
	struct denial_text out;

	if (one->port == 0)
		snprintf(out.text, sizeof(out.text), "%s %s: %s", verb, one->host, one->reason);
	else
		snprintf(out.text, sizeof(out.text),
			 strchr(one->host, ':') ? "%s [%s]:%u: %s" : "%s %s:%u: %s", verb,
			 one->host, one->port, one->reason);
	return out;
}
