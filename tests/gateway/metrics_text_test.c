#include "supervisor/gateway/node/metrics_text.h"
#include "tests/gateway/script.h"

static struct figures figures;
static struct buf rows = { .max = FIGURES_BYTES_MAX }, text = { .max = METRICS_BYTES_MAX };

static int blank(void **state)
{
	(void)state;
	figures = (struct figures){ .knows_storage = true };
	rows.len = 0;
	return 0;
}

static void add_row(const struct tenant_figures *row)
{
	assert_int_equal(wire_encode(tenant_figures_fields, row, &rows), 0);
	figures.tenants = buf_span(&rows);
}

static const char *page(void)
{
	text.len = 0;
	assert_int_equal(metrics_text(&figures, HEALTH_FULL, 1500, &text), 0);
	assert_int_equal(buf_put(&text, "", 1), 0);
	return (const char *)text.data;
}

static void buckets_are_cumulative_and_include_their_bounds(void **state)
{
	static const uint64_t samples_ms[] = { 0, 1, 2500, 2501, 300001 };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(samples_ms); i++)
		histogram_add(&figures.counts.starts[START_BOOT], samples_ms[i]);
	assert_contains(page(), "_bucket{start=\"boot\",le=\"0.001\"} 2\n");
	assert_contains(page(), "_bucket{start=\"boot\",le=\"2.5\"} 3\n");
	assert_contains(page(), "_bucket{start=\"boot\",le=\"300\"} 4\n"
				"kiln_start_duration_seconds_bucket{start=\"boot\",le=\"+Inf\"} 5\n"
				"kiln_start_duration_seconds_sum{start=\"boot\"} 305.003\n"
				"kiln_start_duration_seconds_count{start=\"boot\"} 5\n");
}

static void what_is_not_known_has_no_sample(void **state)
{
	(void)state;
	add_row(&(struct tenant_figures){ "a", .holds.stored_bytes = 5, .quota_bytes = NO_QUOTA });
	add_row(&(struct tenant_figures){ "b", .counts.memory_mib_ms = 500, .quota_bytes = 9 });
	figures.node.identity.ca_not_after_s = 77;
	assert_contains(page(), "gauge\nkiln_tenant_quota_bytes{tenant=\"b\"} 9\n#");
	assert_contains(page(), "gauge\nkiln_certificate_expiry_timestamp_seconds"
				"{certificate=\"ca\"} 77\n#");
	assert_contains(page(), "kiln_tenant_memory_byte_seconds_total{tenant=\"b\"} 524288\n");
	assert_contains(page(), "kiln_tenant_stored_bytes{tenant=\"a\"} 5\n");
	figures.knows_storage = false;
	assert_null(strstr(page(), "kiln_tenant_stored_bytes{"));
}

static void name_cannot_end_its_label_or_line(void **state)
{
	(void)state;
	add_row(&(struct tenant_figures){ .name = "a\"} 1\nb\\\xff" });
	assert_contains(page(), "\nkiln_tenant_vcpus{tenant=\"a?} 1?b??\"} 0\n");
}

static void largest_page_fits_and_a_cut_row_is_refused(void **state)
{
	struct tenant_figures row;

	(void)state;
	memset(&row, 0x7f, sizeof(row));
	row.name[TENANT_NAME_MAX] = '\0';
	for (int i = 0; i <= FIGURES_TENANTS_MAX; i++)
		add_row(&row);
	figures.node.template_count = TEMPLATES_MAX;
	assert_true(strlen(page()) < METRICS_BYTES_MAX);
	figures.tenants.len--;
	text.len = 0;
	assert_int_equal(metrics_text(&figures, HEALTH_OK, 0, &text), -EBADMSG);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(buckets_are_cumulative_and_include_their_bounds, blank),
		cmocka_unit_test_setup(what_is_not_known_has_no_sample, blank),
		cmocka_unit_test_setup(name_cannot_end_its_label_or_line, blank),
		cmocka_unit_test_setup(largest_page_fits_and_a_cut_row_is_refused, blank),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
