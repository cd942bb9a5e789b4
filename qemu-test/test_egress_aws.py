"""A sandbox calls AWS as a role, and holds no key."""

import io
import json
import tarfile
import time
from contextlib import ExitStack
from pathlib import Path

import botocore
import pytest

from harness.aws import ROLE, STS_NAME, Aws, sha256
from harness.base import MIB, wait_for
from harness.client import packed
from harness.sandbox import call

PACKAGES = "boto3 botocore s3transfer jmespath urllib3 dateutil six.py".split()
SERVICES = {"s3", "sts", "dynamodb", "lambda", "cloudwatch"}

# Answers each line, an expression, with its value or the SDK's own account of the error.
GUEST = """
import json, os, sys, tarfile
tarfile.open("sdk.tgz").extractall(filter="data")
import boto3, botocore.exceptions, urllib3
s3_url, api_url, sts_url = sys.argv[1:]
s3 = boto3.client("s3", endpoint_url=s3_url)
dynamodb = boto3.client("dynamodb", endpoint_url=api_url)
lambda_ = boto3.client("lambda", endpoint_url=api_url)
sts = boto3.client("sts", endpoint_url=sts_url)
for line in sys.stdin:
    try:
        value = eval(line)
    except botocore.exceptions.ClientError as error:
        reply = error.response
        value = reply["Error"]["Message"], reply["ResponseMetadata"]["RetryAttempts"]
    print(json.dumps(value, default=str), flush=True)
"""


def store(client, name, aws, instance_role=False):
    body = {"hosts": aws.hosts, "aws_role": ROLE}
    body |= {} if instance_role else {"value": aws.user.value}
    assert call(client, "PUT", f"/v1/secrets/{name}", body).status in (200, 201)


def fields(aws, name):
    return {"template": "base", "network": {"allow": aws.hosts}, "secrets": [name]}


def curl(service, url, more=""):
    keys = '"$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY"'
    return f"curl -sS --aws-sigv4 aws:amz:$AWS_REGION:{service} --user {keys} {more} '{url}'"


def test_a_request_is_signed_as_the_sandboxs_own_session(client, internet):
    aws = Aws(internet)
    nobody_listens = internet.host().address
    internet.resolver.addresses[STS_NAME].insert(0, nobody_listens)
    store(client, "quick-role", aws)
    result = client.sh(
        curl("lambda", f"https://{aws.api_name}/a%20b?z=1&a=%2F", "-d body"),
        **fields(aws, "quick-role"),
    )
    assert (result["stdout"], result["stderr"], result["denied"]) == (sha256(b"body"), "", [])
    [session] = aws.sessions
    assert aws.callers == [session]
    assert (session.parent, session.asked["RoleSessionName"]) == (aws.user, result["sandbox_id"])


@pytest.mark.slow
def test_sandboxes_share_no_session_and_no_placeholder(client, other, internet):
    aws = Aws(internet)
    store(client, "shared-role", aws)
    first = other.shell(**fields(aws, "shared-role"))
    get = curl("lambda", f"https://{aws.api_name}/") + "; echo"
    assert first.ask(get) == sha256(b"")
    stolen = first.ask("echo $AWS_ACCESS_KEY_ID")
    second = client.sh(f"{get}; AWS_ACCESS_KEY_ID={stolen}; {get}", **fields(aws, "shared-role"))
    own, borrowed = second["stdout"].splitlines()
    assert own == sha256(b"") and "InvalidClientTokenId" in borrowed
    names = [session.asked["RoleSessionName"] for session in aws.callers]
    assert names == [first.start["sandbox_id"], second["sandbox_id"]]
    first.finish()


def sdk_archive():
    def needed(member):
        parts = Path(member.name).parts
        model = parts[1:2] == ("data",) and len(parts) > 2 and not parts[2].endswith(".json")
        return None if "__pycache__" in parts or (model and parts[2] not in SERVICES) else member

    packed_up = io.BytesIO()
    with tarfile.open(fileobj=packed_up, mode="w:gz") as archive:
        for name in PACKAGES:
            archive.add(Path(botocore.__file__).parents[1] / name, name, filter=needed)
    return packed_up.getvalue()


@pytest.fixture(scope="class")
def world(node, whole_internet):
    with ExitStack() as stack:
        stack.callback(whole_internet.clear)
        aws, client = Aws(whole_internet), stack.enter_context(node.client())
        store(client, "role", aws)
        urls = [f"https://{name}" for name in (aws.s3_name, aws.api_name, STS_NAME)]
        stream = client.duplex(
            argv=["python3", "-c", GUEST, *urls],
            files={"sdk.tgz": packed(sdk_archive())},
            timeout_ms=900_000,
            **fields(aws, "role"),
        )
        client.socket.settimeout(600)
        yield aws, stream


@pytest.mark.slow
class TestBoto3:
    """One sandbox serves them all, as the SDK is slow to load."""

    @pytest.fixture
    def aws(self, world, client):
        """New keys in the secret make the node drop those that it holds."""
        aws = world[0]
        aws.user, aws.life_s, aws.refusal = aws.new_keys(), None, ""
        store(client, "role", aws)
        aws.sessions.clear()
        aws.callers.clear()
        return aws

    @pytest.fixture
    def denied(self):
        return []

    @pytest.fixture
    def ask(self, world, aws, denied):
        def evaluate(expression):
            stream, text = world[1], ""
            stream.write(expression + "\n")
            while not text.endswith("\n"):
                event = next(stream)
                assert event["type"] in ("stdout", "denied"), [event, *stream]
                if event["type"] == "denied":
                    denied.append(event["reason"])
                else:
                    text += event["data"]
            return json.loads(text)

        return evaluate

    @staticmethod
    def whoami(ask):
        return ask("sts.get_caller_identity()['Arn']")

    def test_objects_with_awkward_keys(self, aws, ask):
        for key in ["plain", "a b+c/é☃&=?#%41", "x//y/", "~!*'()$,;:@"]:
            metadata = {"note": "two  spaces"}
            ask(f"s3.put_object(Bucket='bkt', Key={key!r}, Body=b'data', Metadata={metadata})")
            assert aws.objects[f"/bkt/{key}"] == b"data"
            get = f"s3.get_object(Bucket='bkt', Key={key!r}, VersionId='a b/+=')"
            assert ask(f"{get}['Body'].read().decode()") == "data"
        assert {caller.id for caller in aws.callers} == {aws.sessions[0].id}

    def test_an_object_larger_than_could_be_held(self, aws, ask):
        ask(f"s3.put_object(Bucket='bkt', Key='big', Body=bytes(range(256)) * {50 * MIB // 256})")
        assert sha256(aws.objects.pop("/bkt/big")) == sha256(bytes(range(256)) * (50 * MIB // 256))

    def test_bodies_that_are_held_to_be_signed(self, ask):
        key = {"id": {"S": "é"}}
        assert ask(f"dynamodb.get_item(TableName='tbl', Key={key})['Item']") == key
        invoke = "lambda_.invoke(FunctionName='a:b', Payload=bytes({}))['Payload'].read().decode()"
        assert ask(invoke.format(24 * MIB)) == sha256(bytes(24 * MIB))
        message, retries = ask(invoke.format(24 * MIB + 1))
        assert "24 MiB" in message and retries == 0

    def test_sts_tells_who_it_is_and_gives_it_no_keys(self, world, aws, ask, denied):
        assert self.whoami(ask) == f"{ROLE}/{world[1].start['sandbox_id']}"
        for action in (
            f"assume_role(RoleArn={ROLE!r}, RoleSessionName='me')",
            "get_session_token()",
        ):
            message, retries = ask(f"sts.{action}")
            assert "only GetCallerIdentity is signed" in message and retries == 0
        assert len(aws.sessions) == 1
        assert "only GetCallerIdentity is signed" in denied[0]

    def test_a_refusal_by_sts_reads_well_in_each_protocol(self, aws, ask, denied):
        aws.refusal = 'Not for <you> & "yours".'
        cloudwatch = "boto3.client('cloudwatch', endpoint_url=api_url)"
        for attempt in (
            "s3.put_object(Bucket='bkt', Key='k', Body=bytes(1 << 20))",
            "dynamodb.list_tables()",
            "lambda_.list_functions()",
            "sts.get_caller_identity()",
            f"{cloudwatch}.list_metrics()",
        ):
            message, retries = ask(attempt)
            assert message.endswith(f"STS says AccessDenied: {aws.refusal}") and retries == 0
        assert aws.refusal in denied[0]
        aws.refusal = ""
        wait_for(lambda: ROLE in self.whoami(ask), "the node to ask STS again")

    def test_keys_are_renewed(self, aws, ask):
        aws.life_s = 30
        assert ROLE in self.whoami(ask)
        while time.time() < aws.sessions[0].expires + 1:
            assert ROLE in self.whoami(ask)
            time.sleep(1)
        assert ROLE in self.whoami(ask)

    def test_rotation_and_deletion_take_effect_at_once(self, aws, ask, client):
        get = "dynamodb.get_item(TableName='tbl', Key={'a': {'S': 'b'}})"
        ask(get)
        instance = aws.start_metadata()
        store(client, "role", aws, instance_role=True)
        ask(get)
        assert call(client, "DELETE", "/v1/secrets/role").status == 204
        assert "there is no secret role" in ask(get)[0]
        assert [caller.parent for caller in aws.callers] == [aws.user, instance]

    def test_a_presigned_url_is_refused_in_words(self, ask, denied):
        url = "s3.generate_presigned_url('get_object', {'Bucket': 'bkt', 'Key': 'k'})"
        status = f"urllib3.request('GET', {url}).status"
        assert ask(status) == 403
        assert "presigned URL" in denied[0]

    def test_the_guest_holds_no_key_and_egress_only_the_sessions(self, aws, ask, probe):
        def holders(text, pids):
            return [pid for pid in pids if int(probe.sh(f"/probe/search {text} {pid}"))]

        assert ROLE in self.whoami(ask)
        [session] = aws.sessions
        vmm = holders(ask("os.environ['AWS_ACCESS_KEY_ID']"), probe.pids("kiln-vmm"))
        egress = holders(session.secret, probe.pids("kiln-egress"))
        assert len(vmm) == len(egress) == 1
        assert holders(aws.user.secret, vmm + egress) == []
        assert holders(session.secret, vmm) == holders(session.token[:40], vmm) == []
