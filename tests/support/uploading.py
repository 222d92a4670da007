"""Runs upload-probe: writing to a store, with no daemon around it."""

import secrets

from . import machine


class Uploader:
    """`settings` are the keys of a [store] section, and may be changed at any time."""

    def __init__(self, sandbox, store, **settings):
        self.sandbox, self.store = sandbox, store
        root = {"root": store.root} if store.kind == "directory" else {}
        self.settings = {"part_size": "5M"} | root | settings

    def __call__(self, verb, key, source=None, error=None, **options):
        """Returns the probe's lines as a dict, with its `message`. error is an errno's name."""
        config = self.sandbox.root / "upload.conf"
        lines = [f"{name} = {value}\n" for name, value in self.settings.items()]
        config.write_text("".join(["[store default]\n", *lines]))
        options = {"token": secrets.token_hex(4), "from": source} | options
        words = [f"{name}={value}" for name, value in options.items() if value is not None]
        program = machine.test_tool("support/upload-probe")
        result = self.sandbox.execute(
            program, config, verb, self.store.url(key), *words, expect=None
        )
        said = dict(line.partition(" ")[::2] for line in result.stdout.splitlines())
        assert said.get("error") == error, result.stderr
        assert ("sent" in said) == (options.get("then") != "die"), result.stderr
        return said | {"message": result.stderr}

    def put(self, key, data, **options):
        path = self.sandbox.root / "source"
        path.write_bytes(data)
        return self("file", key, path, **options)

    def copy(self, source, etag, size, key, **options):
        return self("copy", key, self.store.url(source), etag=etag, size=size, **options)
