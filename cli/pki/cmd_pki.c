/* `kiln pki init`, `issue`, `renew` and `list`. */
#include <strings.h>

#include "cli/command.h"
#include "cli/node/config_file.h"
#include "cli/pki/holder.h"
#include "cli/pki/node_cert.h"
#include "cli/terminal/text.h"
#include "lib/msg/secret_msg.h"

#define TENANT_DEFAULT "default"
#define ROLES "operator, client, approver, auditor, monitor or signer"
#define CONFIG_HEAD                                                                          \
	"# A kiln node's configuration. With no more than this, it takes its address from\n" \
	"# DHCP and lets in whoever has a certificate from this CA. It holds no secret.\n"

static const char *tenant_option(void)
{
	if (!tenant_name_is_sound(optarg))
		usage_error("--tenant takes " TENANT_HELP ", not \"%s\"", optarg);
	return optarg;
}

static const char *role_option(void)
{
	static const char *const roles[] = { "operator", "client",  "approver",
					     "auditor",	 "monitor", "signer" };

	for (size_t i = 0; i < ARRAY_LEN(roles); i++)
		if (strcasecmp(optarg, roles[i]) == 0)
			return roles[i];
	usage_error("--role takes " ROLES ", not \"%s\"", optarg);
}

static const char *name_operand(const char *missing)
{
	const char *name = option_operand(missing);

	if (!pki_name_valid(name))
		usage_error(
			"a name is up to %d letters, digits and . _ - @, starts with a letter or "
			"digit, and is not \"ca\"; \"%s\" will not do",
			PKI_NAME_MAX, name);
	return name;
}

static int make_ca(const struct pki_dir *dir, struct error *err)
{
	struct path cert = pki_dir_path(dir, PKI_CA), key = pki_dir_path(dir, PKI_CA_KEY);
	struct pki_pair pair;

	if (files_exist(pki_dir_path(dir, PKI_OPERATOR ".pem").text))
		return fail(err, -EEXIST,
			    "%s is set up already; `kiln pki list%s` shows what it holds, and "
			    "--dir names another directory",
			    dir->path, dir->option);
	if (files_exist(cert.text)) {
		show("Using the CA that is in %s.", cert.text);
		return 0;
	}
	if (files_exist(key.text))
		return fail(err, -EEXIST,
			    "%s has no " PKI_CA
			    " beside it; put its certificate there, or move it away",
			    key.text);

	int r = authority_make(CA_DAYS, &pair, err);

	r = r ?: files_create(key.text, span_text(pair.key), PRIVATE_MODE, err);
	r = r ?: files_create(cert.text, span_text(pair.cert), PUBLIC_MODE, err);
	if (r == 0)
		show("Made a CA: %s. Whoever has %s controls your nodes: guard it, and back it up.",
		     cert.text, PKI_CA_KEY);
	return r;
}

static int make_config(const struct path *path, struct span ca, struct error *err)
{
	cleanup_buf struct buf text = CONFIG_TEXT_INIT;

	if (files_exist(path->text)) {
		say("keeping %s as it is; `kiln config set-ca` puts the CA in it", path->text);
		return 0;
	}
	return config_text_set_ca(span_text(CONFIG_HEAD), ca, &text, err) ?:
		       files_create(path->text, buf_span(&text), PUBLIC_MODE, err);
}

/* Returns the value of --dir, or NULL. */
static const char *take_holder_options(int argc, char **argv, struct holder_request *request)
{
	const char *given = NULL;

	for (int option; (option = option_next(argc, argv));) {
		if (option == 'd')
			given = optarg;
		else if (option == 't')
			request->tenant = tenant_option();
		else if (option == 'y')
			request->days = option_number("--days", 1, DAYS_MAX);
		else if (option == 'c')
			request->csr = optarg;
		else
			request->role = role_option();
	}
	return given;
}

static int pki_init(int argc, char **argv, struct error *err)
{
	struct holder_request first = { PKI_OPERATOR, TENANT_DEFAULT, "operator", HOLDER_DAYS,
					NULL };
	cleanup_authority struct authority ca = AUTHORITY_INIT;
	const char *given = take_holder_options(argc, argv, &first);
	struct pki_dir dir;
	int r = pki_dir_find(&dir, given, err) ?: files_make_dir(dir.path, err);
	cleanup_close int lock = r ?: pki_dir_lock(&dir, err);

	if (lock < 0)
		return lock;

	struct path config = pki_dir_path(&dir, PKI_CONFIG);

	r = make_ca(&dir, err);
	r = r ?: authority_load(&ca, &dir, err);
	r = r ?: make_config(&config, buf_span(&ca.trusted.pem), err);
	r = r ?: holder_issue(&dir, &ca, &first, err);
	if (r < 0)
		return r;
	show("%s: boot a node with %s as its configuration or user-data, and run",
	     authority_can_sign(&ca) ? "Next" : "Then", config.text);
	show("  kiln enroll HOST%s", dir.option);
	return 0;
}

static int pki_issue_command(int argc, char **argv, struct error *err)
{
	struct holder_request request = { .days = HOLDER_DAYS };
	cleanup_authority struct authority ca = AUTHORITY_INIT;
	const char *given = take_holder_options(argc, argv, &request);
	struct pki_dir dir;

	request.name = name_operand("name the holder, as in `kiln pki issue ci --tenant acme "
				    "--role client`");
	if (!request.tenant || !request.role)
		usage_error("give both --tenant T and --role, which is " ROLES);

	cleanup_close int lock = pki_dir_find(&dir, given, err) ?: pki_dir_lock(&dir, err);
	int r = MIN(lock, 0) ?: authority_load(&ca, &dir, err);

	r = r ?: holder_issue(&dir, &ca, &request, err);
	if (r < 0 || !authority_can_sign(&ca))
		return r;
	if (strcmp(request.role, "signer") == 0) {
		show("Next: kiln update sign FILE --as %s%s", request.name, dir.option);
		return 0;
	}
	show("Next: give its holder that file%s and " PKI_CA ", to be named as in",
	     request.csr ? "" : ", its key");
	show("  export KILN_URL=https://HOST:%d KILN_CA=" PKI_CA
	     " KILN_CERT=%s.pem KILN_KEY=%s.key",
	     NODE_PORT, request.name, request.name);
	return 0;
}

struct renewal {
	const char *dir;
	bool node, ca, finish, force, new_key;
	struct node_cert_wishes wishes;
};

static void read_renewal(struct renewal *how, int argc, char **argv)
{
	for (int option; (option = option_next(argc, argv));) {
		how->dir = option == 'd' ? optarg : how->dir;
		how->node |= option == 'N';
		how->ca |= option == 'A';
		how->finish |= option == 'F';
		how->force |= option == 'f';
		how->new_key |= option == 'k';
		node_cert_option(&how->wishes, option);
	}
	if (how->node + how->ca + (option_operand(NULL) != NULL) != 1)
		usage_error("say what to renew: one NAME, or --node, or --ca");
	if (!how->node && (how->wishes.name_count || how->wishes.csr || how->wishes.certificate))
		usage_error("--name, --csr and --certificate go with --node");
	if ((how->finish && !how->ca) || (how->force && !how->finish))
		usage_error("--finish goes with --ca, and --force with both");
	if (how->new_key && (how->node || how->ca))
		usage_error("--new-key goes with a NAME");
}

static int pki_renew(int argc, char **argv, struct error *err)
{
	cleanup_authority struct authority ca = AUTHORITY_INIT;
	struct renewal how = {};
	struct pki_dir dir;

	read_renewal(&how, argc, argv);

	const char *name = how.node || how.ca ? NULL : name_operand(NULL);
	int r = pki_dir_find(&dir, how.dir, err);

	if (r == 0 && how.node)
		return node_cert_renew(&dir, &how.wishes, err);

	cleanup_close int lock = r ?: pki_dir_lock(&dir, err);

	if (lock < 0)
		return lock;
	if (how.finish)
		return authority_finish_rotation(&dir, how.force, err);
	if (how.ca)
		return authority_begin_rotation(&dir, how.wishes.days ?: CA_DAYS, err);
	return authority_load(&ca, &dir, err) ?:
		       holder_renew(&dir, &ca, name, how.wishes.days ?: HOLDER_DAYS, how.new_key,
				    err);
}

#define LIST_FORMAT "%-24s  %-8s  %-12s  %-10.10s  %-32s%s"

static int list_one(void *dir, const char *path, const char *name, const struct cert_file *cert,
		    struct error *err)
{
	const struct pki_info *info = &cert->info;
	const char *role = info->for_client ? info->peer.role : "node";

	(void)path, (void)err;
	show(LIST_FORMAT, name, info->is_ca ? "CA" : role,
	     info->peer.tenant[0] && !info->is_ca ? info->peer.tenant : "-",
	     text_date(info->not_after).text, info->peer.serial,
	     pki_dir_revoked(dir, info)	   ? "  revoked" :
	     info->not_after <= time(NULL) ? "  expired" :
					     "");
	return 0;
}

static int pki_list(int argc, char **argv, struct error *err)
{
	cleanup_authority struct authority ca = AUTHORITY_INIT;
	const char *given = NULL;
	struct pki_dir dir;

	while (option_next(argc, argv))
		given = optarg;

	int r = pki_dir_find(&dir, given, err) ?: authority_load(&ca, &dir, err);

	if (r < 0)
		return r;
	show(LIST_FORMAT, "NAME", "ROLE", "TENANT", "UNTIL", "SERIAL", "");
	for (size_t i = 0; pki_read(buf_span(&ca.trusted.pem), i, &ca.trusted.info, err) == 0; i++)
		list_one(&dir, NULL, ca.trusted.info.peer.name, &ca.trusted, err);
	return pki_dir_each(&dir, ".", list_one, &dir, err) ?:
		       pki_dir_each(&dir, PKI_NODES, list_one, &dir, err);
}

const struct command command_pki_init = {
	.name = "pki init",
	.summary = "make a CA, a first operator and a node's configuration",
	.help = "[--dir D] [--tenant T] [--days N]\n\n" PKI_DIR_HELP
		"  --tenant T          the operator's tenant (default: " TENANT_DEFAULT ")\n"
		"  --days N            how long the operator's certificate lasts (default: 365)\n\n"
		"Makes ca.pem, ca.key, operator.pem, operator.key and kiln.yaml. To use a CA of your\n"
		"own, first put its ca.pem in the directory, with or without its ca.key.\n"
		"\n  kiln pki init --dir ~/kiln-pki\n",
	.options = (const struct option[]){ PKI_DIR_OPTION,
					    { "tenant", required_argument, NULL, 't' },
					    DAYS_OPTION,
					    OPTIONS_END },
	.run = pki_init,
};

const struct command command_pki_issue = {
	.name = "pki issue",
	.summary = "give a person or a program a certificate",
	.help = "NAME --tenant T --role R [OPTION]...\n\n" PKI_DIR_HELP
		"  --tenant T          whose sandboxes the holder's are\n"
		"  --role R            client runs sandboxes; approver answers their approvals;\n"
		"                      auditor reads their audit log; monitor reads a node's metrics\n"
		"                      and health; operator does all of that, and administers nodes;\n"
		"                      signer signs updates, which no other role does\n"
		"  --days N            how long it lasts (default: 365)\n"
		"  --csr FILE          sign the key of this request, so that its owner keeps it\n\n"
		"Makes NAME.pem, and without --csr also NAME.key.\n"
		"\n  kiln pki issue ci --tenant acme --role client\n",
	.options = (const struct option[]){ PKI_DIR_OPTION,
					    { "tenant", required_argument, NULL, 't' },
					    { "role", required_argument, NULL, 'r' },
					    { "csr", required_argument, NULL, 'c' },
					    DAYS_OPTION,
					    OPTIONS_END },
	.takes_operand = true,
	.run = pki_issue_command,
};

const struct command command_pki_renew = {
	.name = "pki renew",
	.summary = "renew a holder's certificate, a node's, or the CA",
	.help = "NAME [--new-key] | --node | --ca [--finish] [OPTION]...\n\n" PKI_DIR_HELP
		"  --days N            how long it lasts (default: 365, or 3650 for a CA)\n\n"
		"NAME keeps its subject and its key. The old certificate stays valid until revoked.\n"
		"  --new-key           give it a new key too\n\n"
		"--node renews the certificate of the node at KILN_URL, with the same names.\n" NODE_CERT_HELP
		"\n--ca makes a new CA, keeps the old one trusted, and lists the steps that follow.\n"
		"  --finish            drop the old CA\n"
		"  --force             do that even if certificates still depend on it\n"
		"\n  kiln pki renew ci\n",
	.options = (const struct option[]){ PKI_DIR_OPTION,
					    NODE_CERT_OPTIONS,
					    { "node", no_argument, NULL, 'N' },
					    { "ca", no_argument, NULL, 'A' },
					    { "finish", no_argument, NULL, 'F' },
					    { "force", no_argument, NULL, 'f' },
					    { "new-key", no_argument, NULL, 'k' },
					    OPTIONS_END },
	.takes_operand = true,
	.run = pki_renew,
};

const struct command command_pki_list = {
	.name = "pki list",
	.summary = "list your CAs, holders and enrolled nodes",
	.help = "[--dir D]\n\n" PKI_DIR_HELP "\n"
		"It asks no node. `kiln pki revoke --list` shows what a node has revoked.\n"
		"\n  kiln pki list\n",
	.options = (const struct option[]){ PKI_DIR_OPTION, OPTIONS_END },
	.run = pki_list,
};
