#include "supervisor/core/service/depot.h"

#include <fcntl.h>

#include "lib/msg/depot_msg.h"
#include "lib/msg/store.h"
#include "supervisor/core/core.h"
#include "supervisor/core/files.h"
#include "supervisor/core/pool/cache.h"

#define BLANK_VOLUME GUEST_DIR "/blank-volume.gz"
/* For its threads' buffers. Beyond that it has room to cache saves between a pause and a resume. */
#define OWN_BYTES (512 * MIB)
#define SPARE_TASKS 64

/* A depot gets one link. A new broker waits for the next depot, whose list is then complete. */
static bool linked;

void depot_link(void)
{
	static const struct core_msg to_depot = { .type = CORE_LINK };
	static const struct core_msg to_broker = { .type = CORE_DEPOT };

	linked = linked || service_link(&core.depot, &to_depot, &core.broker, &to_broker);
}

/* Without it, all but new volumes still works. */
static int open_blank(struct jail *jail, struct error *err)
{
	(void)err;
	jail->fds[DEPOT_FD_BLANK] = open(BLANK_VOLUME, O_RDONLY | O_CLOEXEC);
	return 0;
}

/* It links to templates' roots, which are not its own: fs.protected_hardlinks must stay 0. */
static void describe(struct jail *jail)
{
	static const char *const argv[] = { "/sbin/kiln-depot", NULL };
	/* No link leads from one mount to another, so it cannot be given just these as binds. */
	static const struct path_grant grants[] = {
		{ "/", .use = PATH_LIST },
		{ "/" DEPOT_DIR, .use = PATH_WRITE },
		{ "/" STORE_BAKES, .use = PATH_LINK },
		{ "/templates", .use = PATH_LINK },
		{},
	};

	jail->argv = argv;
	jail->user = USER_STORE;
	jail->root = STATE_DIR;
	jail->root_writable = true;
	jail->grants = grants;
	jail->memory_bytes += node_reserve_bytes(core.machine.memory_bytes);
	jail->expendable = true;
	jail->open_files = open_blank;
}

static bool heard(struct service *s, const struct core_msg *m, struct channel_fds *fds)
{
	(void)s;
	if (m->type == CORE_TRIM && fds->count == 1) {
		cache_make_room(m->coming_bytes, &fds->fd[0]);
		return true;
	}
	if (m->type != CORE_SERVING)
		return false;
	depot_link();
	return true;
}

static void ended(void)
{
	linked = false;
}

void depot_init(void)
{
	static const struct service_kind kind = {
		.name = "depot",
		.memory_bytes = OWN_BYTES,
		.tasks = DEPOT_REQUESTS_MAX + SPARE_TASKS,
		.in_pool = true,
		.exits_when_unlinked = true,
		.describe = describe,
		.heard = heard,
		.ended = ended,
	};

	core.depot = (struct service)SERVICE_INIT(&kind);
}
