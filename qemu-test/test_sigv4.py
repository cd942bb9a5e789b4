"""Our signer against botocore's, on random requests. Nothing boots."""

import calendar
import random
import subprocess
import time
from urllib.parse import quote

import pytest
from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.node import BUILD

SEED, CASES = 5, 300
PIECES = [*"abzAZ09-._~/ +%&=?#;:@$,!*'()\\é☃", "..", "//", "/./", "/../", "%2F", "%zz"]
NAMES = ["x-amz-meta-a", "X-Amz-Meta-A", "X-Amz-Meta-A-B", "Content-Type", "User-Agent", "a_b", "Z"]


def text(rng, pieces=PIECES):
    return "".join(rng.choices(pieces, k=rng.randrange(7)))


def random_request(rng):
    path = quote(f"/{text(rng)}", safe="/~") + rng.choice(["", "/" + quote(text(rng), safe="~")])
    names = [quote("k" + text(rng, PIECES[:9]), safe="~") for _ in range(3)]
    pairs = [
        rng.choice(names) + rng.choice(["", "=" + quote(text(rng), safe="~")])
        for _ in range(rng.randrange(6))
    ]
    target = path + ("?" + "&".join(pairs) if pairs else "")
    method = rng.choice(["GET", "PUT", "POST"])
    request = AWSRequest(method, "https://aws.test" + target, data=rng.randbytes(rng.randrange(9)))
    request.headers["Host"] = "aws.test"
    for name in rng.choices(NAMES, k=rng.randrange(6)):
        request.headers[name] = text(rng, ["a", "B", ",", '"', " ", "  ", "\t"])
    return request, target


def ours(keys, when, method, target, payload, headers):
    words = [keys, str(when), method, target, payload, *(each for h in headers for each in h)]
    strings = subprocess.check_output([BUILD / "test/sigv4", *words], text=True).split("\0")
    return dict(zip(strings[::2], strings[1::2], strict=False))


@pytest.mark.parametrize(("service", "signer"), [("s3", S3SigV4Auth), ("lambda", SigV4Auth)])
def test_a_request_signed_anew_is_as_botocore_would_have_signed_it(service, signer):
    rng = random.Random(SEED)
    for _ in range(CASES):
        request, target = random_request(rng)
        signer(Credentials("PLACEHOLDER", "dummy"), service, "eu-west-1").add_auth(request)
        from_guest = [(k, "old" if k == "X-Amz-Date" else v) for k, v in request.headers.items()]

        keys = ["ASIAROLE", rng.randbytes(20).hex(), *rng.choice([[], ["to/ken+=="]])]
        oracle = signer(Credentials(*keys), service, "eu-west-1")
        oracle.add_auth(request)
        when = calendar.timegm(time.strptime(request.headers["X-Amz-Date"], "%Y%m%dT%H%M%SZ"))
        signed = ours(
            ":".join(keys), when, request.method, target, oracle.payload(request), from_guest
        )
        for name in ("Authorization", "X-Amz-Date", "X-Amz-Security-Token"):
            assert signed.get(name) == request.headers[name], oracle.canonical_request(request)
