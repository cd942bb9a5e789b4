/*
 * A directory of one node's backups. Each is a list, TIME.json, that names archives in items/. Lists
 * share the archives of what has not changed.
 */
#pragma once

#include "cli/pki/pki_dir.h"
#include "lib/text/json_bytes.h"

#define BACKUP_FORMAT 1
#define BACKUP_ITEMS "items"
#define BACKUP_LIST_BYTES_MAX (256 * MIB)

/* Makes it if it is missing. Returns a descriptor of BACKUP_ITEMS, which locks it against other backups. */
int backup_dir_open(const char *dir, struct error *err);

/* Reads the list at that path, or a directory's newest, and says which. -ENOENT if it has none. */
int backup_read(const char *path, json_t **list, struct path *found, struct error *err);
/* Where an item of that list has its archive. Its name must be checked with backup_name_is_sound(). */
struct path backup_archive_path(const struct path *list, const char *name);
bool backup_name_is_sound(const char *name);

/* Adds a list, durably. */
int backup_write(const char *dir, const json_t *list, struct path *written, struct error *err);
/* Removes all but so many of the newest lists, and the archives that none of those names. */
int backup_prune(const char *dir, int items, uint32_t keep, struct error *err);
