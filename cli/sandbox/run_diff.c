#include "cli/sandbox/run_diff.h"

#include <signal.h>

#include "cli/api/api.h"
#include "cli/api/route.h"
#include "cli/local/git.h"
#include "cli/sandbox/run.h"
#include "cli/storage/diff.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/text.h"
#include "lib/node.h"

/* Beyond the command's timeout. */
#define LIFE_EXTRA_MS (15ULL * 60 * 1000)

int run_diff_check(struct error *err)
{
	cleanup_buf struct buf unused = BUF_INIT(KIB);
	int r = git_run(&(struct git_place){}, GIT_WORDS("version"), -1, &unused, err);

	return r < 0 ? fail(err, r, "--diff: %s", err->text) : 0;
}

/* It takes from the run's request what belongs to a sandbox, and not to a command. */
static int create(struct api *api, struct run_order *order, char id[SANDBOX_ID_SIZE],
		  struct error *err)
{
	static const char *const names[] = { "template", "network", "secrets", "volumes",
					     "policy" };
	cleanup_json json_t *body = json_pack("{s:I}", "timeout_ms",
					      (json_int_t)(order->timeout_ms + LIFE_EXTRA_MS));

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		json_t *value = json_object_get(order->request, names[i]);

		if (!body || (value && json_object_set(body, names[i], value) < 0))
			return fail(err, -ENOMEM, "out of memory");
		json_object_del(order->request, names[i]);
	}

	int r = api_ask(api, "POST", ROUTE_SANDBOXES, body, API_STORAGE_MS, err);

	return r ?: route_take_id(api->reply.document, id, err);
}

/* If it fails, the sandbox has the only copy of the changes. */
static int save_patch(const struct endpoint *endpoint, const char *id, FILE *out, struct error *err)
{
	int r = diff_write(endpoint, &(struct diff_order){ .id = id }, out, err);

	if (r < 0)
		return fail(err, r,
			    "--diff: %.300s; the sandbox is kept for a while, for `kiln diff %s`",
			    err->text, id);
	if (r == 0)
		say("--diff: no changes");
	return 0;
}

int run_diff(struct run_order *order, const char *path, struct error *err)
{
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	char id[SANDBOX_ID_SIZE];
	struct error ending;
	int r = endpoint_find(&endpoint, NULL, err) ?: create(&api, order, id, err);

	if (r < 0)
		return r;
	order->sandbox = id;
	order->outlives_signal = true;

	FILE *out = strcmp(path, "-") == 0 ? stdout : fopen(path, "we");
	int status = out ? run_attended(order, err) :
			   fail(err, -errno, "--diff: cannot write %s: %m", path);

	order->sandbox = NULL;
	if (out && status >= 0 && !interrupt_signal())
		r = save_patch(&endpoint, id, out, err);
	if (out && out != stdout)
		fclose(out);
	if (r == 0 &&
	    api_ask(&api, "DELETE", route_of(id, "").text, NULL, API_WAIT_MS, &ending) < 0)
		say("cannot kill %s: %s", id, ending.text);
	if (interrupt_signal())
		raise(interrupt_signal());
	return r ?: status;
}
