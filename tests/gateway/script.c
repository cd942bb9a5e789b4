#include "tests/gateway/script.h"

#include <stdio.h>

void put_text(struct buf *out, const char *text)
{
	assert_int_equal(buf_put(out, text, strlen(text)), 0);
}

void put_repeated(struct buf *out, const char *text, size_t times)
{
	size_t len = strlen(text), total = len * times;

	assert_int_equal(buf_reserve(out, total), 0);

	uint8_t *start = out->data + out->len;

	memcpy(start, text, MIN(len, total));
	for (size_t done = len; done < total; done *= 2)
		memcpy(start + done, start, MIN(done, total - done));
	out->len += total;
}

void put_random_text(struct buf *out, size_t characters, bool dirty)
{
	static const char *const pieces[] = { "a",  "\n",   "\"",   "é",	"€",
					      "🔥", "\x80", "\xff", "\xe2\x82", "\xf0" };

	for (size_t i = 0; i < characters; i++)
		put_text(out, pieces[random_below(dirty ? ARRAY_LEN(pieces) : 6)]);
}

void damage(struct buf *bytes)
{
	for (uint32_t n = random_below(4); n > 0 && bytes->len > 0; n--) {
		size_t at = random_below(bytes->len);

		switch (random_below(6)) {
		case 0:
			bytes->len = at;
			break;
		case 1:
			put_text(bytes, " ");
			memmove(bytes->data + at + 1, bytes->data + at, bytes->len - at - 1);
			break;
		case 2:
			bytes->data[at] = random_below(256);
			break;
		default:
			bytes->data[at] = bytes->data[random_below(bytes->len)];
		}
	}
}

void say(struct buf *out, enum agent_msg_type type, const char *text)
{
	assert_int_equal(text ? agent_put_data(out, type, span_text(text)) :
				agent_put_mark(out, type),
			 0);
}

void say_exit(struct buf *out, uint32_t code, uint32_t signal)
{
	struct agent_msg m = { .type = AGENT_EXIT, .exit = { code, signal } };

	assert_int_equal(agent_put(out, &m), 0);
}

void say_file(struct buf *out, const char *path, uint32_t mode, struct span content)
{
	struct agent_msg m = { .type = AGENT_FILE, .file.mode = mode };

	snprintf(m.file.path, sizeof(m.file.path), "%s", path);
	assert_int_equal(agent_put(out, &m), 0);
	assert_int_equal(agent_put_data(out, AGENT_DATA, content), 0);
	say(out, AGENT_END, NULL);
}

void say_denied(struct buf *out, const char *host, uint16_t port, uint32_t count)
{
	struct agent_msg m = { AGENT_DENIED, .denied = { "", port, "no\n\xff", count, false } };

	snprintf(m.denied.host, sizeof(m.denied.host), "%s", host);
	assert_int_equal(agent_put(out, &m), 0);
}

void say_problem(struct buf *out, enum agent_msg_type type, const char *path, const char *text)
{
	struct agent_msg m = { .type = type };

	snprintf(m.problem.path, sizeof(m.problem.path), "%s", path);
	snprintf(m.problem.text, sizeof(m.problem.text), "%s", text);
	assert_int_equal(agent_put(out, &m), 0);
}

static void show(FILE *out, struct span bytes, bool strings)
{
	for (size_t i = 0; i + strings < bytes.len; i++) {
		if (strings && bytes.data[i] == 0)
			fputc(' ', out);
		else
			fprintf(out, bytes.data[i] < ' ' || bytes.data[i] > '~' ? "<%02x>" : "%c",
				bytes.data[i]);
	}
}

const char *describe(struct span frames)
{
	static char text[4096];
	FILE *out = fmemopen(text, sizeof(text), "w");
	struct agent_msg m;

	assert_non_null(out);
	text[0] = '\0';
	while (frames.len > 0) {
		int len = agent_take(frames, &m);

		assert_true(len > 0);
		if (m.type == AGENT_CONTEXT) {
			fprintf(out, "CONTEXT(%s;%s;", m.context.user, m.context.cwd);
			show(out, m.context.env, true);
		} else if (m.type == AGENT_PUT) {
			fprintf(out, "PUT(%s;%o", m.file.path, m.file.mode);
		} else if (m.type == AGENT_EXEC) {
			fputs("EXEC(", out);
			show(out, m.exec.argv, true);
			fputc(';', out);
			show(out, m.exec.collect, true);
		} else if (m.type == AGENT_DATA) {
			fputs("DATA(", out);
			show(out, m.data, false);
		}
		frames = span_of(frames.data + len, frames.len - len);
		fprintf(out, "%s%s", m.type == AGENT_END ? "END" : ")", frames.len > 0 ? " " : "");
	}
	fclose(out);
	return text;
}

const char *quoted(const char *text)
{
	static char json[80 * KIB];

	assert_true(strlen(text) < sizeof(json));
	for (size_t i = 0; i <= strlen(text); i++)
		json[i] = (char)(text[i] == '\'' ? '"' : text[i]);
	return json;
}

void assert_members(const json_t *value, const char *wanted)
{
	cleanup_json json_t *members = json_loads(quoted(wanted), JSON_ALLOW_NUL, NULL);

	assert_non_null(members);
	for (void *at = json_object_iter(members); at; at = json_object_iter_next(members, at)) {
		const char *key = json_object_iter_key(at);
		cleanup_free char *text = NULL;

		if (json_equal(json_object_get(value, key), json_object_iter_value(at)))
			continue;
		text = json_dumps(value, JSON_COMPACT);
		fail_msg("\"%s\" of %.900s is not as in %s", key, text ?: "nothing", wanted);
	}
}
