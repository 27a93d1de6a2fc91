"""Render the files of a package from a compilation and the templates."""

import keyword
import re
import sys
from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import get_args

import jinja2

from umlrl import runtime
from umlrl.analysis import description
from umlrl.codegen import emitter, symbols
from umlrl.codegen.compilation import Compilation
from umlrl.codegen.identifiers import make_identifier
from umlrl.codegen.ir.functions import ModuleName
from umlrl.codegen.packaging.escaping import ESCAPING_FILTERS
from umlrl.codegen.packaging.templates import TEMPLATE_DIRECTORY, make_jinja_environment
from umlrl.ir.diagnostics import InvalidModel, SourceLocation
from umlrl.ir.model.limits import raise_recursion_limit
from umlrl.runtime.core.estimates import PACKAGED_ESTIMATES_FILE
from umlrl.runtime.storage.errors import ModelError, suggest_name

_RUNTIME_DEPENDENCIES = {
    *("click", "gymnasium", "loky", "numba", "numpy"),
    *("platformdirs", "psutil", "rich", "scipy", "simpy", "threadpoolctl"),
}
_FILTERS: dict[str, Callable[..., str]] = {
    **ESCAPING_FILTERS,
    "signature": emitter.format_signature,
    "body": emitter.format_body,
    "definition": emitter.format_constant,
}


def make_package_name(model_name: str) -> str:
    """Return the name of the package for `model_name`, which shadows no module that it imports."""
    modules = {*sys.stdlib_module_names, *_RUNTIME_DEPENDENCIES, "llvmlite", "umlrl"}
    name = make_identifier(model_name, "model")
    return f"{name}_model" if name in modules or keyword.iskeyword(name) else name


def render_package(
    compilation: Compilation,
    standalone: bool = False,
    templates: Path | None = None,
    has_readme: bool = True,
) -> dict[str, str]:
    """Return the unformatted text of each file of a package, by its path in the package.

    Args:
        compilation: The compiled model.
        standalone: Whether the package imports its own copy of the runtime.
        templates: A directory of templates that override or add to the built-in ones.
        has_readme: Whether to render the README, which a package in the cache does not need.

    Raises:
        ModelError: If `templates` has no template, or a template is invalid.
    """
    environment = _get_built_in_environment()
    if templates:
        _validate_template_directory(templates)
        environment = make_jinja_environment([templates, TEMPLATE_DIRECTORY], _FILTERS)
    context = _build_context(compilation, standalone)
    files = {"process.json": compilation.metadata.to_json()}
    if compilation.estimates_json:
        files[PACKAGED_ESTIMATES_FILE] = compilation.estimates_json
    optional_templates = {"pyproject.toml.jinja": standalone, "README.md.jinja": has_readme}
    for name in environment.list_templates(extensions=["jinja"]):
        is_skipped = name.startswith(("_", "exports/")) and not name.startswith("__")
        if not is_skipped and optional_templates.get(name, True):
            files[name.removesuffix(".jinja")] = _render_template(environment, name, context)
    return files


@cache
def _get_built_in_environment() -> jinja2.Environment:
    # Compiling the templates takes longer than compiling most models.
    return make_jinja_environment([TEMPLATE_DIRECTORY], _FILTERS)


def _validate_template_directory(directory: Path) -> None:
    """Raise an error for a missing or misspelled suffix, which would otherwise be ignored."""
    built_in = [path.name for path in TEMPLATE_DIRECTORY.iterdir()]
    for path in directory.iterdir():
        if f"{path.stem if path.suffix == '.j2' else path.name}.jinja" in built_in:
            message = "a template's name ends in .jinja"
            hint = suggest_name(f"{path.name}.jinja", built_in)
            raise InvalidModel.from_message(SourceLocation(str(path)), message, hint)
    if not any(directory.rglob("*.jinja")):
        raise ModelError(
            f"{directory} has no templates. Start from copies of those in {TEMPLATE_DIRECTORY}."
        )


def _render_template(environment: jinja2.Environment, name: str, context: dict[str, object]) -> str:
    try:
        # The emitter recurses over trees that are as deep as the model's.
        with raise_recursion_limit():
            return environment.get_template(name).render(context)
    except jinja2.TemplateSyntaxError as error:
        location = SourceLocation(error.filename or name, error.lineno)
        raise InvalidModel.from_message(location, str(error.message)) from None
    except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError) as error:
        message = f"this template fails: {error}"
        raise InvalidModel.from_message(SourceLocation(name), message) from error


def _build_context(compilation: Compilation, standalone: bool) -> dict[str, object]:
    spec, kernel = compilation.spec, compilation.kernel
    support: dict[str, list[str]] = {}
    for name, module in symbols.SUPPORT_MODULE_BY_NAME.items():
        support.setdefault(module.removeprefix(f"{runtime.__name__}."), []).append(name)
    constants = [*symbols.TEMPLATE_CONSTANTS, *(constant.symbol for constant in kernel.constants)]
    return {
        "compilation": compilation,
        "process": compilation.metadata,
        "package": make_package_name(spec.model.name),
        "title": make_identifier(spec.model.name, "model").title().replace("_", ""),
        "source": spec.file_name,
        "runtime": ".runtime" if standalone else runtime.__name__,
        "requirements": [*_list_runtime_requirements(), *spec.requirements] if standalone else [],
        "support": support,
        "constants": ["State", *(constant.name for constant in constants)],
        "functions": {
            module: [function for function in kernel.functions if function.module == module]
            for module in get_args(ModuleName.__value__)
        },
        "tables": description.build_summary_tables(spec),
        "assumptions": description.build_assumption_tables(compilation.metadata),
        "episodes": description.describe_episodes(spec),
    }


def _list_runtime_requirements() -> list[str]:
    requirements = metadata.requires("umlrl") or []
    return [line for line in requirements if re.split(r"\W", line)[0] in _RUNTIME_DEPENDENCIES]


def read_runtime_sources() -> dict[str, str]:
    """Return the source of each module of the runtime, by its path in a standalone package."""
    directory = Path(runtime.__file__).parent
    return {
        path.relative_to(directory.parent).as_posix(): path.read_text("utf-8")
        for path in sorted(directory.rglob("*.py"))
    }
