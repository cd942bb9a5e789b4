#include "lib/policy/shell.h"

#include "lib/util.h"

#define BLANKS " \t"
#define OPERATORS "|&;<>()$`"
#define PATTERNS "*?[]{}"
#define ESCAPED_IN_QUOTES "$`\"\\"

#define SHELLS " sh bash dash ash hush ksh mksh zsh csh tcsh fish rbash "
/* Keywords, and the builtins that no program stands for. */
#define NO_PROGRAMS                                                                                \
	" ! . : alias bg bind break builtin caller case cd chdir command compgen complete compopt" \
	" continue coproc declare dirs disown do done elif else enable esac eval exec exit export" \
	" fc fg fi for function getopts hash help history if in jobs let local logout mapfile"     \
	" popd pushd read readarray readonly return select set shift shopt source suspend then"    \
	" time times trap type typeset ulimit umask unalias unset until wait while "

static bool is_among(uint8_t byte, const char *set)
{
	return byte && strchr(set, byte);
}

/* The list has a space on each side of each word. */
static bool is_listed(const char *word, const char *list)
{
	size_t len = strlen(word);

	if (len == 0 || strchr(word, ' '))
		return false;
	for (const char *at = list; (at = strstr(at, word)); at++)
		if (at[-1] == ' ' && at[len] == ' ')
			return true;
	return false;
}

/* 0 at the end. */
static uint8_t peek(const struct cursor *c)
{
	return c->left > 0 ? c->at[0] : 0;
}

static uint8_t next(struct cursor *c)
{
	uint64_t byte = 0;

	cursor_uint(c, 1, &byte);
	return (uint8_t)byte;
}

static void skip(struct cursor *c, const char *set)
{
	while (is_among(peek(c), set))
		next(c);
}

static int take_quoted(struct cursor *c, uint8_t quote, struct buf *words)
{
	int r = 0;

	for (uint8_t byte; r == 0 && (byte = next(c)) != quote;) {
		if (!byte ||
		    (quote == '"' && (is_among(byte, "$`") || (byte == '\\' && peek(c) == '\n'))))
			return -EINVAL;
		if (quote == '"' && byte == '\\' && is_among(peek(c), ESCAPED_IN_QUOTES))
			byte = next(c);
		r = buf_put(words, &byte, 1);
	}
	return r;
}

/* before is the byte that precedes it in its word, or 0. bash expands a tilde in a=~ and a=b:~ too. */
static bool is_literal(uint8_t byte, uint8_t before, const char *special)
{
	if (byte == '~')
		return before && !is_among(before, "=:");
	return byte > ' ' && !is_among(byte, special) && (byte != '#' || before);
}

static int take_word(struct cursor *c, const char *special, struct buf *words)
{
	int r = 0;

	for (uint8_t before = 0, byte; r == 0 && c->left > 0 && !is_among(peek(c), BLANKS "\n");
	     before = byte) {
		byte = next(c);
		if (byte == '\'' || byte == '"') {
			r = take_quoted(c, byte, words);
		} else if (byte == '\\') {
			uint8_t escaped = next(c);

			r = !escaped || escaped == '\n' ? -EINVAL : buf_put(words, &escaped, 1);
		} else {
			r = is_literal(byte, before, special) ? buf_put(words, &byte, 1) : -EINVAL;
		}
	}
	return r ?: buf_put(words, "", 1);
}

static int split(struct span text, const char *special, struct buf *words)
{
	struct cursor c = cursor_of(text);
	size_t start = words->len;
	int r = 0;

	skip(&c, BLANKS "\n");
	while (r == 0 && c.left > 0 && peek(&c) != '\n') {
		r = take_word(&c, special, words);
		skip(&c, BLANKS);
	}
	skip(&c, BLANKS "\n");
	if (r == 0 && c.left > 0)
		r = -EINVAL;
	if (r < 0)
		words->len = start;
	return r;
}

int shell_split(struct span text, struct buf *words)
{
	return split(text, OPERATORS PATTERNS, words);
}

int shell_split_pattern(struct span text, struct buf *words)
{
	return split(text, OPERATORS, words);
}

static bool names_program(const char *word)
{
	return word[0] && !is_among(word[0], "%-+") && !strchr(word, '=') &&
	       !is_listed(word, NO_PROGRAMS);
}

int shell_split_command(struct span text, struct buf *words)
{
	size_t start = words->len;
	int r = shell_split(text, words);

	if (r < 0 || (words->len > start && names_program((const char *)words->data + start)))
		return r;
	words->len = start;
	return -EINVAL;
}

bool shell_is_shell(const char *program)
{
	const char *slash = strrchr(program, '/');

	return is_listed(slash ? slash + 1 : program, SHELLS);
}

const char *shell_script_of(struct span argv)
{
	struct cursor rest = cursor_of(argv);
	const char *word;

	if (cursor_string(&rest, &word) < 0 || !shell_is_shell(word))
		return NULL;
	do {
		if (cursor_string(&rest, &word) < 0)
			return NULL;
	} while (is_listed(word, " -l --login "));
	if (!is_listed(word, " -c -lc -cl ") || cursor_string(&rest, &word) < 0 || rest.left > 0)
		return NULL;
	/* That would be one more option. */
	return is_among(word[0], "-+") ? NULL : word;
}
