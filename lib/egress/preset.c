#include "lib/egress/preset.h"

#include <strings.h>

#define HTTPS(host) host ":443\0"
#define WEB(host) host ":80\0" HTTPS(host)

#define PYPI HTTPS("pypi.org") HTTPS("files.pythonhosted.org")
#define NPM HTTPS("registry.npmjs.org") HTTPS("registry.yarnpkg.com")
#define DEBIAN WEB("deb.debian.org") WEB("security.debian.org")
#define UBUNTU WEB("archive.ubuntu.com") WEB("security.ubuntu.com")
#define ALPINE WEB("dl-cdn.alpinelinux.org")
#define CRATES HTTPS("index.crates.io") HTTPS("static.crates.io")
#define GO HTTPS("proxy.golang.org") HTTPS("sum.golang.org")
#define MAVEN HTTPS("repo.maven.apache.org") HTTPS("repo1.maven.org")
#define RUBYGEMS HTTPS("rubygems.org") HTTPS("index.rubygems.org")
#define CONDA HTTPS("conda.anaconda.org")

#define PRESET(name, rules) { name, { (const uint8_t *)(rules), sizeof(rules) - 1 } }

const struct preset presets[] = {
	PRESET("internet", "*\0"),
	PRESET("registries", PYPI NPM DEBIAN UBUNTU ALPINE CRATES GO MAVEN RUBYGEMS CONDA),
	PRESET("pypi", PYPI),
	PRESET("npm", NPM),
	PRESET("debian", DEBIAN),
	PRESET("ubuntu", UBUNTU),
	PRESET("alpine", ALPINE),
	PRESET("crates", CRATES),
	PRESET("go", GO),
	PRESET("maven", MAVEN),
	PRESET("rubygems", RUBYGEMS),
	PRESET("conda", CONDA),
	{},
};

const struct preset *preset_find(const char *name)
{
	for (const struct preset *preset = presets; preset->name; preset++)
		if (strcasecmp(preset->name, name) == 0)
			return preset;
	return NULL;
}
