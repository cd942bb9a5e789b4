/* An operator's directory "d" and a mock node, with KILN_URL and KILN_PKI set for them. */
#pragma once

#include "cli/api/reply.h"
#include "cli/pki/pki_dir.h"
#include "tests/cli/mock_node.h"
#include "tests/cli/scratch.h"

/* The node's HOST:PORT, and its key. */
extern char lab_address[32], lab_key[FINGERPRINT_SIZE];

/* For cmocka. The node has a certificate from d's CA, for 127.0.0.1 and *.example. */
int lab_enter(void **state);
int lab_leave(void **state);

/* Gives the node a new key, and a certificate that it has signed itself. */
void lab_reinstall_node(void);
void lab_copy(const char *from, const char *to);
struct pki_info lab_info(const char *path);
/* As pki_verify(). */
int lab_verify(const char *cert_path, const char *ca_path);
bool lab_same(const char *path, const char *other_path);

#define LAB_TEST(name) cmocka_unit_test_setup_teardown(name, lab_enter, lab_leave)
