/* `kiln update sign` and `show`. Neither asks a node. */
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/local/files.h"
#include "cli/node/update_input.h"
#include "cli/pki/pki_dir.h"
#include "cli/terminal/text.h"
#include "lib/text/json_bytes.h"
#include "lib/update/update_signature.h"

#define OPERAND "name the update file, which `make image` writes"

static int read_whole(struct update_input *input, const char *path, struct error *err)
{
	int r = update_input_read(input, path, err);

	if (r == 0 && (r = update_check_files(&input->head, buf_span(&input->bytes), err)) < 0)
		return fail(err, r, "%s: %s", path, err->text);
	return r;
}

static int make_signature(const struct update_head *head, const struct pki_dir *dir,
			  const char *name, struct buf *out, struct error *err)
{
	struct path cert_path = pki_dir_path(dir, "%s.pem", name);
	cleanup_cert_file struct cert_file cert = CERT_FILE_INIT;
	struct buf key = BUF_INIT(PKI_FILE_MAX);

	if (!files_exist(cert_path.text))
		return fail(err, -ENOENT,
			    "there is no %s; `kiln pki issue %s --tenant T --role " ROLE_SIGNER_NAME
			    "%s` makes it",
			    cert_path.text, name, dir->option);

	int r = cert_file_read(&cert, cert_path.text, err) ?:
			files_read(pki_dir_path(dir, "%s.key", name).text, &key, err);

	if (r == 0 &&
	    (r = update_sign(head->text, buf_span(&cert.pem), buf_span(&key), out, err)) < 0)
		fail(err, r, "%s cannot sign: %s", name, err->text);
	buf_wipe(&key);
	return r;
}

static int put_together(const struct update_input *input, struct span signature, struct buf *out,
			struct error *err)
{
	const struct update_head *head = &input->head;
	const struct span pieces[] = { head->text, span_text("\n"), signature, span_text("\n"),
				       span_of(input->bytes.data + head->len,
					       input->bytes.len - head->len) };

	for (size_t i = 0; i < ARRAY_LEN(pieces); i++)
		if (buf_put(out, pieces[i].data, pieces[i].len) < 0)
			return fail(err, -ENOMEM, "out of memory");
	return 0;
}

static int sign(int argc, char **argv, struct error *err)
{
	cleanup_update_input struct update_input input = UPDATE_INPUT_INIT;
	cleanup_buf struct buf signature = BUF_INIT(UPDATE_HEAD_MAX);
	cleanup_buf struct buf out = BUF_INIT(UPDATE_BYTES_MAX);
	const char *given = NULL, *name = ROLE_SIGNER_NAME, *output = NULL;
	static struct pki_info signer;
	struct update_head head;
	struct pki_dir dir;

	for (int option; (option = option_next(argc, argv));) {
		given = option == 'd' ? optarg : given;
		name = option == 'a' ? optarg : name;
		output = option == 'o' ? optarg : output;
	}

	const char *path = option_operand(OPERAND);

	if (!pki_name_valid(name))
		usage_error("--as takes the name of a certificate that `kiln pki list` shows");
	output = output ?: path;

	int r = pki_dir_find(&dir, given, err) ?: read_whole(&input, path, err);

	r = r ?: make_signature(&input.head, &dir, name, &signature, err);
	r = r ?: put_together(&input, buf_span(&signature), &out, err);
	if (r < 0)
		return r;
	if ((r = update_head_parse(buf_span(&out), &head, err) ?:
								 update_signer(&head, &signer, err)))
		return fail(err, r, "no node would take that update: %s", err->text);
	if ((r = files_replace(output, buf_span(&out), PUBLIC_MODE, err)) < 0)
		return r;
	show("%s is version %s, build %s, signed by %s.", output, head.manifest.release.version,
	     head.manifest.release.build, signer.peer.name);
	return 0;
}

static void show_as_json(const struct update_manifest *manifest, const struct pki_info *signer)
{
	const struct release *release = &manifest->release;
	json_t *by = signer ? json_pack("{s:o,s:s}", "name",
					json_from_lossy(span_text(signer->peer.name)), "serial",
					signer->peer.serial) :
			      NULL;
	cleanup_json json_t *value = json_pack("{s:s,s:s,s:[ii],s:b,s:o?}", "version",
					       release->version, "build", release->build,
					       "state_formats", release->oldest_format,
					       release->newest_format, "secure_boot",
					       manifest->part_count == UPDATE_PARTS, "signer", by);

	show_json(value, false);
}

static int describe(int argc, char **argv, struct error *err)
{
	cleanup_update_input struct update_input input = UPDATE_INPUT_INIT;
	const struct update_manifest *manifest = &input.head.manifest;
	static struct pki_info signer;
	bool as_json = false;

	while (option_next(argc, argv))
		as_json = true;

	const char *path = option_operand(OPERAND);
	int r = read_whole(&input, path, err);

	if (r < 0)
		return r;
	if ((r = update_signer(&input.head, &signer, err)) < 0 && r != -ENOKEY)
		return fail(err, r, "%s: %s", path, err->text);
	if (as_json) {
		show_as_json(manifest, r == 0 ? &signer : NULL);
		return 0;
	}
	show("Version:      %s, build %s", manifest->release.version, manifest->release.build);
	show("Opens:        states of the formats %u to %u", manifest->release.oldest_format,
	     manifest->release.newest_format);
	show("Secure Boot:  %s", manifest->part_count == UPDATE_PARTS ? "signed" : "not signed");
	if (r == 0)
		show("Signer:       %s, serial %s, until %s", signer.peer.name, signer.peer.serial,
		     text_date(signer.not_after).text);
	else
		show("Signer:       none yet");
	return 0;
}

const struct command command_update_sign = {
	.name = "update sign",
	.summary = "sign an update file, so that your nodes take it",
	.help = "FILE [--as NAME] [--output F] [--dir D]\n\n"
		"  --as NAME           sign with NAME.key and NAME.pem, of the role signer (default: signer)\n"
		"  -o, --output F      write F, and leave FILE as it is\n" PKI_DIR_HELP
		"\n  kiln update sign kiln.update\n",
	.short_options = "o:",
	.options = (const struct option[]){ PKI_DIR_OPTION,
					    { "as", required_argument, NULL, 'a' },
					    { "output", required_argument, NULL, 'o' },
					    OPTIONS_END },
	.takes_operand = true,
	.run = sign,
};

const struct command command_update_show = {
	.name = "update show",
	.summary = "check an update file, and say what it is and who signed it",
	.help = "FILE [--json]\n\n"
		"Only a node can tell whether it trusts that signer.\n"
		"\n  kiln update show kiln.update\n",
	.options = (const struct option[]){ JSON_OPTION, OPTIONS_END },
	.takes_operand = true,
	.run = describe,
};
