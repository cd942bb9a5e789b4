#include "supervisor/gateway/json/json_load.h"

#include <malloc.h>
#include <stdatomic.h>

#include "lib/text/byte_order_mark.h"
#include "lib/util.h"

#define PARSER_STACK_BYTES (4 * KIB)
#define RESERVE_BYTES (256 * KIB)

static _Thread_local size_t allocations;
static _Thread_local bool discreet, parsing, starved;
static void *_Atomic reserve;

/*
 * jansson's lexer overlooks a failed malloc, and then reads past its buffer. So a parse that runs short
 * lives on the reserve until its input is cut off. If even that fails, the only safe way out is to end.
 */
static void *counting_malloc(size_t size)
{
	void *memory = malloc(size);

	allocations++;
	if (memory || !parsing)
		return memory;
	starved = true;
	free(atomic_exchange(&reserve, NULL));
	if (!(memory = malloc(size)))
		abort();
	return memory;
}

static void discreet_free(void *memory)
{
	if (discreet && memory)
		explicit_bzero(memory, malloc_usable_size(memory));
	free(memory);
}

/* Over the stack that the parser has just left, where it had its input. */
__attribute__((noinline)) static void wipe_stack(void)
{
	char room[PARSER_STACK_BYTES];

	explicit_bzero(room, sizeof(room));
}

void json_be_discreet(bool on)
{
	discreet = on;
}

/* The input is cut off, rather than memory refused. */
static size_t next_input(void *room, size_t len, void *context)
{
	struct cursor *rest = context;
	struct span piece;

	if (allocations > JSON_ALLOCATIONS_MAX || starved || rest->left == 0)
		return 0;
	cursor_take(rest, MIN(len, rest->left), &piece);
	memcpy(room, piece.data, piece.len);
	return piece.len;
}

__attribute__((constructor)) static void count_allocations(void)
{
	json_set_alloc_funcs(counting_malloc, discreet_free);
}

/* Whether it has a member under which a run, a create or a change of network brings a secret. */
static bool may_hold_secret(struct span text)
{
	static const char *const names[] = { "\"value\"", "\"headers\"", "\"password\"" };

	for (size_t i = 0; text.len > 0 && i < ARRAY_LEN(names); i++)
		if (memmem(text.data, text.len, names[i], strlen(names[i])))
			return true;
	return false;
}

json_t *json_load_object(struct span text, const char *what, struct problem *problem)
{
	size_t flags = JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES | JSON_DECODE_ANY |
		       JSON_DECODE_INT_AS_REAL;
	struct cursor rest = cursor_of(text);
	json_error_t error;
	struct span mark;

	cursor_take(&rest, byte_order_mark_len(text), &mark);
	if (!reserve)
		free(atomic_exchange(&reserve, malloc(RESERVE_BYTES)));
	allocations = 0;
	starved = false;
	parsing = true;

	cleanup_json json_t *value = json_load_callback(next_input, &rest, flags, &error);
	char *quote = value ? NULL : strstr(error.text, " near '");

	parsing = false;
	if (discreet)
		wipe_stack();
	if (quote && (discreet || may_hold_secret(text)))
		explicit_bzero(quote, strlen(quote));
	if (starved)
		problem_no_memory(problem);
	else if (allocations > JSON_ALLOCATIONS_MAX)
		problem_set(problem, PROBLEM_TOO_LARGE,
			    "%s has too many JSON values: they take over %d allocations", what,
			    JSON_ALLOCATIONS_MAX);
	else if (!value)
		problem_set(problem, PROBLEM_INVALID_JSON,
			    "%s is not valid JSON: %s (line %d, column %d)", what, error.text,
			    error.line, error.column);
	else if (!json_is_object(value))
		problem_set(problem, PROBLEM_INVALID_REQUEST, "%s must be a JSON object", what);
	else
		return json_incref(value);
	return NULL;
}

int json_check_members(json_t *object, const char *const *names, const char *where,
		       struct problem *problem)
{
	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
		const char *key = json_object_iter_key(at);
		const char *const *name = names;

		while (*name && strcmp(*name, key) != 0)
			name++;
		if (!*name)
			return problem_set(problem, PROBLEM_UNKNOWN_FIELD,
					   "unknown field \"%.200s\" in %s", key, where);
	}
	return 0;
}
