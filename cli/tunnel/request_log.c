#include "cli/tunnel/request_log.h"

#include "cli/terminal/text.h"

#define PATH_SHOWN_MAX 200

static size_t cut_at(const char *path, size_t len, const char *mark)
{
	const char *found = strcasestr(path, mark);

	return found ? MIN(len, (size_t)(found - path) + strlen(mark)) : len;
}

void request_log(const struct exchange *x)
{
	static const char *const callers[CALLERS] = { "key", "anonymous", "preview" };
	const struct verdict *v = &x->verdict;
	char place[sizeof(v->sandbox) + sizeof(":65535")] = "", status[16] = "cancelled";

	if (!x->begun_ms) {
		say("%s sent no valid request: %d", x->address, x->status);
		return;
	}
	/* A load balancer asks every few seconds. */
	if (v->to == TO_HEALTH && x->status == HTTP_STATUS_OK)
		return;

	const char *path = message_line(x->request);
	size_t len = v->to == TO_PORT || path[0] != '/' ? 0 :
							  MIN(strcspn(path, "?#"), PATH_SHOWN_MAX);

	len = cut_at(path, cut_at(path, len, "/ports/"), API_KEY_PREFIX);
	if (v->sandbox[0])
		snprintf(place, sizeof(place), "%.*s:%u",
			 (int)cut_at(v->sandbox, strlen(v->sandbox), API_KEY_PREFIX), v->sandbox,
			 v->port);
	if (x->status)
		snprintf(status, sizeof(status), "%d", x->status);
	say("%s %s %s %s%.*s %s %llu ms", x->address, v->minted[0] ? "minted" : callers[v->caller],
	    x->request->method, place, (int)len, path, status,
	    (unsigned long long)(task_now_ms() - x->begun_ms));
}
