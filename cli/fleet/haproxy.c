#include "cli/fleet/haproxy.h"

#include "cli/terminal/text.h"
#include "lib/ip.h"
#include "lib/text/ascii.h"
#include "lib/util.h"

#define USER_CHARACTERS ALPHANUMERIC "._-"
/* HAProxy's own bound on a line is 2048 bytes. */
#define FILE_PATH_MAX 512

static const char defaults[] =
	"\n"
	"defaults\n"
	"    mode tcp\n"
	"    log global\n"
	"    # A command may be silent for days, and 24 are the most that HAProxy counts. Nodes\n"
	"    # close idle connections themselves, and keep-alive finds a peer that has gone.\n"
	"    timeout client 24d\n"
	"    timeout server 24d\n"
	"    option tcpka\n"
	"    clitcpka-idle 30s\n"
	"    clitcpka-intvl 10s\n"
	"    clitcpka-cnt 3\n"
	"    srvtcpka-idle 30s\n"
	"    srvtcpka-intvl 10s\n"
	"    srvtcpka-cnt 3\n"
	"    timeout connect 3s\n"
	"    timeout check 10s\n"
	"    default-server init-addr last,libc,none\n";

/* Only a connection that could not be made is tried elsewhere, so nothing is sent twice. */
static const char spread[] = "    balance roundrobin\n"
			     "    retries 3\n"
			     "    option redispatch 1\n";

/* In single quotes HAProxy takes every other byte as it is. */
static int check_path(const char *option, const char *path, struct error *err)
{
	if (strlen(path) > FILE_PATH_MAX || strpbrk(path, "'\r\n\t") ||
	    !text_is_plain(span_text(path)))
		return fail(err, -EINVAL,
			    "%s takes a path of at most %d bytes, with no single quote or control "
			    "character",
			    option, FILE_PATH_MAX);
	return 0;
}

static int check_wishes(const struct haproxy_wishes *wishes, struct error *err)
{
	struct ip ip;

	if (wishes->listen && ip_parse(wishes->listen, &ip) < 0)
		return fail(
			err, -EINVAL,
			"--listen takes an IP address, not \"%s\"; the port is the fleet file's",
			wishes->listen);
	if (wishes->user && wishes->user[strspn(wishes->user, USER_CHARACTERS)])
		return fail(err, -EINVAL, "--user takes an account's name, not \"%s\"",
			    wishes->user);
	return check_path("--ca", wishes->ca, err) ?: check_path("--monitor", wishes->monitor, err);
}

static void put_address(FILE *out, const char *host, const char *port)
{
	fprintf(out, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}

static void put_frontend(FILE *out, const struct fleet *fleet, const char *listen)
{
	bool both = !listen && strchr(fleet->haproxy.host, ':');

	fputs("\nfrontend kiln\n    bind ", out);
	put_address(out, listen ?: both ? "::" : "0.0.0.0", fleet->haproxy.port);
	fprintf(out,
		"%s\n"
		"    option tcplog\n"
		"    option dontlognull\n"
		"    tcp-request inspect-delay 10s\n"
		"    tcp-request content accept if { req.ssl_hello_type 1 }\n"
		"    tcp-request content reject if WAIT_END\n"
		"    acl fleet req.ssl_sni -i %s\n"
		"    use_backend with-room if fleet { nbsrv(with-room) gt 0 }\n"
		"    use_backend full if fleet { nbsrv(full) gt 0 }\n"
		"    use_backend last-resort if fleet\n",
		both ? " v4v6" : "", fleet->name);
	for (const struct fleet_node *n = fleet->nodes; n < fleet->nodes + fleet->node_count; n++)
		fprintf(out, "    use_backend node-%s if { req.ssl_sni -i %s }\n", n->name,
			fleet_host(fleet, n).text);
}

static void put_server(FILE *out, const struct fleet_node *node)
{
	fprintf(out, "    server %s ", node->name);
	put_address(out, node->address.host, node->address.port);
}

static void put_checked(FILE *out, const struct fleet *fleet, const struct haproxy_wishes *wishes,
			const char *expected, const char *interval)
{
	fprintf(out,
		"%s"
		"    option httpchk\n"
		"    http-check send meth GET uri /v1/health ver HTTP/1.1 hdr Host %s\n"
		"    http-check expect %s\n"
		"    default-server check check-ssl inter %s fall 1 rise 1\n"
		"    default-server verify required ca-file '%s' crt '%s'\n",
		spread, fleet->name, expected, interval, wishes->ca, wishes->monitor);
	for (const struct fleet_node *n = fleet->nodes; n < fleet->nodes + fleet->node_count; n++) {
		struct fleet_host host = fleet_host(fleet, n);

		if (n->retiring)
			continue;
		put_server(out, n);
		fprintf(out, " check-sni %s verifyhost %s\n", host.text, host.text);
	}
}

int haproxy_write(FILE *out, const struct fleet *fleet, const struct haproxy_wishes *wishes,
		  struct error *err)
{
	const struct fleet_node *end = fleet->nodes + fleet->node_count;

	if (check_wishes(wishes, err) < 0)
		return -EINVAL;
	fprintf(out,
		"# The fleet %s, from `kiln fleet config`. TLS passes through, by its server name.\n"
		"\nglobal\n"
		"    log stderr format short daemon\n",
		fleet->name);
	if (wishes->user)
		fprintf(out, "    user %s\n    group %s\n", wishes->user, wishes->user);
	fputs(defaults, out);
	put_frontend(out, fleet, wishes->listen);

	fputs("\nbackend with-room\n", out);
	put_checked(out, fleet, wishes, "status 200", "2s");
	fputs("\n# If none has room, a request can wait in the queue of one that is only full.\n"
	      "backend full\n",
	      out);
	put_checked(out, fleet, wishes, "rstring '\"status\": ?\"(ok|full)\"'", "10s");
	fprintf(out,
		"\n# Or else any node that is there says what is wrong.\nbackend last-resort\n%s",
		spread);
	for (const struct fleet_node *n = fleet->nodes; n < end; n++) {
		if (n->retiring)
			continue;
		put_server(out, n);
		fprintf(out, " track node-%s/%s\n", n->name, n->name);
	}

	fputs("\n# A node's own name leads to it whatever its health, for as long as its port is open.\n",
	      out);
	for (const struct fleet_node *n = fleet->nodes; n < end; n++) {
		fprintf(out, "backend node-%s\n    retries 0\n", n->name);
		put_server(out, n);
		fputs(" check inter 2s downinter 500ms fall 10 rise 1 on-marked-down shutdown-sessions\n",
		      out);
	}
	return 0;
}
