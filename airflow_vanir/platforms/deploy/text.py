"""Keeps users' text as text, on its way into other programs' files and scripts."""

import re
from array import array
from collections.abc import Mapping
from xml.etree import ElementTree

from airflow_vanir.core.errors import SettingError

_PLAIN = re.compile(r"[\w@+=:,./-]+", re.ASCII)
_BARE = re.compile(r"[\w@+,./-]", re.ASCII)


def plain(setting: str, value: object) -> str:
    """For a value that Hadoop's, Cassandra's or HiBench's own scripts will use without quoting it."""
    if not _PLAIN.fullmatch(text := str(value)) or text.startswith("-"):
        raise SettingError.of(
            setting, value, "use only letters, digits and _ @ + = : , . / -, and no - first"
        )
    return text


def folder(setting: str, value: object) -> str:
    return absolute(setting, plain(setting, value))


def absolute(setting: str, value: object) -> str:
    if not str(value).startswith("/"):
        raise SettingError.of(setting, value, "give an absolute path")
    return re.sub("/+", "/", str(value)).rstrip("/") or "/"


def properties(settings: Mapping[str, object]) -> str:
    """A Java properties file, in which every character that could mean something is escaped."""

    def escaped(text: str) -> str:
        # Java's characters, after the byte order mark.
        units = map(chr, array("H", text.encode("utf-16", "surrogatepass"))[1:])
        return "".join(unit if _BARE.match(unit) else f"\\u{ord(unit):04x}" for unit in units)

    def spelled(value: object) -> str:
        return str(value).lower() if isinstance(value, bool) else str(value)

    return "".join(f"{escaped(key)}={escaped(spelled(value))}\n" for key, value in settings.items())


def hadoop_xml(settings: Mapping[str, object]) -> str:
    root = ElementTree.Element("configuration")
    for name, value in settings.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = name
        ElementTree.SubElement(entry, "value").text = str(value)
    return ElementTree.tostring(root, encoding="unicode")
