#include "supervisor/egress/aws_refusal.h"

#include <stdio.h>

#include "lib/aws/sigv4.h"
#include "lib/text/plain_text.h"

/* The SDKs do not retry this code. */
#define CODE "AccessDenied"
#define TYPED "X-Amzn-ErrorType: " CODE "Exception\r\n"
#define PREFIX "kiln: "

struct form {
	const char *headers, *before, *after;
	const char *special, *escape;
};

static const struct form s3_form = {
	"Content-Type: application/xml\r\n",
	"<Error><Code>" CODE "</Code><Message>" PREFIX,
	"</Message></Error>",
	"<>&",
	"&#%d;",
};

static const struct form xml_form = {
	"Content-Type: text/xml\r\n",
	"<ErrorResponse><Error><Type>Sender</Type><Code>" CODE "</Code><Message>" PREFIX,
	"</Message></Error></ErrorResponse>",
	"<>&",
	"&#%d;",
};

static const struct form json_form = {
	"Content-Type: application/json\r\n" TYPED,
	"{\"__type\":\"" CODE "Exception\",\"message\":\"" PREFIX,
	"\"}",
	"\"\\",
	"\\u%04x",
};

/* A map of two texts (RFC 8949). The last is in pieces, each of which is given by its length. */
static const struct form cbor_form = {
	"Content-Type: application/cbor\r\nSmithy-Protocol: rpc-v2-cbor\r\n" TYPED,
	"\xa2\x66__type\x75" CODE "Exception\x67message\x7f\x66" PREFIX,
	"\xff",
	NULL,
	"\x61%c",
};

static const struct form *form_for(const struct head *request, const char *service)
{
	/* Their requests need have no body, by which the others are known. */
	static const char *const speak_xml[] = { "route53", "cloudfront", NULL };
	const char *type = head_get(request, "Content-Type") ?: "";

	if (sigv4_is_s3(service))
		return &s3_form;
	if (head_get(request, "Smithy-Protocol"))
		return &cbor_form;
	if (strstr(type, "x-www-form-urlencoded") || header_is_among(service, speak_xml))
		return &xml_form;
	return &json_form;
}

const char *aws_refusal(const struct head *request, const struct error *why, struct buf *body)
{
	const char *authorization = head_get(request, "Authorization");
	struct sigv4_claim claim = { .scope.service = "s3" };
	char text[ERROR_SIZE], escaped[8];
	size_t start = body->len;
	struct error ignored;

	if (!authorization || strncmp(authorization, "AWS4-", 5) != 0)
		return NULL;
	/* The other algorithm is all but S3's own. */
	sigv4_parse(authorization, &claim, &ignored);
	plain_text(text, sizeof(text), span_text(why->text));

	const struct form *form = form_for(request, claim.scope.service);
	int r = buf_put(body, form->before, strlen(form->before));

	for (const char *c = text; r == 0 && *c; c++) {
		bool special = !form->special || strchr(form->special, *c);

		r = buf_put(body, escaped,
			    snprintf(escaped, sizeof(escaped), special ? form->escape : "%c", *c));
	}
	if (r == 0 && buf_put(body, form->after, strlen(form->after)) == 0)
		return form->headers;
	body->len = start;
	return NULL;
}
