"""Locate the templates, and create the Jinja environment that they are written for."""

import marshal
import sys
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any, override

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from umlrl.runtime.storage.cache import compute_digest, load_or_compute

_PACKAGE_DIRECTORY = Path(__file__).parents[2]
# A wheel has the templates inside the package, and a checkout has them beside it.
TEMPLATE_DIRECTORY = next(
    path
    for path in (_PACKAGE_DIRECTORY / "templates", _PACKAGE_DIRECTORY.parent / "templates")
    if path.is_dir()
)


class _CachingLoader(jinja2.FileSystemLoader):
    """Keeps compiled templates in the cache, since they take longer to compile than most models."""

    @override
    def load(
        self,
        environment: jinja2.Environment,
        name: str,
        globals: MutableMapping[str, Any] | None = None,
    ) -> jinja2.Template:
        source, filename, is_current = self.get_source(environment, name)
        settings = name, filename, environment.autoescape, jinja2.__version__, sys.version
        bytecode = load_or_compute(
            "templates",
            compute_digest(source, repr(settings), Path(__file__).read_bytes()),
            lambda: marshal.dumps(environment.compile(source, name, filename)),
        )
        code = marshal.loads(bytecode)
        return environment.template_class.from_code(environment, code, globals or {}, is_current)


def make_jinja_environment(
    directories: Sequence[Path], filters: Mapping[str, Callable[..., Any]], autoescape: bool = False
) -> jinja2.Environment:
    """Create an environment for `directories`, sandboxed since they may be the user's."""
    environment = SandboxedEnvironment(
        loader=_CachingLoader(directories, encoding="utf-8-sig"),
        autoescape=autoescape,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(filters)
    return environment
