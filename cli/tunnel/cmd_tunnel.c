#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "cli/api/asking.h"
#include "cli/command.h"
#include "cli/terminal/text.h"
#include "cli/tunnel/client.h"
#include "cli/tunnel/environment.h"
#include "cli/tunnel/pool.h"
#include "cli/tunnel/service.h"
#include "lib/file.h"
#include "lib/text/ascii.h"

/* Apart from the statuses that a command is likely to give, as for `kiln run`. */
#define TUNNEL_FAILED 125
#define HTTP_PORT 80
#define HTTPS_PORT 443

static struct service service = {
	.key = { .name = "the API key" },
	.server = { .name = "the tunnel's certificate", .role = TLS_SERVER_OPEN },
};
static struct rules rules = { .domain = "localhost" };
static struct endpoint node;
/* The one that clients use, if --domain names one. */
static uint16_t public_port;

static void take_domain(const char *text)
{
	size_t len = strspn(text, ALPHANUMERIC "-.");
	const char *port = text + len + (text[len] == ':');
	struct ip ip;

	if (len > 0 && text[len - 1] == '.')
		len--;
	for (size_t i = 0; i < MIN(len, sizeof(rules.domain) - 1); i++)
		rules.domain[i] = (char)tolower((unsigned char)text[i]);
	rules.domain[MIN(len, sizeof(rules.domain) - 1)] = '\0';
	if (len == 0 || len >= sizeof(rules.domain) - strlen("api.") || text[0] == '.' ||
	    strstr(text, "..") || ip_parse(rules.domain, &ip) == 0 ||
	    (strchr(text, ':') ?
		     listener_parse_port(port, strlen(port), &public_port) < 0 || public_port == 0 :
		     port[0] != '\0'))
		usage_error(
			"--domain takes a name such as sandboxes.example.com, with no \"*.\" and "
			"perhaps with :PORT, not \"%s\"",
			text);
	rules.previews = true;
}

static void take_options(int argc, char **argv)
{
	const char **cert = &service.server.paths[0], **key = &service.server.paths[1];

	for (int option; (option = option_next(argc, argv));) {
		if (option == 'l' && listener_parse(&service.listener, optarg) < 0)
			usage_error(
				"--listen takes PORT, ADDRESS:PORT or [ADDRESS]:PORT, not \"%s\"",
				optarg);
		else if (option == 'a')
			service.key.paths[0] = optarg;
		else if (option == 'd')
			take_domain(optarg);
		else if (option == 'c')
			*cert = optarg;
		else if (option == 'k')
			*key = optarg;
	}
	service.command = optind < argc ? argv + optind : NULL;
	rules.secure = *cert != NULL;
	rules.local = listener_is_local(&service.listener);
	if (!*cert != !*key)
		usage_error("--tls-cert and --tls-key go together");
	if (!rules.local && !rules.secure)
		usage_error(
			"%s is not a loopback address, so keys and tokens would cross the network "
			"in the clear; add --tls-cert and --tls-key",
			listener_text(&service.listener).text);
	if (service.key.paths[0] &&
	    strncasecmp(service.key.paths[0], API_KEY_PREFIX, strlen(API_KEY_PREFIX)) == 0 &&
	    strlen(service.key.paths[0]) == API_KEY_LEN)
		usage_error(
			"--api-key-file takes a file's name: other users can see a command line");
}

/* Says whether the user gave it. */
static int find_key(bool *given, struct error *err)
{
	const char *path = service.key.paths[0], *variable = getenv("KILN_API_KEY");
	struct stat st;

	service.key.key = &rules.key;
	*given = path || (variable && variable[0]);
	if (!*given || (!path && asking_key()))
		return api_key_random(&rules.key, err);
	if (!path && api_key_parse(span_text(variable), &rules.key, err) < 0)
		return fail(err, -EINVAL, "KILN_API_KEY: %s", err->text);
	if (path && stat(path, &st) == 0 && S_ISREG(st.st_mode) && (st.st_mode & S_IROTH))
		say("every user of this machine may read %s; `chmod 600` it", path);
	return path ? credential_load(&service.key, err) : 0;
}

static bool cert_names(const struct pki_info *cert, const char *prefix, const char *name,
		       struct endpoint *as)
{
	snprintf(as->host, sizeof(as->host), "%s%.*s", prefix,
		 (int)(sizeof(as->host) - 1 - strlen(prefix)), name);
	return endpoint_named_in(as, cert);
}

/* Over TLS, clients must ask for a name that the certificate bears. */
static void choose_host(struct endpoint *self)
{
	cleanup_buf struct buf pem = BUF_INIT(TLS_PEM_MAX);
	const struct ip *ip = &service.listener.ip;
	struct ip_text address = ip->family ? ip_text(ip) : (struct ip_text){ "127.0.0.1" };
	struct pki_info cert = {};
	struct error ignored;

	if (rules.secure && !service.server.once &&
	    file_read(AT_FDCWD, service.server.paths[0], &pem) == 0)
		pki_read(buf_span(&pem), 0, &cert, &ignored);
	if (rules.secure && rules.previews && !cert_names(&cert, "1-a.", rules.domain, self))
		say("%s is not for *.%s, so browsers will refuse previews", service.server.paths[0],
		    rules.domain);
	if (cert_names(&cert, "", address.text, self) ||
	    (rules.previews && cert_names(&cert, "api.", rules.domain, self)))
		return;
	for (size_t i = 0; i < MIN(cert.host_count, PKI_HOSTS_MAX); i++) {
		bool wildcard = cert.hosts[i][0] == '*';

		if (cert_names(&cert, wildcard ? "api" : "", cert.hosts[i] + wildcard, self))
			return;
	}
	snprintf(self->host, sizeof(self->host), "%s", address.text);
}

static int announce(bool key_given, struct error *err)
{
	uint16_t port = public_port ?: service.listener.port;
	char domain_port[sizeof(":65535")] = "";
	struct endpoint self;

	choose_host(&self);
	if (port != (rules.secure ? HTTPS_PORT : HTTP_PORT))
		snprintf(domain_port, sizeof(domain_port), ":%u", port);
	snprintf(self.url, sizeof(self.url), strchr(self.host, ':') ? "%s://[%s]:%u" : "%s://%s:%u",
		 rules.secure ? "https" : "http", self.host,
		 rules.secure ? port : service.listener.port);

	/* A service's output ends up in a log, and whoever gave the key has it. */
	struct environment env = { self.url, self.host, rules.domain, domain_port,
				   key_given && !service.command ? NULL :
				   asking_key()			 ?:
								   rules.key.text };

	if (service.command)
		return environment_set(&env, err);
	if (key_given)
		puts("# Set E2B_API_KEY to the key that the tunnel was given.");

	int r = environment_print(&env, err);
	cleanup_close int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);

	if (r < 0)
		return r;
	say("listening on %s, for %s", listener_text(&service.listener).text, node.url);
	/* So that whoever reads the lines sees their end. */
	dup2(nothing, STDOUT_FILENO);
	return 0;
}

static void on_client(struct listener *listener, int fd, const char *address)
{
	(void)listener;
	clients_accept(fd, address);
}

static int tunnel(int argc, char **argv, struct error *err)
{
	bool key_given;

	take_options(argc, argv);
	rules.task = asking_task(err);
	if (!rules.task)
		return -EINVAL;
	clients_open(&rules, &service.server, !service.command);

	int r = find_key(&key_given, err) ?: endpoint_find(&node, NULL, err);

	rules.fleet = node.fleet;
	r = r ?: pool_open(&node, err);
	if (r == 0 && rules.secure)
		r = credential_load(&service.server, err);
	r = r ?: listener_open(&service.listener, on_client, err);
	r = r ?: service_hold_signals(err);
	r = r ?: announce(key_given, err);
	return r ?: service_run(&service);
}

const struct command command_tunnel = {
	.name = "tunnel",
	.summary = "carry the E2B SDKs, curl and browsers to the node",
	.help = "[OPTION]... [-- CMD [ARG]...]\n\n"
		"With CMD, runs it with the E2B_* variables set, and exits with its status (125 if\n"
		"the tunnel itself fails). Without, prints them as `export` lines and serves until\n"
		"SIGTERM. The certificates and the key file are read again when they change.\n\n"
		"  --listen [ADDR:]PORT  default: a free port on loopback; others need TLS\n"
		"  --api-key-file FILE   e2b_ and 40 hexadecimal digits; default: KILN_API_KEY, or\n"
		"                        a random key. Keys from `kiln key mint` work besides, and\n"
		"                        one in KILN_API_KEY is what CMD gets\n"
		"  --domain NAME[:PORT]  serve <port>-<id>.NAME to browsers, with no token unless\n"
		"                        the sandbox is private; `localhost` for this machine\n"
		"  --tls-cert FILE       the certificate and its chain, for *.NAME with --domain\n"
		"  --tls-key FILE        its key\n"
		"\n  kiln tunnel -- python3 agent.py\n" ENDPOINT_HELP,
	.options = (const struct option[]){ { "listen", required_argument, NULL, 'l' },
					    { "api-key-file", required_argument, NULL, 'a' },
					    { "domain", required_argument, NULL, 'd' },
					    { "tls-cert", required_argument, NULL, 'c' },
					    { "tls-key", required_argument, NULL, 'k' },
					    OPTIONS_END },
	.takes_words = true,
	.failure_status = TUNNEL_FAILED,
	.run = tunnel,
};
