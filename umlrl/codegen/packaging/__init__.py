"""Turn a compilation into a package: render the templates, format, write and import it."""
