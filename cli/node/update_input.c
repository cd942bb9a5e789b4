#include "cli/node/update_input.h"

#include "cli/local/files.h"

int update_input_read(struct update_input *input, const char *path, struct error *err)
{
	int r = files_read(path, &input->bytes, err);

	if (r == 0 && (r = update_head_parse(buf_span(&input->bytes), &input->head, err)) < 0)
		return fail(err, r, "%s: %s", path, err->text);
	return r;
}

void update_input_done(struct update_input *input)
{
	buf_done(&input->bytes);
}
