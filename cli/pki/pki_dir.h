/* The directory that holds an operator's CA, certificates and keys, and the nodes that it knows. */
#pragma once

#include "cli/local/files.h"
#include "lib/tls/pki.h"

#define PKI_CA "ca.pem"
#define PKI_CA_KEY "ca.key"
#define PKI_OPERATOR "operator"
#define PKI_CONFIG "kiln.yaml"
/* NAME.SERIAL.pem for every certificate, so that each can be revoked; and keys that are retired. */
#define PKI_ISSUED "issued"
/* HOST_PORT.pem, each node's latest certificate. */
#define PKI_NODES "nodes"
/* An empty file for each serial that has been revoked from here. */
#define PKI_REVOKED "revoked"

#define PKI_FILE_MAX (2 * MIB)
#define PKI_NAME_MAX 64
#define PKI_DIR_PATH_SIZE (PATH_MAX - 512)

#define PKI_DIR_OPTION { "dir", required_argument, NULL, 'd' }
#define PKI_DIR_HELP \
	"  --dir D             your CA and certificates (default: $KILN_PKI, or ~/.config/kiln/pki)\n"

struct pki_dir {
	char path[PKI_DIR_PATH_SIZE];
	char option[PATH_MAX]; /* " --dir D" or "", for commands that a message suggests */
};

struct path {
	char text[PATH_MAX];
};

/* From the option, which may be NULL, or KILN_PKI, or the default. It need not exist. */
int pki_dir_find(struct pki_dir *dir, const char *given, struct error *err);
/* Waits for other commands that change it. Returns a descriptor, which holds the lock. */
int pki_dir_lock(const struct pki_dir *dir, struct error *err);

struct path pki_dir_path(const struct pki_dir *dir, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* Whether a holder may have this name, which becomes part of file names. */
bool pki_name_valid(const char *name);

/* As files_replace(), in one of the folders above, which is made if it is missing. */
int pki_dir_keep(const struct path *path, struct span contents, struct error *err);
/* Puts a copy of the holder's certificate in PKI_ISSUED, and says where. */
int pki_dir_record(const struct pki_dir *dir, const char *name, struct span cert, struct path *path,
		   struct error *err);
/* Gives the key NAME.key a second name in PKI_ISSUED, and removes the first. */
int pki_dir_retire_key(const struct pki_dir *dir, const char *name, struct error *err);
bool pki_dir_revoked(const struct pki_dir *dir, const struct pki_info *info);

/* A certificate's file, and what its first certificate says. */
struct cert_file {
	struct buf pem; /* without any key that the file holds */
	struct pki_info info;
};

#define CERT_FILE_INIT ((struct cert_file){ .pem = BUF_INIT(PKI_FILE_MAX) })
#define cleanup_cert_file __attribute__((cleanup(cert_file_done)))

int cert_file_read(struct cert_file *cert, const char *path, struct error *err);
void cert_file_done(struct cert_file *cert);

typedef int pki_visit_fn(void *context, const char *path, const char *name,
			 const struct cert_file *cert, struct error *err);

/*
 * Visits each NAME.pem of a folder ("." for the directory itself), in order of name, until a visit
 * fails. The CA is left out; so is a file that holds no certificate, with a notice.
 */
int pki_dir_each(const struct pki_dir *dir, const char *folder, pki_visit_fn *visit, void *context,
		 struct error *err);
