#include "cli/web/assets.h"

#include "lib/util.h"

#define HERE "cli/web/"
#ifndef XTERM
#define XTERM "build/deps/xterm/"
#endif
#define SCRIPT "text/javascript"
#ifdef __APPLE__
#define READ_ONLY_SECTION "__TEXT,__const"
#else
#define READ_ONLY_SECTION ".rodata"
#endif

// clang-format off
#define ASSETS(each) \
	each(index, "/", HERE "index.html", "text/html") \
	each(style, "/style.css", HERE "style.css", "text/css") \
	each(api, "/api.js", HERE "api.js", SCRIPT) \
	each(approvals, "/approvals.js", HERE "approvals.js", SCRIPT) \
	each(chart, "/chart.js", HERE "chart.js", SCRIPT) \
	each(dom, "/dom.js", HERE "dom.js", SCRIPT) \
	each(files, "/files.js", HERE "files.js", SCRIPT) \
	each(main, "/main.js", HERE "main.js", SCRIPT) \
	each(pool, "/pool.js", HERE "pool.js", SCRIPT) \
	each(refusals, "/refusals.js", HERE "refusals.js", SCRIPT) \
	each(sandboxes, "/sandboxes.js", HERE "sandboxes.js", SCRIPT) \
	each(storage, "/storage.js", HERE "storage.js", SCRIPT) \
	each(tasks, "/tasks.js", HERE "tasks.js", SCRIPT) \
	each(terminal, "/terminal.js", HERE "terminal.js", SCRIPT) \
	each(xterm, "/xterm.js", XTERM "xterm.js", SCRIPT) \
	each(xterm_fit, "/xterm-fit.js", XTERM "xterm-addon-fit.js", SCRIPT) \
	each(xterm_style, "/xterm.css", XTERM "xterm.css", "text/css") \
	each(xterm_licence, "/xterm-licence.txt", XTERM "copyright", "text/plain")

#define CARRY(name, path, file, type) \
	__asm__(".pushsection " READ_ONLY_SECTION "\nasset_" #name ":\n.incbin \"" file "\"\n" \
		"asset_" #name "_end:\n.popsection"); \
	extern const char asset_##name[] __asm__("asset_" #name) \
		__attribute__((visibility("hidden"))); \
	extern const char asset_##name##_end[] __asm__("asset_" #name "_end") \
		__attribute__((visibility("hidden")));
#define LIST(name, path, file, type) { path, type, asset_##name, asset_##name##_end },
// clang-format on

ASSETS(CARRY)

static const struct asset assets[] = { ASSETS(LIST) };

const struct asset *asset_at(struct span path)
{
	for (size_t i = 0; i < ARRAY_LEN(assets); i++)
		if (span_equal(path, span_text(assets[i].path)))
			return &assets[i];
	return NULL;
}
