"""Import a compilation as a plant, without writing a package into the user's directory."""

from umlrl.codegen.compilation import Compilation
from umlrl.codegen.packaging.rendering import render_package
from umlrl.runtime.core.plant import Plant, import_package


def import_plant(compilation: Compilation) -> Plant:
    """Render `compilation` into the cache, import it, and return its plant."""
    files = render_package(compilation, has_readme=False)
    return import_package({name: text.encode() for name, text in files.items()})
