"""What kiln-build can ask for. Each method takes a request, and returns its answer."""

import os

from . import accounts, command, copying, image, linux, provision, tree
from .channel import Channel, Failure, Json
from .registry import RegistryImage
from .saved import SavedImage
from .scaffold import Scaffold
from .stack import Stack, find_bay
from .tar import open_archive
from .unpack import unpack


class Builder:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._stack = Stack()
        self._image: image.Image | None = None

    def serve(self, request: Json) -> None:
        questions = {"pull": self._pull, "load": self._load, "mount": self._mount}
        if request["do"] in questions:
            return self._channel.send({"answer": questions[request["do"]](request)})
        if request["do"] != "unpack":
            self._close_image()
        self._make_directories(request.get("directories", []))
        changes = {
            "nothing": lambda _: None,
            "unpack": self._unpack,
            "run": self._run,
            "copy": self._copy,
            "account": self._account,
            "provision": self._provision,
        }
        changes[request["do"]](request)
        with self._stack.sealed() as layer:
            self._channel.send_layer(layer)

    def _pull(self, request: Json) -> Json:
        self._image = RegistryImage(request, os.path.abspath(self._stack.new_directory()))
        return image.summary(self._image.config)

    def _load(self, request: Json) -> Json:
        upload = self._channel.upload(request["bytes"])
        with open_archive(upload, upload.size, self._stack.room_bytes()) as archive:
            self._image = SavedImage(archive, request["reference"], self._stack.new_directory())
            archive.digest()
        return image.summary(self._image.config)

    def _close_image(self) -> None:
        if self._image:
            self._image.close()
            self._image = None

    def _mount(self, request: Json) -> Json:
        self._stack.start_from(find_bay(request["device"]))
        return {}

    def _make_directories(self, directories: list[list[str]]) -> None:
        if directories:
            with self._stack.changing():
                for path, user in directories:
                    who = accounts.find(user)
                    tree.make_directories(path, who.uid, who.gid)

    def _unpack(self, request: Json) -> None:
        assert self._image
        with (
            self._image.layer(request["index"]) as (source, size),
            open_archive(source, size, self._stack.room_bytes()) as archive,
        ):
            with self._stack.changing():
                unpack(archive, whiteouts=True)
            # The layer is cached under this digest, for other images to use.
            if archive.digest() != image.layer_digests(self._image.config)[request["index"]]:
                raise Failure("its contents do not match its digest")

    def _run(self, request: Json) -> None:
        scaffold, place = Scaffold(), self._stack.new_directory()
        with self._stack.mounted(place) as root, linux.inside(root):
            scaffold.put_up()
        with self._stack.mounted(self._stack.top, place) as root:
            env = scaffold.variables | request["env"]
            command.run(self._channel, root, request["argv"], request["user"], request["cwd"], env)
        with linux.inside(self._stack.top):
            scaffold.wipe_traces()

    def _copy(self, request: Json) -> None:
        upload, place = self._channel.upload(request["bytes"]), self._stack.new_directory()
        with open_archive(upload, upload.size, self._stack.room_bytes()) as archive:
            with linux.inside(place):
                unpack(archive, whiteouts=False)
                sources = copying.find_sources(request["sources"])
            archive.digest()
        if not sources:
            self._channel.warn("no file matches, so nothing is copied")
        context = os.open(place, os.O_RDONLY | os.O_DIRECTORY)
        with self._stack.changing():
            uid, gid = accounts.find_owner(request["owner"])
            start = request["cwd"] or accounts.find(request["user"]).home
            destination = os.path.join(start, request["destination"])
            copying.Copier(context, uid, gid, request["mode"]).copy(sources, destination)
        os.close(context)
        tree.remove(place)

    def _account(self, request: Json) -> None:
        with self._stack.changing():
            accounts.create(request["name"])

    def _provision(self, request: Json) -> None:
        with self._stack.changing():
            missing = provision.missing_programs()
            argv = provision.install_command(missing)
        if missing and argv:
            try:
                self._run({"argv": argv, "user": "root", "cwd": "/", "env": request["env"]})
            except Failure as failure:
                raise Failure(f"install {', '.join(missing)}: {failure}") from None
        elif missing:
            self._channel.warn(f"the image has no package manager, so no {', '.join(missing)}")
        with self._stack.changing():
            provision.add_user()
