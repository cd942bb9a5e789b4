#include "cli/api/collection.h"

#include "cli/command.h"
#include "cli/terminal/text.h"

/* A node has at most 32,768 of anything, and a page holds 100 or more. */
#define PAGES_MAX 400

int collection_read(struct api *api, const struct route *first, const char *key, int wait_ms,
		    json_t **all, struct error *err)
{
	cleanup_json json_t *found = json_array();
	struct route route = *first;

	for (int page = 0; page < PAGES_MAX; page++) {
		int r = api_ask(api, "GET", route.text, NULL, wait_ms, err);
		const char *next = json_text(api->reply.document, "next");

		if (r < 0)
			return r;
		route = *first;
		if (json_array_extend(found, json_object_get(api->reply.document, key)) < 0 ||
		    route_add(&route, "after", next) < 0)
			return fail(err, -EBADMSG, "the node sent no list of %s", key);
		if (next[0])
			continue;
		*all = json_incref(found);
		return 0;
	}
	return fail(err, -EMSGSIZE, "the node's list of %s has over %d pages", key, PAGES_MAX);
}

int collection_fetch(const struct route *first, const char *key, json_t **reply, struct error *err)
{
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	json_t *all = NULL;
	int r = endpoint_find(&endpoint, NULL, err);

	r = r ?: collection_read(&api, first, key, API_WAIT_MS, &all, err);
	r = r ?: json_set(api.reply.document, key, all, err);
	if (r == 0)
		*reply = json_incref(api.reply.document);
	return r;
}

int collection_list(const struct route *first, const char *key, json_t *all, struct error *err)
{
	cleanup_json json_t *reply = NULL;
	int r = collection_fetch(first, key, &reply, err);

	if (r == 0 && json_array_extend(all, json_object_get(reply, key)) < 0)
		return fail(err, -ENOMEM, "out of memory");
	return r;
}

void collection_show(const json_t *all, bool as_json, bool quiet, const char *key,
		     void (*print_table)(const json_t *all))
{
	if (as_json)
		show_json(all, false);
	else if (!quiet)
		print_table(all);
	for (size_t i = 0; quiet && i < json_array_size(all); i++)
		show("%s", json_text(json_array_get(all, i), key));
}

int collection_remove(const struct route *route, const char *const *names, struct error *err)
{
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	int len = (int)strcspn(route->text, "?"), r = endpoint_find(&endpoint, NULL, err);
	char path[2 * ROUTE_SIZE];
	bool failed = false;

	if (r < 0)
		return r;
	for (; *names; names++) {
		snprintf(path, sizeof(path), "%.*s/%s%s", len, route->text, *names,
			 route->text + len);
		/* A node that cannot be reached is not waited for again, but each name is reported. */
		if (r == 0 || r == -EREMOTEIO)
			r = api_ask(&api, "DELETE", path, NULL, API_STORAGE_MS, err);
		if (r < 0)
			say("cannot remove %s: %s", *names, err->text);
		failed |= r < 0;
	}
	return failed ? EXIT_FAILURE : 0;
}

int collection_remove_command(int argc, char **argv, const char *missing,
			      collection_route_fn *route_to, struct error *err)
{
	const char *tenant = NULL;
	size_t count;

	while (option_next(argc, argv))
		tenant = optarg;
	option_operand(missing);

	const char *const *names = option_operands(&count);

	for (size_t i = 0; i < count; i++)
		route_to(names[i], tenant);

	struct route route = route_to(NULL, tenant);

	return collection_remove(&route, names, err);
}
