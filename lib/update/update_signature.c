/*
 * ECDSA or RSA PKCS #1 v1.5, over the SHA-256 of the manifest. That starts with words that no TLS
 * handshake, certificate or request does, so no other signature of the key can pass for one.
 */
#include "lib/update/update_signature.h"

#include <strings.h>

#include "lib/tls/pki_parse.h"

#define LABEL "KILN UPDATE SIGNATURE"
#define HASH_BYTES 32

int update_sign(struct span manifest, struct span chain, struct span key, struct buf *out,
		struct error *err)
{
	uint8_t hash[HASH_BYTES], signature[MBEDTLS_PK_SIGNATURE_MAX_SIZE];
	cleanup_key mbedtls_pk_context pair = {};
	size_t len;
	int r = pki_parse_private_key(key, &pair, err);

	if (r < 0)
		return r;
	mbedtls_sha256(manifest.data, manifest.len, hash, 0);
	r = mbedtls_pk_sign(&pair, MBEDTLS_MD_SHA256, hash, sizeof(hash), signature,
			    sizeof(signature), &len, pki_random, NULL);
	if (r != 0)
		return pki_fail(err, "its key cannot sign", r);
	r = pki_tidy(chain, out, err);
	return r < 0 ? r : pki_put_block(out, LABEL, span_of(signature, len), err);
}

int update_signer(const struct update_head *head, struct pki_info *signer, struct error *err)
{
	cleanup_buf struct buf signature = BUF_INIT(UPDATE_HEAD_MAX);
	cleanup_cert mbedtls_x509_crt chain = {};
	struct span rest = head->signature;
	uint8_t hash[HASH_BYTES];

	if (rest.len == 0)
		return fail(err, -ENOKEY, "it is not signed; `kiln update sign` does that");
	if (pki_next_block(&rest, LABEL, &signature, err) <= 0 ||
	    pki_parse_chain(head->signature, &chain, err) < 0 ||
	    pki_read(head->signature, 0, signer, err) < 0)
		return fail(err, -EINVAL, "its signature cannot be read; sign it again");
	if (!signer->key_supported)
		return fail(err, -EINVAL, "its signer's key is too weak; " PKI_KEY_TYPES);
	mbedtls_sha256(head->text.data, head->text.len, hash, 0);
	if (mbedtls_pk_verify(&chain.pk, MBEDTLS_MD_SHA256, hash, sizeof(hash), signature.data,
			      signature.len) != 0)
		return fail(err, -EKEYREJECTED,
			    "its signature does not fit its manifest and its signer's certificate");
	if (strcasecmp(signer->peer.role, ROLE_SIGNER_NAME) != 0 || signer->is_ca)
		return fail(
			err, -EKEYREJECTED,
			"it is signed by \"%.64s\", whose certificate does not have the role " ROLE_SIGNER_NAME
			"; `kiln pki issue NAME --tenant T --role " ROLE_SIGNER_NAME "` makes one",
			signer->peer.name);
	return 0;
}

int update_trusted_signer(const struct update_head *head, const struct trust *trust,
			  struct pki_info *signer, struct error *err)
{
	int r = update_signer(head, signer, err);

	if (r < 0)
		return r;
	r = pki_verify(head->signature, trust->ca, err);
	if (r < 0)
		return fail(err, -EKEYREJECTED, "its signer \"%.64s\" is not trusted: %s",
			    signer->peer.name,
			    r == -EACCES ? "no CA of the node's issued that certificate" :
					   err->text);
	if (trust_revokes(trust, &signer->peer))
		return fail(err, -EKEYREVOKED, "its signer \"%.64s\" (serial %s) has been revoked",
			    signer->peer.name, signer->peer.serial);
	return 0;
}

int update_check_files(const struct update_head *head, struct span whole, struct error *err)
{
	struct span parts[UPDATE_PARTS];
	char digest[DIGEST_SIZE];
	int r = update_split(head, whole, parts, err);

	for (uint32_t i = 0; r == 0 && i < head->manifest.part_count; i++) {
		sha256_of(parts[i], digest);
		if (strcmp(digest, head->manifest.parts[i].digest) != 0)
			r = fail(err, -EINVAL, "its %s is not the one that its manifest lists",
				 update_part_names[i]);
	}
	return r;
}
