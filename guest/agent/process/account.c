#include "guest/agent/process/account.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>

/* The largest number means "no change" to the kernel. */
static bool is_id(const char *text, uint32_t *id)
{
	size_t digits = strspn(text, "0123456789");
	uint64_t value = digits > 0 && digits <= 10 ? strtoull(text, NULL, 10) : UINT32_MAX;

	if (strcmp(text, "root") == 0)
		value = 0;
	else if (text[digits] || value >= UINT32_MAX)
		return false;
	*id = (uint32_t)value;
	return true;
}

static int find_user(struct account *a, const char *user, struct error *err)
{
	struct passwd bare = { .pw_name = (char *)user, .pw_dir = "/", .pw_shell = "" };
	const struct passwd *entry = getpwnam(user);

	if (!entry && is_id(user, &bare.pw_uid))
		entry = getpwuid(bare.pw_uid) ?: &bare;
	if (!entry)
		return fail(err, -EUSERS, "user: the template has no account named \"%s\"", user);
	snprintf(a->name, sizeof(a->name), "%s", entry->pw_name);
	snprintf(a->home, sizeof(a->home), "%s", entry->pw_dir);
	snprintf(a->shell, sizeof(a->shell), "%s",
		 entry->pw_shell[0] ? entry->pw_shell : "/bin/sh");
	a->uid = entry->pw_uid;
	a->gid = entry->pw_gid;
	return 0;
}

/* It is then the only one. */
static int find_group(struct account *a, const char *group, struct error *err)
{
	const struct group *entry = getgrnam(group);

	if (entry)
		a->gid = entry->gr_gid;
	else if (!is_id(group, &a->gid))
		return fail(err, -EUSERS, "user: the template has no group named \"%s\"", group);
	a->groups[0] = a->gid;
	a->group_count = 1;
	return 0;
}

int account_find(struct account *a, const char *who, struct error *err)
{
	const char *colon = strchrnul(who, ':');
	char user[AGENT_USER_SIZE];

	snprintf(user, sizeof(user), "%.*s", (int)(colon - who), who);

	int r = find_user(a, user[0] ? user : "root", err);

	if (r < 0)
		return r;
	if (colon[0] && colon[1])
		return find_group(a, colon + 1, err);
	a->group_count = ACCOUNT_GROUPS_MAX;
	if (getgrouplist(a->name, a->gid, a->groups, &a->group_count) < 0)
		return fail(err, -E2BIG, "user: \"%s\" is in more than %d groups", a->name,
			    ACCOUNT_GROUPS_MAX);
	return 0;
}
