/*
 * Takes typed values from a loaded document. A value may be absent: then it reads as an empty map
 * or list, and leaves any other output as it was. Messages give the line and the key.
 */
#pragma once

#include "lib/config/document.h"
#include "lib/config/units.h"

#define CONFIG_MEMBERS_MAX 1024
#define CONFIG_PATH_SIZE 128

#define CONFIG_MISTAKES_MAX 32

/* In order of line. Past the limit they are only counted. */
struct config_mistakes {
	size_t count;
	uint32_t lines[CONFIG_MISTAKES_MAX];
	struct error at[CONFIG_MISTAKES_MAX];
};

struct config_value {
	/* If set, every failure is also noted here, so a reader may go on to the next value. */
	struct config_mistakes *mistakes;
	yaml_document_t *document;
	const yaml_node_t *node;     /* NULL if absent */
	uint32_t line;		     /* of its key, if it has one; 0 if absent */
	char path[CONFIG_PATH_SIZE]; /* such as "pool.memory" */
};

/* A number, and where the file gave it. */
struct setting {
	uint64_t value;
	uint32_t line; /* 0 if the file did not */
};

struct config_value config_root(yaml_document_t *document);

void config_note(struct config_mistakes *mistakes, uint32_t line, const struct error *err);

/* Reports what is wrong with a value, and returns -EINVAL. */
int config_fail(const struct config_value *value, struct error *err, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/*
 * Checks for a map of distinct keys: those in keys, which ends with NULL, or any if it is NULL.
 * Where mistakes are noted, a wrong key is no failure: the map's other members can still be read.
 */
int config_map(const struct config_value *map, const char *const *keys, struct error *err);
int config_list(const struct config_value *list, const char *example, struct error *err);

/* These are for a map or list that has been checked. Text is borrowed from the document. */
size_t config_count(const struct config_value *value);
struct config_value config_member(const struct config_value *map, const char *key);
struct config_value config_member_at(const struct config_value *map, size_t index,
				     const char **key);
struct config_value config_item(const struct config_value *list, size_t index);

bool config_is_null(const struct config_value *value);
/* Any scalar that is written out, as it is written. Borrowed from the document. */
int config_text(const struct config_value *value, const char **text, struct error *err);
/* Copies certificates as they are written, and returns their line; or 0, with any mistake noted. */
uint32_t config_ca(const struct config_value *value, char *pem, size_t size, const char *cure);
/* Letters, digits, and after the first character also those in extra. name has room for size. */
int config_name(const struct config_value *value, const char *extra, char *name, size_t size,
		struct error *err);
/* The same for text that is at hand, such as a key. */
int config_check_name(const struct config_value *where, const char *text, const char *extra,
		      size_t size, struct error *err);
int config_number(const struct config_value *value, enum units units, uint64_t min, uint64_t max,
		  struct setting *number, struct error *err);
/* 1 or 0. */
int config_bool(const struct config_value *value, struct setting *flag, struct error *err);
