#include "supervisor/gateway/conn/multipart.h"

#include <stdio.h>
#include <strings.h>

#include "lib/text/url.h"

#define CRLF "\r\n"
#define BLANKS " \t"

enum {
	IN_PREAMBLE,
	AFTER_DELIMITER,
	IN_PART,
	IN_EPILOGUE
};

/* A quote after a backslash ends the value only if no other could: browsers escape neither. */
static const char *closing_quote(const char *at)
{
	for (; *at && *at != '"'; at++)
		if (at[0] == '\\' && (at[1] == '\\' || at[1] == '"') && strchr(at + 2, '"'))
			at++;
	return *at ? at : NULL;
}

/* Finds name=value after the first ";" of a header's value. Returns 1, 0 or -EINVAL. */
static int find_parameter(const char *header, const char *name, struct span *value)
{
	for (const char *at = strchr(header, ';'); at; at = strchr(at, ';')) {
		at += 1 + strspn(at + 1, BLANKS);

		size_t len = strcspn(at, "=;" BLANKS);
		bool wanted = len == strlen(name) && strncasecmp(at, name, len) == 0;

		at += len + strspn(at + len, BLANKS);
		if (*at != '=')
			continue;
		at += 1 + strspn(at + 1, BLANKS);

		const char *end = *at == '"' ? closing_quote(++at) : at + strcspn(at, ";" BLANKS);

		if (!end)
			return -EINVAL;
		*value = span_of(at, end - at);
		if (wanted)
			return 1;
		at = end;
	}
	return 0;
}

/*
 * Browsers, Node and httpx escape these few and leave any other "%" as it is. So nothing else may be
 * decoded, or "a%20b" would be stored under another name.
 */
static int unescape(struct span text, char *out, size_t size)
{
	static const char *const escapes[][2] = {
		{ "%22", "\"" }, { "%0A", "\n" },  { "%0D", "\r" },
		{ "%09", "\t" }, { "\\\\", "\\" }, { "\\\"", "\"" },
	};
	size_t len = 0;

	for (size_t at = 0, used; at < text.len; at += used) {
		if (len + 1 == size)
			return -EMSGSIZE;
		out[len] = (char)text.data[at];
		used = 1;
		for (size_t i = 0; i < ARRAY_LEN(escapes); i++) {
			size_t n = strlen(escapes[i][0]);

			if (n <= text.len - at && memcmp(text.data + at, escapes[i][0], n) == 0) {
				out[len] = escapes[i][1][0];
				used = n;
			}
		}
		len++;
	}
	out[len] = '\0';
	return 0;
}

/* RFC 8187's UTF-8''TEXT, in which "+" is itself. */
static int decode_extended(struct span text, char *out, size_t size)
{
	static const char charset[] = "UTF-8''";
	cleanup_buf struct buf escaped = BUF_INIT(3 * MULTIPART_HEAD_MAX);
	size_t start = strlen(charset);
	int r = 0;

	if (text.len < start || strncasecmp((const char *)text.data, charset, start) != 0)
		return -EILSEQ;
	for (size_t i = start; r == 0 && i < text.len; i++)
		r = text.data[i] == '+' ? buf_put(&escaped, "%2B", 3) :
					  buf_put(&escaped, &text.data[i], 1);
	return r ?: url_decode(buf_span(&escaped), out, size);
}

static int read_disposition(struct multipart *m, const char *header, struct problem *problem)
{
	struct span value;
	int r = find_parameter(header, "name", &value);

	if (r > 0 && unescape(value, m->name, sizeof(m->name)) < 0)
		return problem_invalid(problem, "a part's name is over %zu bytes",
				       sizeof(m->name) - 1);
	if (r >= 0 && (r = find_parameter(header, "filename*", &value)) > 0)
		r = decode_extended(value, m->filename, sizeof(m->filename));
	else if (r == 0 && (r = find_parameter(header, "filename", &value)) > 0)
		r = unescape(value, m->filename, sizeof(m->filename));
	if (r == -EMSGSIZE)
		return problem_invalid(problem, "a part's filename is over %zu bytes",
				       sizeof(m->filename) - 1);
	return r < 0 ? problem_invalid(problem, "a part has a bad Content-Disposition:%.200s",
				       header) :
		       0;
}

static int read_header(struct multipart *m, char *line, struct problem *problem)
{
	char *value = strchr(line, ':');

	if (!value)
		return problem_invalid(problem, "a part's header has no colon: %.200s", line);
	*value++ = '\0';
	if (strcasecmp(line, "Content-Disposition") == 0)
		return read_disposition(m, value, problem);
	value += strspn(value, BLANKS);
	if (strcasecmp(line, "Content-Transfer-Encoding") == 0 &&
	    strcasecmp(value, "binary") != 0 && strcasecmp(value, "8bit") != 0 &&
	    strcasecmp(value, "7bit") != 0)
		return problem_set(problem, PROBLEM_NOT_SUPPORTED,
				   "a part's Content-Transfer-Encoding of %.40s is not supported",
				   value);
	return 0;
}

/* The text is the rest of the boundary's line, and then the headers. */
static int read_head(struct multipart *m, char *text, struct problem *problem)
{
	char *line = text + strspn(text, BLANKS);

	m->name[0] = m->filename[0] = '\0';
	if (strncmp(line, CRLF, 2) != 0)
		return problem_invalid(problem,
				       "a boundary is followed by neither CRLF nor \"--\"");
	line += 2;
	for (char *end; (end = strstr(line, CRLF)); line = end + 2) {
		*end = '\0';
		if (read_header(m, line, problem) < 0)
			return -EINVAL;
	}
	return MULTIPART_PART;
}

static int take_head(struct multipart *m, struct problem *problem)
{
	char *text = (char *)m->in.data;
	char *end = memmem(text, MIN(m->in.len, MULTIPART_HEAD_MAX), CRLF CRLF, 4);

	if (!end && m->in.len >= MULTIPART_HEAD_MAX)
		return problem_invalid(
			problem, "a part's headers do not end with two CRLFs within %llu bytes",
			MULTIPART_HEAD_MAX);
	if (!end)
		return MULTIPART_HUNGRY;
	if (memchr(text, '\0', end - text))
		return problem_invalid(problem, "a part's headers hold a NUL");
	end[2] = '\0';
	buf_drop(&m->in, end + 4 - text);
	m->state = IN_PART;
	return read_head(m, text, problem);
}

/* Takes what cannot belong to a delimiter. If a delimiter comes first, takes that and says so. */
static bool take_content(struct multipart *m, struct span *data)
{
	size_t len = strlen(m->delimiter);
	const uint8_t *found = memmem(m->in.data, m->in.len, m->delimiter, len);

	*data = span_of(m->in.data,
			found ? (size_t)(found - m->in.data) : m->in.len - MIN(m->in.len, len - 1));
	if (!found || data->len > 0) {
		buf_drop(&m->in, data->len);
		return false;
	}
	buf_drop(&m->in, len);
	m->state = AFTER_DELIMITER;
	return true;
}

int multipart_next(struct multipart *m, struct span *data, struct problem *problem)
{
	if (m->state == IN_PART && take_content(m, data))
		return MULTIPART_PART_END;
	if (m->state == IN_PART)
		return data->len > 0 ? MULTIPART_DATA : MULTIPART_HUNGRY;
	while (m->state == IN_PREAMBLE && !take_content(m, data) && data->len > 0)
		m->margin_bytes += data->len;
	if (m->state == AFTER_DELIMITER && m->in.len >= 2 && memcmp(m->in.data, "--", 2) == 0)
		m->state = IN_EPILOGUE;
	if (m->state == IN_EPILOGUE) {
		m->margin_bytes += m->in.len;
		buf_drop(&m->in, m->in.len);
	}
	if (m->margin_bytes > MULTIPART_MARGINS_MAX)
		return problem_invalid(
			problem,
			"over %llu bytes of the body are in no part; is the boundary right?",
			MULTIPART_MARGINS_MAX);
	return m->state == AFTER_DELIMITER ? take_head(m, problem) : MULTIPART_HUNGRY;
}

int multipart_feed(struct multipart *m, struct span bytes, struct problem *problem)
{
	return buf_put(&m->in, bytes.data, bytes.len) < 0 ? problem_no_memory(problem) : 0;
}

int multipart_finish(const struct multipart *m, struct problem *problem)
{
	if (m->state == IN_EPILOGUE)
		return 0;
	return problem_invalid(problem,
			       "the body ends before its last boundary, \"%s--\" after a CRLF",
			       m->delimiter + 2);
}

int multipart_init(struct multipart *m, const char *content_type, struct problem *problem)
{
	struct span boundary;

	*m = (struct multipart){ .in = BUF_INIT(MULTIPART_HEAD_MAX + MULTIPART_FEED_MAX) };
	if (find_parameter(content_type, "boundary", &boundary) <= 0 || boundary.len == 0 ||
	    boundary.len > MULTIPART_BOUNDARY_MAX)
		return problem_invalid(problem, "Content-Type needs a boundary of 1 to %d bytes",
				       MULTIPART_BOUNDARY_MAX);
	snprintf(m->delimiter, sizeof(m->delimiter), CRLF "--%.*s", (int)boundary.len,
		 boundary.data);
	/* So that the first boundary is like any other. */
	return multipart_feed(m, span_text(CRLF), problem);
}

void multipart_done(struct multipart *m)
{
	buf_done(&m->in);
}
