/*
 * kiln-update does one job of lib/msg/update_msg.h, and exits. It has an empty root and no disk,
 * and trusts neither the operator's file nor the guest.
 */
#include <fcntl.h>

#include "lib/file.h"
#include "lib/linux/confine.h"
#include "lib/linux/sealed.h"
#include "lib/log.h"
#include "lib/msg/update_msg.h"
#include "supervisor/update/exercise.h"
#include "supervisor/update/intake.h"

static const struct syscall_rule syscalls[] = {
	ALLOW_HEAP,	  ALLOW(clock_gettime), ALLOW(exit_group),
	ALLOW(getrandom), ALLOW(getpid), /* mbedtls checks that it has not been forked */
	ALLOW(pread64),	  ALLOW(read),		ALLOW(write),
};

static int check(char **words, struct error *err)
{
	cleanup_buf struct buf known = BUF_INIT(TRUST_ENCODED_MAX);
	cleanup_buf struct buf file = BUF_INIT(UPDATE_BYTES_MAX + 1);
	cleanup_buf struct buf answer = BUF_INIT(ERROR_SIZE);
	static struct pki_info signer;
	static struct trust trust;
	const struct intake_terms terms = { &trust, words[0], strtoul(words[1], NULL, 10),
					    strcmp(words[2], "1") == 0 };
	struct release release;
	int r = sealed_read(UPDATE_FD_TRUST, &known) ?:
			wire_decode(trust_fields, &trust, buf_span(&known));

	if (r < 0)
		return fail(err, r, "read whom the node trusts: %s", strerror(-r));
	if ((r = intake_read(STDIN_FILENO, &terms, &file, &release, &signer, err)) < 0)
		return fail(err, r, "the update is refused: %s", err->text);
	log_line("version %s (build %s) is signed by \"%.64s\" (serial %s)", release.version,
		 release.build, signer.peer.name, signer.peer.serial);
	if ((r = write_all(UPDATE_FD_PARCEL, file.data, file.len)) < 0 ||
	    (r = wire_encode(release_fields, &release, &answer)) < 0 ||
	    (r = write_all(STDOUT_FILENO, answer.data, answer.len)) < 0)
		return fail(err, r, "hand the update on: %s", strerror(-r));
	return 0;
}

static int run(int argc, char **argv, struct error *err)
{
	if (argc == 5 && strcmp(argv[1], "check") == 0)
		return check(argv + 2, err);
	if (argc == 3 && strcmp(argv[1], "exercise") == 0)
		return exercise_run(STDIN_FILENO, strtoul(argv[2], NULL, 10), err);
	return fail(err, -EINVAL,
		    "kiln-update has no such command; lib/msg/update_msg.h lists them");
}

int main(int argc, char **argv)
{
	struct error err;

	log_init("kiln-update");
	fcntl(STDIN_FILENO, F_SETFL, 0); /* so that it blocks */

	int r = confine_syscalls(syscalls, ARRAY_LEN(syscalls), &err) ?: run(argc, argv, &err);

	if (r < 0)
		write_all(STDOUT_FILENO, err.text, strlen(err.text));
	_exit(r < 0);
}
