#include "lib/audit/reader.h"

void audit_reader_init(struct audit_reader *r, int dir, uint64_t seq)
{
	*r = (struct audit_reader){ .dir = dir, .seq = seq, .file.fd = -1 };
}

void audit_reader_done(struct audit_reader *r)
{
	close_fd(&r->file.fd);
	audit_scan_done(&r->scan);
}

static int next_in_file(struct audit_reader *r, struct span *text)
{
	struct audit_line line;
	int result;

	while ((result = audit_scan_next(&r->scan, text)) > 0) {
		if (audit_line_parse(*text, &line) && line.seq > r->seq) {
			r->seq = line.seq;
			return 1;
		}
	}
	/* The start of a line that the disk had no room for is taken back by its writer. */
	audit_scan_unread(&r->scan);
	return result;
}

static int find_place(struct audit_reader *r)
{
	int result = audit_file_with(r->dir, r->seq + 1, &r->file);

	if (result < 0)
		return result;
	audit_scan_start(&r->scan, r->file.fd, r->file.bytes);
	result = audit_scan_seek(&r->scan, r->seq);
	r->scan.end = UINT64_MAX;
	return result;
}

int audit_reader_next(struct audit_reader *r, struct span *text)
{
	int result = r->file.fd < 0 ? find_place(r) : 0;

	while (result == 0 && (result = next_in_file(r, text)) == 0) {
		struct audit_file next = { .fd = -1 };

		/* Its last records may have come between the end that was seen and the rotation. */
		result = audit_file_after(r->dir, r->file.inode, &next) ?: next_in_file(r, text);
		if (result != 0) {
			close_fd(&next.fd);
			break;
		}
		close_fd(&r->file.fd);
		r->file = next;
		audit_scan_start(&r->scan, next.fd, UINT64_MAX);
	}
	return result == -ENOENT ? 0 : result;
}
