"""MkDocs hooks that bring the files which the manual links outside docs/ into the site.

A link such as `../examples/conv_gru.py` then works both in the repository and in the built manual.
"""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    text = "".join(page.content_string for page in files.documentation_pages())
    for name in set(re.findall(r"\]\(\.\./([^)#]+)", text)):
        if (ROOT / name).is_file():  # MkDocs reports the other links as broken.
            files.append(File.generated(config, name, abs_src_path=str(ROOT / name)))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """In the site, the repository's root and docs/ are one folder."""
    return markdown.replace("](../", "](").replace("](docs/", "](")
