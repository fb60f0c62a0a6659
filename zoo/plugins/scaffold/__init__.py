"""Creating a new plugin package from the templates beside this file."""

import re
from importlib.metadata import distributions
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template

from zoo.errors import ZooError, unknown
from zoo.io.files import PathLike, write_text
from zoo.plugins import KINDS
from zoo.plugins.catalog import default_catalog


def new_plugin(name: PathLike, kind: str = "fusion") -> Path:
    """Create the folder `name`: an installable package with one working component and its test.
    The folder's last part names both the package and the component."""
    folder = Path(name)
    name = folder.name
    if kind not in KINDS:
        raise unknown("kind", kind, KINDS)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        raise ZooError(
            f"{name!r} cannot name a package. Use letters, digits, - and _, as in my-{kind}."
        )
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise ZooError(f"{folder} already exists. Choose another name.")
    words = re.split(r"[-_]", name.lower())
    module = "_".join(words if words[0] == "zoo" else ["zoo", *words])
    if name in default_catalog().names(kind) or find_spec(module) or any(distributions(name=name)):
        raise ZooError(f"Something named {name!r} is already installed. Choose another name.")
    class_name = "".join(word.title() for word in words).removesuffix(kind.title()) + kind.title()
    fields = {
        "name": name,
        "kind": kind,
        "module": module,
        "class_name": "Custom" + class_name if class_name == kind.title() else class_name,
        "usage": {
            "encoder": f"zoo train lmf --encoder text={name}",
            "fusion": f"zoo train --fusion {name}",
            "head": f"zoo train lmf --head {name}",
            "convention": f"zoo train lmf --set data.metrics={name}",
            "method": f"zoo train lmf --method {name}",
            "logger": f"zoo train lmf --log {name}",
            "extractor": f"zoo train --data FILE --set data.extractors.sound={name}",
            "dataset": "zoo data info FILE",
        }[kind],
    }
    templates = {
        "pyproject.toml": "pyproject",
        "README.md": "readme",
        f"{module}/__init__.py": "hooks",
        f"{module}/{kind}.py": kind,
        f"tests/test_{module}.py": "test",
    }
    for path, template in templates.items():
        text = files(__name__).joinpath(f"templates/{template}.txt").read_text(encoding="utf-8")
        write_text(folder / path, Template(text).substitute(fields))
    return folder
