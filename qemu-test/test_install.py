"""The packages and `make install`, used away from the checkout by somebody who is not root."""

import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from harness.base import BOOT_DEADLINE_S, DEADLINE_S
from harness.node import BUILD

NOBODY = 65534
BUILD_DEADLINE_S = 3600

pytestmark = pytest.mark.slow


def run(*words, **options):
    return subprocess.run(words, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def make(*words, cwd=BUILD.parent):
    """Apart from the make that runs the tests."""
    outside = {n: v for n, v in os.environ.items() if not n.startswith(("MAKE", "SUDO_"))}
    return run("make", *words, cwd=cwd, env=outside, timeout=BUILD_DEADLINE_S)


def package(pattern):
    return max((BUILD / "dist").glob(pattern), key=lambda path: path.stat().st_mtime)


@pytest.fixture
def place(lab):
    lab.stop_current()
    with tempfile.TemporaryDirectory(prefix="kiln-installed-") as directory:
        Path(directory).chmod(0o755)
        yield Path(directory)


def as_a_user(place, prefix, script):
    """Root becomes nobody, who can read neither the cache nor the tests' own files."""
    home = Path(tempfile.mkdtemp(dir=place))
    # In a user namespace of the tests', root is the ordinary user who started them.
    is_root = Path("/proc/self/uid_map").read_text().split()[2] != "1"
    who = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if is_root else {}
    if who:
        os.chown(home, NOBODY, NOBODY)
    env = {"HOME": str(home), "PATH": f"{prefix}/bin:/usr/bin:/bin"}
    return run("sh", "-ec", script, env=env, cwd=home, timeout=2 * BOOT_DEADLINE_S, **who)


def test_the_debian_package_runs_a_sandbox_and_a_ci_job(place):
    deb = package("kiln_*.deb")
    assert "Package: kiln\n" in run("dpkg-deb", "--field", deb)
    run("dpkg-deb", "--extract", deb, place / "root")
    usr = place / "root/usr"
    script = f"""
        trap 'kiln dev down >&2' EXIT
        kiln dev up >&2 && kiln run -- python3 -c 'print(1+1)' </dev/null
        mkdir project && cd project && echo 'test: ; @echo passed | tee out' >Makefile
        {usr}/share/doc/kiln/examples/ci/job.sh make test | grep -x passed
        ls
    """
    assert as_a_user(place, usr, script) == "2\npassed\nMakefile\n"


def test_make_install_in_a_clone_outlasts_the_clone(place):
    clone, prefix = place / "clone", place / "a prefix"
    run("git", "clone", "--quiet", BUILD.parent.as_uri(), clone)
    make("install", f"PREFIX={prefix}", cwd=clone)
    shutil.rmtree(clone)
    script = """
        trap 'kiln dev down >&2' EXIT
        kiln dev up >&2 && kiln run -- python3 -c 'print(1+1)' </dev/null
    """
    assert as_a_user(place, prefix, script) == "2\n"
    make("uninstall", f"PREFIX={prefix}")
    assert [path for path in prefix.rglob("*") if not path.is_dir()] == []


def test_the_tarball_finds_its_image_wherever_it_is(place):
    run("tar", "-xf", package("kiln-*.tar.zst"), "--strip-components=1", "-C", place)
    findings = json.loads(as_a_user(place, place, "kiln doctor --json || true"))
    image = {"check": "image", "result": "ok", "message": f"{place}/lib/kiln/image"}
    assert image in findings


def test_the_tunnels_image_is_whole_and_holds_the_command(place):
    archive = f"oci-archive:{package('kiln-tunnel-*.oci.tar')}"
    config = json.loads(run("skopeo", "inspect", "--config", archive))["config"]
    run("skopeo", "--insecure-policy", "copy", archive, f"dir:{place}/image")
    (layer,) = json.loads((place / "image/manifest.json").read_text())["layers"]
    with tarfile.open(place / "image" / layer["digest"].removeprefix("sha256:")) as files:
        files.extract("kiln", place)
    program, *words = config["Entrypoint"]
    assert run(f"{place}{program}", *words, "--help").startswith("kiln tunnel:")


def test_the_checksums_hold_for_the_packages_and_the_disk_images():
    checked = run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=BUILD / "dist")
    names = {line.removesuffix(": OK") for line in checked.splitlines()}
    packages = {package(name).name for name in ("*.deb", "*.tar.zst", "*.oci.tar")}
    assert packages | {"kiln.img", "kiln.qcow2", "kiln-aws.vmdk", "kiln-gcp.tar.gz"} <= names


def test_release_numbers_the_packages(tmp_path):
    planned = make("--dry-run", "packages", "RELEASE=9.8.7.6")
    for name in "_9.8.7.6_amd64.deb", "-9.8.7.6-linux-amd64.tar.zst", "-tunnel-9.8.7.6.oci.tar":
        assert f"build/dist/kiln{name}" in planned
    numbered = os.environ | {"RELEASE": "9.8.7.6"}
    run("image/make-package", "deb", tmp_path / "deb", cwd=BUILD.parent, env=numbered)
    assert run("dpkg-deb", "--field", tmp_path / "deb", "Version") == "9.8.7.6\n"


def test_the_client_built_alone_runs_a_sandbox(lab, node, tmp_path):
    make(f"--jobs={os.cpu_count()}", "client", f"CLIENT_BUILD={tmp_path}")
    words = ("run", "-t", "tiny", "--", "sh", "-c", "echo $((1 + 1))")
    options = {"env": lab.env | node.variables(), "stdin": subprocess.DEVNULL}
    assert run(tmp_path / "kiln", *words, timeout=DEADLINE_S, **options) == "2\n"
