#include "cli/storage/volume_api.h"

#include "cli/command.h"
#include "lib/storage/volume.h"

struct reading {
	struct tree_reader *reader;
	volume_tree_fn *take;
	void *context;
};

const char *volume_name_argument(const char *word)
{
	size_t len = strspn(word, VOLUME_NAME_CHARACTERS);

	if (len == 0 || len >= ITEM_NAME_SIZE || word[len])
		usage_error("a volume's name is 1 to %d letters, digits, - and _, and not \"%s\"",
			    ITEM_NAME_SIZE - 1, word);
	return word;
}

struct route volume_route(const char *name, const char *rest)
{
	return route_named(ROUTE_VOLUMES, name, rest);
}

int volume_create(struct api *api, const char *name, uint64_t size_bytes, struct error *err)
{
	cleanup_json json_t *body = json_pack("{s:s,s:o*}", "name", name, "size_bytes",
					      size_bytes ? json_integer((json_int_t)size_bytes) :
							   NULL);

	return body ? api_ask(api, "POST", ROUTE_VOLUMES, body, API_SANDBOX_MS, err) :
		      fail(err, -ENOMEM, "out of memory");
}

int volume_feed_tree(struct tree_reader *reader, struct span bytes, volume_tree_fn *take,
		     void *context, struct error *err)
{
	int r = 0;

	for (struct cursor in = cursor_of(bytes); r >= 0 && in.left > 0;) {
		struct span data = {};

		r = tree_read(reader, &in, &data, err);
		if (r == TREE_GOT_ENTRY || r == TREE_GOT_DATA)
			r = take(context, reader, data, err);
	}
	return MIN(r, 0);
}

static int on_bytes(void *context, struct span bytes, struct error *err)
{
	const struct reading *reading = context;

	return volume_feed_tree(reading->reader, bytes, reading->take, reading->context, err);
}

int volume_read_tree(struct api *api, const char *name, struct tree_reader *reader,
		     volume_tree_fn *take, void *context, struct error *err)
{
	struct reading reading = { reader, take, context };
	const char *rest = reader->form == TREE_MANIFEST ? "/tree?contents=false" : "/tree";
	int r = api_download(api, volume_route(name, rest).text, on_bytes, &reading, err);

	while (r == 0 && !api->reply.complete)
		r = api_step(api, NULL, 0, API_SANDBOX_MS, err);
	return r ?: tree_read_finish(reader, err);
}
