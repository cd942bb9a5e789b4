#include "cli/command.h"

#include <stdarg.h>
#include <stdio.h>

#include "cli/api/api.h"
#include "cli/api/asking.h"
#include "cli/api/profile.h"
#include "cli/common_option.h"
#include "cli/likeness.h"
#include "cli/terminal/text.h"
#include "lib/config/units.h"
#include "lib/util.h"

/* A list lacks what some node of the fleet has. */
#define EXIT_PARTIAL 3
#define OPTION_LETTERS_SIZE 64
/* A metal instance can take a quarter of an hour to boot. */
#define WAIT_DEFAULT_S (30 * 60)
#define WAIT_MAX_S (24 * 60 * 60)

static const struct command *running;
static const char **operands;
static size_t operand_count;

void usage_error(const char *format, ...)
{
	char text[ERROR_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	say("%s; see `kiln %s --help`", text, running->name);
	exit(running->failure_status ?: EXIT_USAGE);
}

static void take_operand(const char *word)
{
	if (!running->takes_operands && (!running->takes_operand || operand_count > 0))
		usage_error("unexpected argument \"%s\"", word);
	if (!word[0])
		usage_error("an argument is empty");
	operands[operand_count++] = word;
}

static bool take_common(int argc, char **argv)
{
	const struct common_option *option = optind < argc ?
						     common_option_find(running, argv[optind]) :
						     NULL;

	if (!option)
		return false;

	const char *equals = strchr(argv[optind], '=');

	if (!equals && ++optind == argc)
		usage_error("--%s needs a value", option->name);

	const char *value = equals ? equals + 1 : argv[optind];

	if (!value[0] && option->leads_to_node)
		usage_error("--%s needs a value that is not empty", option->name);
	option->set(value);
	optind++;
	return true;
}

static _Noreturn void refuse_option(const char *word)
{
	char name[OPTION_LETTERS_SIZE];
	struct likeness like = { .word = name };

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(word + 2, "="), word + 2);
	for (const struct option *o = running->options; word[1] == '-' && o->name; o++)
		likeness_try(&like, o->name);
	for (const struct common_option *o = common_options; word[1] == '-' && o->name; o++)
		likeness_try(&like, o->name);
	if (like.best && strcmp(like.best, name) != 0)
		usage_error("unknown option %s (did you mean --%s?)", word, like.best);
	usage_error("unknown option %s", word);
}

static void apply_profile(void)
{
	struct error err;

	if (running->needs_no_node || profile_apply(&err) == 0)
		return;
	say_failure(err.text);
	exit(running->failure_status ?: EXIT_FAILURE);
}

int option_next(int argc, char **argv)
{
	char letters[OPTION_LETTERS_SIZE];
	const char *word;
	int option;

	/* With "-", getopt gives each word that is no option as the option 1. */
	snprintf(letters, sizeof(letters), "%c:h%s", running->takes_words ? '+' : '-',
		 running->short_options ?: "");
	do {
		while (take_common(argc, argv))
			;
		word = argv[optind];
		optarg = NULL;
		/* musl's getopt would take a lone dash for the end of the options. */
		if (optind < argc && strcmp(word, "-") == 0 && !running->takes_words) {
			option = 1;
			optind++;
		} else {
			option = getopt_long(argc, argv, letters, running->options, NULL);
		}
		if (option == 1) {
			take_operand(word);
		} else if (option == OPTION_LABEL && optarg[0]) {
			asking_add_labels(optarg);
			option = 1;
		} else if (option == -1 && optind < argc && running->takes_words &&
			   running->takes_operand && operand_count == 0) {
			option = strcmp(word, "--") == 0 ? -1 : 1;
			take_operand(argv[optind++]);
		}
	} while (option == 1);

	switch (option) {
	case 'h':
		printf("kiln %s: %s\n\nUsage: kiln %s %s", running->name, running->summary,
		       running->name, running->help);
		exit(EXIT_SUCCESS);
	case ':':
		usage_error("%s needs a value", word);
	case '?':
		refuse_option(word);
	case -1:
		while (optind < argc && !running->takes_words)
			take_operand(argv[optind++]);
		apply_profile();
		return 0;
	default:
		if (optarg && !optarg[0])
			usage_error("%s needs a value that is not empty", word);
		return option;
	}
}

uint32_t option_number(const char *name, uint32_t min, uint32_t max)
{
	uint64_t value;

	if (units_parse(UNITS_COUNT, optarg, &value) < 0 || value < min || value > max)
		usage_error("%s takes a whole number from %u to %u, not \"%s\"", name, min, max,
			    optarg);
	return value;
}

static int parse_seconds(const char *text, uint64_t *seconds)
{
	uint64_t ms;

	if (units_parse(UNITS_COUNT, text, seconds) == 0)
		return 0;

	int r = units_parse(UNITS_MS, text, &ms);

	if (r == 0)
		*seconds = ms / 1000;
	return r;
}

uint32_t option_seconds(const char *name, uint32_t min_s, uint32_t max_s)
{
	uint64_t seconds;

	if (parse_seconds(optarg, &seconds) < 0 || seconds < min_s || seconds > max_s)
		usage_error("%s takes a time from %s to %s, such as 90s or 5m, not \"%s\"", name,
			    units_text(UNITS_MS, min_s * 1000ULL).text,
			    units_text(UNITS_MS, max_s * 1000ULL).text, optarg);
	return seconds;
}

uint32_t option_wait_s(int argc, char **argv)
{
	uint64_t seconds;

	if (!optarg && optind < argc && parse_seconds(argv[optind], &seconds) == 0)
		optarg = argv[optind++];
	return optarg ? option_seconds("--wait", 1, WAIT_MAX_S) : WAIT_DEFAULT_S;
}

const char *option_operand(const char *missing)
{
	if (operand_count == 0 && missing)
		usage_error("%s", missing);
	return operands[0];
}

const char *const *option_operands(size_t *count)
{
	*count = operand_count;
	return operands;
}

const char *const *option_operand_pair(const char *wanted)
{
	if (operand_count != 2)
		usage_error("%s", wanted);
	return operands;
}

int command_main(const struct command *command, int argc, char **argv)
{
	struct error err;

	running = command;
	operands = (const char **)calloc(argc, sizeof(*operands));

	int status = operands ? command->run(argc, argv, &err) :
				fail(&err, -ENOMEM, "out of memory");

	if (status == 0 && (fflush(stdout) != 0 || ferror(stdout)))
		status = fail(&err, -EIO, "cannot write to standard output: %m");
	if (status == 0 && api_list_was_partial())
		return EXIT_PARTIAL;
	if (status >= 0)
		return status;
	say_failure(err.text);
	return command->failure_status ?: EXIT_FAILURE;
}
