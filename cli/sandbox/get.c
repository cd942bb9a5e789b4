#include "cli/sandbox/get.h"

#include "cli/local/below.h"
#include "cli/local/draft.h"
#include "cli/sandbox/get_name.h"
#include "cli/terminal/text.h"
#include "lib/file.h"
#include "lib/msg/agent_msg.h"

int get_init(struct get *get, int dir)
{
	*get = (struct get){ .dir = dir,
			     .patterns = json_array(),
			     .answered = json_object(),
			     .written = json_object(),
			     .hidden = json_object() };
	return get->patterns && get->answered && get->written && get->hidden ? 0 : -ENOMEM;
}

void get_done(struct get *get)
{
	json_decref(get->patterns);
	json_decref(get->answered);
	json_decref(get->written);
	json_decref(get->hidden);
}

static int write_below(int top, const char *local, mode_t mode, struct span bytes,
		       struct error *err)
{
	const char *name;
	cleanup_close int dir = below_open_parent(top, local, true, &name, err);
	int r = dir < 0 ? dir : below_refuse_special(dir, name, err);

	if (r < 0)
		return r;

	cleanup_draft struct draft draft = DRAFT_INIT;

	r = draft_file(&draft, dir, mode & 0777);
	r = r ?: write_all(draft.fd, bytes.data, bytes.len);
	r = r ?: draft_publish(&draft, name);
	return r < 0 ? fail(err, r, "%s", strerror(-r)) : 0;
}

static int store(struct get *get, const char *name, const char *local, mode_t mode,
		 struct span bytes, struct error *err)
{
	const char *earlier = json_string_value(json_object_get(get->written, local));

	if (earlier)
		return strcmp(earlier, name) == 0 ?
			       0 :
			       fail(err, -EEXIST, "%s has just been put there", earlier);
	if (json_object_set_new_nocheck(get->written, local, json_string_nocheck(name)) < 0)
		return fail(err, -ENOMEM, "out of memory");
	return write_below(get->dir, local, mode, bytes, err);
}

void get_file(struct get *get, const char *name, mode_t mode, struct span bytes)
{
	bool asked = false, wanted = false;

	get->bytes += bytes.len;
	if (++get->files > COLLECT_FILES_MAX || get->bytes > COLLECT_BYTES_MAX) {
		say("--get: not writing %s: the node sent over %d files or %llu MiB", name,
		    COLLECT_FILES_MAX, COLLECT_BYTES_MAX / MIB);
		get->incomplete = true;
		return;
	}
	for (size_t i = 0; i < json_array_size(get->patterns); i++) {
		const char *pattern = json_string_value(json_array_get(get->patterns, i));
		char local[PATH_MAX];
		struct error err;
		enum get_verdict verdict = get_name(pattern, name, local);

		if (verdict == GET_UNASKED)
			continue;
		asked = true;
		json_object_set_new(get->answered, pattern, json_true());
		if (verdict == GET_HIDDEN)
			continue;
		wanted = true;
		if (store(get, name, local, mode, bytes, &err) < 0) {
			say("--get: cannot write %s as %s: %s", name, local, err.text);
			get->incomplete = true;
		}
	}
	if (!asked) {
		say("--get: not writing %s, which was not asked for", name);
		get->incomplete = true;
	} else if (!wanted) {
		json_object_set_new_nocheck(get->hidden, name, json_true());
	}
}

void get_problem(struct get *get, const char *name, const char *message)
{
	say("--get %s: %s", name, message);
	json_object_set_new(get->answered, name, json_true());
	get->incomplete = true;
}

void get_finish(struct get *get)
{
	size_t hidden = json_object_size(get->hidden);

	if (hidden > 0)
		say("--get: left out %zu file%s under a name that starts with a dot (%s%s); to get one, spell that name in a --get",
		    hidden, hidden == 1 ? "" : "s",
		    json_object_iter_key(json_object_iter(get->hidden)),
		    hidden == 1 ? "" : ", ...");
	for (size_t i = 0; i < json_array_size(get->patterns); i++) {
		const char *pattern = json_string_value(json_array_get(get->patterns, i));

		if (!json_object_get(get->answered, pattern))
			get_problem(get, pattern, "no file was found");
	}
}
