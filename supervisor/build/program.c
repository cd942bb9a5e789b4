#include "supervisor/build/program.h"

#include <stdio.h>

#include "lib/msg/agent_msg.h"

#define PLACE "/run/kiln-build"

#define MODULES(each)                                                                             \
	each(__init__) each(__main__) each(accounts) each(channel) each(command) each(copying)    \
		each(image) each(linux) each(provision) each(registry) each(requests) each(saved) \
			each(scaffold) each(stack) each(tar) each(tree) each(unpack)

#define CARRY(name)                                                              \
	__asm__(".pushsection .rodata\nmodule_" #name ":\n"                      \
		".incbin \"guest/builder/" #name ".py\"\n.byte 0\n.popsection"); \
	extern const char module_##name[] __attribute__((visibility("hidden")));
#define LIST(name) { #name, module_##name },

MODULES(CARRY)

static const struct {
	const char *name, *text;
} modules[] = { MODULES(LIST) };

int program_put(struct buf *out, uint64_t room_bytes)
{
	struct agent_msg m = { AGENT_CONTEXT, .context = { .user = "root", .cwd = PLACE } };
	char argv[128];
	int r = agent_put(out, &m);

	for (size_t i = 0; r == 0 && i < ARRAY_LEN(modules); i++) {
		m = (struct agent_msg){ AGENT_PUT, .file.mode = 0644 };
		snprintf(m.file.path, sizeof(m.file.path), "builder/%s.py", modules[i].name);
		r = agent_put(out, &m);
		r = r ?: agent_put_data(out, AGENT_DATA, span_text(modules[i].text));
		r = r ?: agent_put_mark(out, AGENT_END);
	}

	int len = snprintf(argv, sizeof(argv), "python3 -BES -Xutf8 -m builder /dev/vda %llu",
			   (unsigned long long)room_bytes);

	for (int i = 0; i < len; i++)
		if (argv[i] == ' ')
			argv[i] = '\0';
	m = (struct agent_msg){ AGENT_EXEC, .exec.argv = span_of(argv, len + 1) };
	return r ?: agent_put(out, &m);
}
