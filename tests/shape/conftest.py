"""Tiny workspaces, in which a test plants one fault."""

import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]


class Workspace:
    def __init__(self, root):
        self.root, self.members = root, []

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def add_crate(self, folder, manifest="", **sources):
        """Adds crates/FOLDER. Each keyword is a file in src, with `__` for a slash."""
        self.members.append(f"crates/{folder}")
        self.write("Cargo.toml", f'[workspace]\nresolver = "3"\nmembers = {self.members}\n')
        package = f'[package]\nname = "{Path(folder).name}"\nedition = "2024"\n'
        self.write(f"crates/{folder}/Cargo.toml", package + manifest)
        for name, text in {"lib": "", **sources}.items():
            self.write(f"crates/{folder}/src/{name.replace('__', '/')}.rs", text)

    def faults(self):
        """What scripts/shape.py prints, once its exit status is seen to agree."""
        command = [sys.executable, "-B", REPOSITORY / "scripts/shape.py", self.root]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == (1 if done.stderr else 0)
        return done.stderr.splitlines()


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)
