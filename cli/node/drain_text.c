#include "cli/node/drain_text.h"

#include "cli/terminal/text.h"

struct error drain_running_text(const json_t *drain)
{
	unsigned long long sandboxes = json_count(drain, "sandboxes");
	unsigned long long runs = json_count(drain, "runs"), builds = json_count(drain, "builds");
	struct error words;

	fail(&words, 0, "%llu sandbox%s, %llu run%s and %llu build%s", sandboxes,
	     sandboxes == 1 ? "" : "es", runs, runs == 1 ? "" : "s", builds,
	     builds == 1 ? "" : "s");
	return words;
}

void drain_put_obstacles(FILE *out, const json_t *drain)
{
	const json_t *named = json_object_get(drain, "obstacles");
	struct error line;

	for (size_t i = 0; i < json_array_size(named); i++) {
		const json_t *one = json_array_get(named, i);

		fail(&line, 0, "  %s, of %s, cannot be paused: %s", json_text(one, "sandbox"),
		     json_text(one, "tenant"), json_text(one, "reason"));
		text_put_harmless(out, span_text(line.text));
		fputc('\n', out);
	}
	if (json_count(drain, "unpausable") > json_array_size(named))
		fprintf(out, "  and %llu more\n",
			json_count(drain, "unpausable") - json_array_size(named));
}
