"""Judging a saved run, and editing one as a person with a zip tool might."""

import hashlib
import json
import zipfile
import zlib

import nbdebug


def verdict(run):
    places = ("kind", "severity", "tensor", "file", "span", "step", "count", "first_index")
    return [[getattr(finding, name) for name in places] for finding in nbdebug.diagnose(run)]


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, name, change, sign=False):
    """Change one member, or drop it for None. `sign` mends the digest, as archive.py has it."""
    members = members_of(path)
    members[name] = change(members.get(name))
    members = {name: content for name, content in members.items() if content is not None}
    if sign:
        manifest = json.loads(members.pop("manifest.json"))
        lines = sorted(
            f"{n} {len(content)} {zlib.crc32(content)}\n" for n, content in members.items()
        )
        listing = f"{manifest['revision']}\n{''.join(lines)}".encode()
        manifest["digest"] = hashlib.sha256(listing + members["run.json"]).hexdigest()
        members["manifest.json"] = json.dumps(manifest)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for member, content in members.items():
            archive.writestr(member, content)


def edit(path, change, sign=False):
    """Let `change` alter the parsed run.json in place."""

    def edited(content):
        change(document := json.loads(content))
        return json.dumps(document, separators=(",", ":")).encode()

    rewrite(path, "run.json", edited, sign)
