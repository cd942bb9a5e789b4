/* The input is a secret's file, its fields, its name, and a header that may refer to a secret. */
#include "supervisor/broker/network/secrets.h"
#include "supervisor/broker/network/vault.h"
#include "tests/broker/secret_laws.h"

static void check_expansion(struct span text)
{
	static struct secret a = { "acme", "a", .value = { (const uint8_t *)"1", 1 } };
	static struct vault vault = { .count = 1, .secrets = { &a } };
	static struct broker broker = { .vault = &vault };
	cleanup_buf struct buf value = BUF_INIT(MIB);
	struct expansion kept = { 0 };
	struct error why;

	for (size_t i = 0; i < text.len; i++) {
		struct span piece = text.data[i] == 1 ? span_text(REFERENCE_START) :
							span_of(text.data + i, 1);

		buf_put(&value, piece.data, piece.len);
	}

	struct credential c = { CREDENTIAL_SET, .value = buf_span(&value) };

	if (secrets_expand(&broker, "acme", &c, &kept, &why))
		assert(c.value.len <= value.len &&
		       !memmem(c.value.data, c.value.len, REFERENCE_START,
			       strlen(REFERENCE_START)));
	else
		assert(c.value.data == value.data);
	expansion_done(&kept);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_free char *text = strndup((const char *)data, size);

	check_secret_file(span_of(data, size));
	check_secret_fields(span_of(data, size));
	check_secret_file_name(text);
	check_expansion(span_of(data, size));
	return 0;
}
