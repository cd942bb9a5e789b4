/* A stored secret as a file: its name and its bytes. docs/secrets.md has the format. */
#pragma once

#include "lib/msg/secret_msg.h"

#define SECRET_FILE_VERSION 1
#define SECRET_FILE_MAX (SECRET_VALUE_MAX + SECRET_HOSTS_BYTES_MAX + SECRET_METADATA_MAX + 2 * KIB)
#define SECRET_FILE_SUFFIX ".secret"

struct secret_file_name {
	char text[TENANT_NAME_MAX + SECRET_NAME_SIZE + sizeof(SECRET_FILE_SUFFIX)];
};

/* One path component, given a sound tenant and name. Neither can hold the "@" between them. */
struct secret_file_name secret_file_name(const struct secret *s);
/* Fills in the tenant and the name. False unless secret_file_name() could have given the text. */
bool secret_file_name_parse(const char *text, struct secret *s);

/* Appends to out, which is best reserved first. Returns 0 or a negative errno. */
int secret_file_put(struct buf *out, const struct secret *s);
/* The spans borrow bytes. Returns 0, or -EBADMSG with *s unchanged. */
int secret_file_parse(struct span bytes, struct secret *s, struct error *err);
