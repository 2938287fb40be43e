"""Refresh the web chat's vendored libraries: edit a version here, and run this. It needs `npm`."""

import json
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

VENDOR = Path(__file__).parents[1] / "treadle/server/web/static/vendor"

# Each package's files, and the names that they take here. Its licence comes too.
PACKAGES = {
    "preact@11.3.0": {"dist/preact.mjs": "preact.js", "hooks/dist/hooks.mjs": "hooks.js"},
    "htm@3.1.1": {"dist/htm.mjs": "htm.js"},
    "markdown-it@15.0.3": {"dist/browser/markdown-it.esm.min.mjs": "markdown-it.js"},
    "markdown-it-cjk-friendly@3.0.0": {"dist/index.js": "index.js"},
    "get-east-asian-width@1.7.0": {name: name for name in ("index.js", "lookup.js", "lookup-data.js", "utilities.js")},
    "dompurify@3.5.1": {"dist/purify.es.mjs": "purify.js"},
    "temml@0.14.0": {
        "dist/temml.mjs": "temml.js",
        "dist/Temml-Local.css": "temml.css",
        "dist/Temml.woff2": "Temml.woff2",
    },
    "lucide-static@1.94.0": {},
    "swagger-ui-dist@5.36.0": {
        name: name for name in ("swagger-ui-bundle.js", "swagger-ui-bundle.js.LICENSE.txt", "swagger-ui.css", "NOTICE")
    },
}
# A browser resolves a bare name only through an import map, which is an inline script.
IMPORTS = {"preact": "./preact.js", "get-east-asian-width": "../get-east-asian-width/index.js"}
ICONS = """
arrow-down arrow-up ban check chevron-left chevron-right circle-check circle-question-mark circle-x clock copy file-text
image-off info loader-circle log-out menu moon panel-right paperclip pencil play plus refresh-cw search shield-check
square sun sun-moon thumbs-down thumbs-up trash triangle-exclamation-point upload x
"""


def unpack(package: str, folder: Path) -> Path:
    packed = subprocess.run(["npm", "pack", "--silent", package], cwd=folder, check=True, stdout=subprocess.PIPE)
    with tarfile.open(folder / packed.stdout.decode().strip()) as archive:
        archive.extractall(folder / package, filter="data")
    return folder / package / "package"


def for_browser(source: str) -> str:
    for name, path in IMPORTS.items():
        source = re.sub(rf"""(from ?)["']{name}["']""", rf'\1"{path}"', source)
    return re.sub(r"\n?/[/*]# sourceMappingURL=\S+\s*$", "\n", source)


def icons(package: Path) -> str:
    shapes = json.loads((package / "icon-nodes.json").read_text("utf-8"))
    lines = (f"  {json.dumps(name)}: {json.dumps(shapes[name])},\n" for name in ICONS.split())
    return f"export default {{\n{''.join(lines)}}};\n"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        made = Path(scratch, "vendor")
        for package, files in PACKAGES.items():
            source, target = unpack(package, Path(scratch)), made / package.partition("@")[0]
            target.mkdir(parents=True)
            shutil.copyfile(min(source.glob("[Ll][Ii][Cc][Ee][Nn]*")), target / "LICENSE")
            for path, name in files.items():
                if name.endswith(".woff2"):
                    shutil.copyfile(source / path, target / name)
                else:
                    (target / name).write_text(for_browser((source / path).read_text("utf-8")), "utf-8")
            if target.name == "lucide-static":
                (target / "icons.js").write_text(icons(source), "utf-8")
        shutil.rmtree(VENDOR, ignore_errors=True)
        shutil.copytree(made, VENDOR)


if __name__ == "__main__":
    main()
