/*
 * usage: sigv4 KEYS UNIX_TIME METHOD TARGET PAYLOAD_HASH [HEADER VALUE]...
 * Signs anew a request that has an Authorization header, and prints its headers as strings.
 */
#include "lib/aws/sigv4.h"

#include <stdio.h>

#include "lib/file.h"
#include "lib/text/http_text.h"

#define FIRST_HEADER 6

int main(int argc, char **argv)
{
	cleanup_buf struct buf headers = BUF_INIT(MIB);
	cleanup_buf struct buf out = BUF_INIT(MIB);
	struct error err = { "the arguments are wrong, or too long" };
	struct sigv4_claim claim;
	struct aws_keys keys;
	int r = argc < FIRST_HEADER ? -EINVAL : aws_keys_parse(span_text(argv[1]), &keys, &err);

	for (int i = FIRST_HEADER; r == 0 && i < argc; i++)
		r = buf_put_string(&headers, argv[i]);

	struct cursor all = cursor_of(buf_span(&headers));

	r = r ?: sigv4_parse(headers_next(&all, "Authorization") ?: "", &claim, &err);
	if (r == 0) {
		const struct sigv4_request request = {
			argv[3], argv[4],     buf_span(&headers), claim.signed_headers,
			argv[5], claim.scope,
		};

		r = sigv4_sign(&request, &keys, strtol(argv[2], NULL, 10), &out);
	}
	if (r == 0)
		return write_all(STDOUT_FILENO, out.data, out.len) < 0;
	fprintf(stderr, "sigv4: %s\n", err.text);
	return 1;
}
