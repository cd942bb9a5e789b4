/* The man page, made from the commands' own help. */
#include "cli/api/endpoint.h"
#include "cli/help.h"
#include "lib/util.h"
#include "lib/version.h"

#define START                                                                                      \
	".TH KILN 1 \"\" \"kiln " KILN_VERSION "\"\n"                                              \
	".SH NAME\nkiln \\- run untrusted code in warm microVMs\n"                                 \
	".SH SYNOPSIS\n.B kiln\n.I COMMAND\n.RI [ OPTION ]...\n"                                   \
	".SH DESCRIPTION\n"                                                                        \
	"A kiln node keeps a pool of KVM microVMs warm.\n"                                         \
	"Each sandbox has its own kernel, and only the files, hosts and credentials that it was\n" \
	"given.\nThis command uses nodes, manages them, and boots one in QEMU.\n"                  \
	".PP\n.nf\nkiln dev up\nkiln run \\-\\- uname \\-a\nkiln dev down\n.fi\n"
#define END                                                                                  \
	".SH EXIT STATUS\n"                                                                  \
	".TP\n0\nIt worked.\n.TP\n1\nIt failed.\n.TP\n2\nA mistake on the command line.\n"   \
	".TP\n3\nA list lacks a node of the fleet; or a verdict is deny.\n"                  \
	".TP\n4\nA verdict is ask.\n.PP\n"                                                   \
	"run, exec, shell and tunnel give their command's status, 128 + N after signal N,\n" \
	"124 after a timeout, and 125 for any failure of their own.\n"                       \
	".SH FILES\n.TP\n~/.config/kiln\nYour CA, certificates and profiles.\n"              \
	".TP\n~/.local/state/kiln/dev\nThe dev node.\n"                                      \
	".SH SEE ALSO\nThe manual, in share/doc/kiln/docs of the installation, as under /usr.\n"

static void put_literally(const char *text, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		if (i == 0 || text[i - 1] == '\n')
			fputs("\\&", stdout);
		if (strchr("\\-'`^~", text[i]))
			printf("\\N'%d'", text[i]);
		else
			putchar(text[i]);
	}
}

static int man(int argc, char **argv, struct error *err)
{
	(void)err;
	option_next(argc, argv);
	puts(START ".SH ENVIRONMENT\n.nf");
	put_literally(&ENDPOINT_HELP[1], strlen(ENDPOINT_HELP) - 1);
	puts(".fi\n.SH COMMANDS");
	for (const struct command *const *at = commands; *at; at++) {
		const char *help = (*at)->help, *common = strstr(help, ENDPOINT_HELP);

		printf(".SS kiln %s\n", (*at)->name);
		put_literally((*at)->summary, strlen((*at)->summary));
		printf("\n.PP\n.nf\nkiln %s ", (*at)->name);
		put_literally(help, common ? (size_t)(common - help) : strlen(help));
		puts(".fi");
	}
	fputs(END, stdout);
	return 0;
}

const struct command command_man = {
	.name = "man",
	.summary = "print the man page",
	.help = "\n\n  kiln man | man -l -\n",
	.options = (const struct option[]){ OPTIONS_END },
	.needs_no_node = true,
	.run = man,
};
