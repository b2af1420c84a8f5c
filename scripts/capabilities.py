"""Write the README's table of capabilities from what the drivers declare: python scripts/capabilities.py"""

import re
import tomllib
from pathlib import Path
from pkgutil import resolve_name

from hybridsearcher.drivers import CAPABILITIES

CHECKOUT = Path(__file__).resolve().parents[1]
README = CHECKOUT / "README.md"
SECTION = re.compile(r"(?<=<!-- Written by scripts/capabilities.py -->\n).*?(?=<!-- End -->)", re.DOTALL)
TITLES = {"file": "Embedded", "opensearch": "OpenSearch", "milvus+lite": "Milvus Lite", "postgresql": "PostgreSQL"}


def declared():
    """Each built-in driver's capabilities, under the first scheme that names it."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    schemes = {}
    for scheme, driver in project["entry-points"]["hybridsearcher.drivers"].items():
        schemes.setdefault(driver, scheme)
    return {TITLES.get(scheme, scheme.title()): resolve_name(driver).capabilities for driver, scheme in schemes.items()}


def section():
    engines = declared()
    common = [name for name in CAPABILITIES if all(name in has for has in engines.values())]
    rows = [["It can", *engines], ["---", *[":-:"] * len(engines)]]
    rows += [
        [f"{words[0].upper()}{words[1:]} (`{name}`)", *("yes" if name in has else "-" for has in engines.values())]
        for name, words in CAPABILITIES.items()
        if name not in common
    ]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"\n{table}\nEvery engine has the other capabilities: {', '.join(f'`{name}`' for name in common)}.\n\n"


def refreshed(readme):
    text, sections = SECTION.subn(lambda _: section(), readme)
    if sections != 1:
        raise ValueError("The README must have one pair of comments around its table of capabilities.")
    return text


if __name__ == "__main__":
    README.write_text(refreshed(README.read_text(encoding="utf-8")), encoding="utf-8")
