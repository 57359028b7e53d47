"""Pinned releases, for hosts that have no installation of their own."""

import re
from dataclasses import dataclass

from airflow_vanir.core.errors import SettingError
from airflow_vanir.platforms.deploy.node import Node

APACHE_ARCHIVE = "https://archive.apache.org/dist"
# Arguments: the archive's address, its checksum, the checksum's program, the folder to make, a scratch file.
INSTALL = """#!/bin/sh
set -eu
mkdir -p "$(dirname "$4")"
exec 9>"$4.lock"
flock 9
if [ -d "$4" ]; then exit 0; fi
curl --fail --silent --show-error --location --retry 3 --output "$5" --url "$1"
echo "$2  $5" | "$3" --check --quiet
rm -rf "$4.partial"
mkdir "$4.partial"
tar --extract --no-same-owner --strip-components 1 --file "$5" --directory "$4.partial"
mv "$4.partial" "$4"
rm "$5"
"""


@dataclass(frozen=True)
class Release:
    """A tar archive with one top folder, at ``path`` under a mirror. ``checksum`` is SHA-256 or SHA-512."""

    path: str
    checksum: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"([0-9a-f]{64}){1,2}", str(self.checksum)):
            raise SettingError.of("checksum", self.checksum, "give a SHA-256 or SHA-512 in lower-case hex")

    def install(self, node: Node, mirror: str) -> str:
        """Unpacks it in the host's cache, once, and only if the checksum is right. Returns its folder."""
        home = f"{node.home}/.cache/airflow-vanir/{self.checksum[:16]}"
        url, program = f"{mirror.rstrip('/')}/{self.path}", f"sha{len(self.checksum) * 4}sum"
        arguments = [url, self.checksum, program, home, f"{node.folder}/archive"]
        node.run(f"installing {self.path}", ["sh", "-c", INSTALL, "install", *arguments])
        return home
