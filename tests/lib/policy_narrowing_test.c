/* Narrowing never widens: random policies from a small vocabulary, so that rules often meet. */
#include <fnmatch.h>
#include <stdio.h>

#include "lib/policy/pattern.h"
#include "tests/lib/policy_check.h"
#include "tests/support/test.h"

#define ROUNDS 600
#define QUESTIONS 40
#define PICK(...)          \
	((const char *[]){ \
		__VA_ARGS__ }[random_below(ARRAY_LEN(((const char *[]){ __VA_ARGS__ })))])

static const char *any_verdict(void)
{
	return PICK("allow", "ask", "deny");
}

static const char *any_name(void)
{
	return PICK("a", "ab", "b", "a*", "*b", "*");
}

static const char *any_path(void)
{
	return PICK("/", "/tmp", "/tmp/a", "~", "~/a", "/home/user/a", "/etc");
}

static const char *any_variable(void)
{
	return PICK("A", "B");
}

static const char *any_command(void)
{
	return PICK("**", "git **", "git push **", "git push", "git *", "/bin/rm **", "r* a",
		    "sh -c a", "sh **");
}

static const char *any_host(void)
{
	return PICK("*", "a.test", "*.test", "a.test:443", "GET a.test", "a.test/x",
		    "POST *.test/x/y", "198.51.100.0/24", "b.test:80-90");
}

static json_t *some(const char *(*any)(void))
{
	json_t *list = json_array();

	for (int count = random_below(4); count > 0; count--)
		json_array_append_new(list, json_string(any()));
	return list;
}

/* Takes out about half of the members, at every depth. */
static void thin(json_t *map)
{
	const char *key;
	json_t *value;
	void *next;

	json_object_foreach_safe(map, next, key, value) {
		if (strcmp(key, "max") != 0 && random_below(5) < 2)
			json_object_del(map, key);
		else
			thin(value);
	}
}

static json_t *any_marks(void)
{
	return json_pack("{so,so,so,so}", "volumes", some(any_name), "secrets", some(any_name),
			 "uploads", some(any_path), "hosts", some(any_host));
}

static json_t *any_document(void)
{
	json_t *document = json_pack(
		"{ss,so,so,si,ss,ss,s{si,ss},s{si,si},s{ss},ss,s{so,so},s{so,so,so},s{so,so}}",
		"preset", "strict", "templates", some(any_name), "secrets", some(any_name), "cpus",
		1 + random_below(4), "memory", PICK("1G", "2G"), "lifetime", PICK("1m", "1h"),
		"quota", "sandboxes", random_below(4), "memory", PICK("1G", "4G"), "children",
		"max", random_below(4), "depth", random_below(4), "approvals", "timeout",
		PICK("1s", "1h"), "audit", PICK("light", "full"), "volumes", "read", some(any_name),
		"write", some(any_name), "files", "read", some(any_path), "write", some(any_path),
		"execute", some(any_path), "labels", "private", any_marks(), "untrusted",
		any_marks());

	json_object_set_new(document, "network",
			    json_pack("{so,so,so,ss}", "allow", some(any_host), "ask",
				      some(any_host), "deny", some(any_host), "otherwise",
				      any_verdict()));
	json_object_set_new(document, "commands",
			    json_pack("{so,so,so,ss,ss,ss,ss,ss,s[i],so}", "allow",
				      some(any_command), "ask", some(any_command), "deny",
				      some(any_command), "otherwise", any_verdict(), "scripts",
				      any_verdict(), "code", any_verdict(), "terminals",
				      any_verdict(), "stdin", PICK("allow", "deny"), "ports", 80,
				      "env", some(any_variable)));
	thin(document);
	return document;
}

struct question {
	struct deed deed;
	struct target target;
	const char *method, *path, *name, *variable, *upload;
	enum named named;
	enum bound bound;
};

static struct question any_question(void)
{
	static const struct {
		const char *text;
		size_t len;
	} vectors[] = { { "git\0push", 9 }, { "git\0log\0a", 10 }, { "/tmp/git\0push", 14 },
			{ "rm\0a", 5 },	    { "/bin/rm", 8 },	   { "sh\0-c\0a", 8 } };
	struct question q = {
		.deed = { .kind = random_below(2) ? DEED_COMMAND : random_below(DEED_CONNECT),
			  .port = 80 + random_below(2),
			  .cut = !random_below(20),
			  .has_input = !random_below(5) },
		.target.port = random_below(2) ? 443 : 80,
		.method = PICK("GET", "POST"),
		.path = PICK("/", "/x", "/x/y", "/X", "/a/../x"),
		.name = PICK("a", "ab", "b", "c"),
		.variable = any_variable(),
		.upload = any_path(),
		.named = random_below(NAMED_VOLUME_WRITE + 1),
		.bound = random_below(BOUNDS),
	};
	size_t i = random_below(ARRAY_LEN(vectors));

	q.deed.words = q.deed.kind >= DEED_READ ? span_of(q.upload, strlen(q.upload) + 1) :
						  span_of(vectors[i].text, vectors[i].len);
	snprintf(q.target.name, sizeof(q.target.name), "%s",
		 PICK("a.test", "b.test", "c.example", ""));
	ip_parse(PICK("198.51.100.1", "203.0.113.1"), &q.target.address);
	return q;
}

/* In each of these, more is stricter. */
enum {
	ON_DEED,
	ON_REQUEST,
	ON_NAME,
	ON_BOUND,
	ON_VARIABLE,
	ON_PRIVATE,
	ON_UNTRUSTED,
	ANSWERS
};

struct answers {
	uint64_t on[ANSWERS];
};

static struct answers answers_of(const struct authority *a, const struct question *q)
{
	const struct ruling rulings[] = { policy_judge_deed(a, &q->deed),
					  policy_judge_target(a, &q->target, q->method, q->path),
					  policy_judge_name(a, q->named, q->name) };
	uint32_t labels = policy_host_labels(a, &q->target) |
			  policy_labels(a, LABELLED_UPLOAD, q->upload) |
			  policy_labels(a, LABELLED_VOLUME, q->name);

	for (size_t i = 0; i < ARRAY_LEN(rulings); i++)
		check_ruling(rulings[i]);
	return (struct answers){ { rulings[0].verdict, rulings[1].verdict, rulings[2].verdict,
				   NO_BOUND - policy_bound(a, q->bound, NULL),
				   !policy_passes_variable(a, q->variable), labels & LABEL_PRIVATE,
				   labels & LABEL_UNTRUSTED } };
}

/* It lasts until the next with that index. */
static struct level level_of(const json_t *document, size_t index)
{
	static struct buf compiled[LEVELS_MAX];
	struct error err;

	compiled[index].max = POLICY_BYTES_MAX;
	compiled[index].len = 0;
	if (policy_compile_json(document, &compiled[index], &err) < 0)
		fail_msg("%s", err.text);
	return (struct level){ .kind = MIN(index, LEVEL_SANDBOX),
			       .policy = buf_span(&compiled[index]) };
}

static struct authority any_authority(uint32_t count)
{
	struct authority a = { .count = count };

	for (size_t i = 0; i < count; i++) {
		cleanup_json json_t *document = any_document();

		a.levels[i] = level_of(document, i);
	}
	return a;
}

/* Counts the answers that became stricter, so that a test can tell that it tried something. */
static void assert_no_wider(const struct authority *narrow, const struct authority *wide,
			    int stricter[ANSWERS])
{
	for (int i = 0; i < QUESTIONS; i++) {
		const struct question q = any_question();
		struct answers after = answers_of(narrow, &q), before = answers_of(wide, &q);

		for (size_t on = 0; on < ANSWERS; on++) {
			assert_true(after.on[on] >= before.on[on]);
			stricter[on] += after.on[on] > before.on[on];
		}
	}
}

static void a_further_level_never_widens_wherever_it_stands(void **state)
{
	int stricter[ANSWERS] = {};

	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		struct authority with = any_authority(1 + random_below(4)), without = with;
		size_t gone = random_below(without.count--);

		memmove(without.levels + gone, with.levels + gone + 1,
			(without.count - gone) * sizeof(struct level));
		assert_no_wider(&with, &without, stricter);
		assert_true(with.levels[gone].kind <= LEVEL_TENANT ||
			    policy_audits_lightly(&with) <= policy_audits_lightly(&without));
	}
	for (size_t on = 0; on < ANSWERS; on++)
		assert_true(stricter[on] > ROUNDS / 2);
}

static void a_chain_says_what_its_strictest_level_says(void **state)
{
	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		const struct authority a = any_authority(round % 50 ? 3 : LEVELS_MAX);

		for (int i = 0; i < QUESTIONS / 4; i++) {
			const struct question q = any_question();
			struct answers whole = answers_of(&a, &q), strictest = {};

			for (size_t level = 0; level < a.count; level++) {
				struct answers own = answers_of(
					&(struct authority){ 1, { a.levels[level] } }, &q);

				for (size_t on = 0; on < ANSWERS; on++)
					strictest.on[on] = MAX(strictest.on[on], own.on[on]);
			}
			assert_memory_equal(&whole, &strictest, sizeof(whole));
		}
	}
}

static void narrow(json_t *document)
{
	static const char *const grants[][2] = { { "network", "allow" }, { "commands", "allow" },
						 { "commands", "env" },	 { "commands", "ports" },
						 { "volumes", "read" },	 { "volumes", "write" },
						 { "files", "read" },	 { "files", "write" } };

	for (size_t i = 0; i < ARRAY_LEN(grants); i++)
		json_array_remove(json_object_get(json_object_get(document, grants[i][0]),
						  grants[i][1]),
				  random_below(3));
	json_array_remove(json_object_get(document, "templates"), random_below(3));
	json_array_append_new(json_object_get(json_object_get(document, "network"), "deny"),
			      json_string(any_host()));
	json_array_append_new(json_object_get(json_object_get(document, "commands"), "deny"),
			      json_string(any_command()));
}

static void fewer_grants_and_more_denials_never_widen(void **state)
{
	int stricter[ANSWERS] = {};

	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		cleanup_json json_t *document = any_document();
		const struct authority before = { 1, { level_of(document, 0) } };

		narrow(document);
		assert_no_wider(&(struct authority){ 1, { level_of(document, 1) } }, &before,
				stricter);
	}
	assert_true(stricter[ON_DEED] > 100 && stricter[ON_REQUEST] > 100 &&
		    stricter[ON_NAME] > 100);
}

/* Egress asks as it learns more. It must neither refuse too soon, nor miss that requests differ. */
static void knowing_more_of_a_connection_never_makes_it_more_allowed(void **state)
{
	int stricter = 0;

	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		const struct authority a = any_authority(2);

		for (int i = 0; i < QUESTIONS; i++) {
			struct question q = any_question();
			uint32_t request =
				policy_judge_target(&a, &q.target, q.method, q.path).verdict;
			uint32_t connection =
				policy_judge_target(&a, &q.target, NULL, NULL).verdict;

			assert_true(request == connection ||
				    (request > connection && policy_needs_requests(&a, &q.target)));
			q.target.port = 0;
			if (q.target.name[0])
				q.target.address = (struct ip){};
			assert_true(policy_judge_target(&a, &q.target, NULL, NULL).verdict <=
				    connection);
			stricter += request > connection;
		}
	}
	assert_true(stricter > 100);
}

static void a_pattern_fits_what_fnmatch_says(void **state)
{
	int fits = 0;

	(void)state;
	for (int round = 0; round < 50000; round++) {
		cleanup_buf struct buf pattern = BUF_INIT(KIB);
		char word[32] = "", text[16] = "", *end = word;

		for (int count = random_below(6); count > 0; count--)
			end = stpcpy(end, PICK("a", "b", "*", "*", "\\*", "\\\\"));
		for (int i = random_below(7); i > 0; i--)
			text[i - 1] = "aab*\\"[random_below(5)];
		assert_int_equal(pattern_put(&pattern, span_text(word)), 0);
		assert_int_equal(pattern_fits((const char *)pattern.data, text),
				 fnmatch(word, text, 0) == 0);
		fits += fnmatch(word, text, 0) == 0;
	}
	assert_in_range(fits, 2000, 48000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_further_level_never_widens_wherever_it_stands),
		cmocka_unit_test(a_chain_says_what_its_strictest_level_says),
		cmocka_unit_test(fewer_grants_and_more_denials_never_widen),
		cmocka_unit_test(knowing_more_of_a_connection_never_makes_it_more_allowed),
		cmocka_unit_test(a_pattern_fits_what_fnmatch_says),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
