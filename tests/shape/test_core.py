"""Crates in crates/core have no socket, file, clock, process or global randomness."""

import json
import shutil
import subprocess
import tomllib

import pytest

from conftest import REPOSITORY

RULES = "crates/core/clippy.toml"
PLANTED = [
    'std::net::TcpStream::connect("")',
    'std::net::UdpSocket::bind("")',
    'std::net::ToSocketAddrs::to_socket_addrs("")',
    'std::fs::read("")',
    'std::fs::File::open("")',
    'std::path::PathBuf::from("").exists()',
    "std::time::Instant::now()",
    "|then: std::time::Instant| then.elapsed()",
    "std::time::SystemTime::now()",
    "jiff::Timestamp::now()",
    "jiff::ZonedDateTime::now()",
    'std::env::var("A")',
    'std::process::Command::new("")',
    "std::thread::spawn(|| ())",
    "rand::rng()",
    "rand::random::<u8>()",
    "rand::random_range(0..9)",
    "rand::make_rng::<rand::rngs::StdRng>()",
    "None::<rand::rngs::SysRng>",
    "getrandom::u32()",
]
ALLOWED = [
    "|now: std::time::Instant, then| now.duration_since(then)",
    "<rand::rngs::StdRng as rand::SeedableRng>::seed_from_u64(1)",
    "std::net::SocketAddr::from(([127, 0, 0, 1], 1))",
]


def refused_by_clippy(workspace, folder):
    """Compiles a function for each expression, and gives those that clippy refuses."""
    locked = tomllib.loads((REPOSITORY / "Cargo.lock").read_text())["package"]
    (rand,) = (it for it in locked if it["name"] == "rand" and it["version"].startswith("0.10."))
    getrandom = next(it for it in rand["dependencies"] if it.startswith("getrandom")).split()[1:]
    libraries = f"""[dependencies]
        getrandom = "{"".join(getrandom) or "*"}"
        jiff = {{ version = "1", default-features = false, features = ["std"] }}
        rand = "0.10"
    """
    expressions = [*PLANTED, *ALLOWED]
    lines = (f"pub fn f{n}() {{ let _ = {text}; }}\n" for n, text in enumerate(expressions))
    workspace.add_crate(folder, libraries, lib="".join(lines))
    workspace.write(RULES, (REPOSITORY / RULES).read_text())
    shutil.copy(REPOSITORY / "Cargo.lock", workspace.root)

    options = (
        "--offline",
        "--message-format=json",
        "--target-dir",
        REPOSITORY / "target/lint/shape",
    )
    done = subprocess.run(
        ["cargo", "clippy", *options, "--", "-D", "warnings"],
        cwd=workspace.root,
        capture_output=True,
        text=True,
        check=False,
    )
    messages = (json.loads(line).get("message") for line in done.stdout.splitlines())
    errors = [it for it in messages if it and it["level"] == "error" and it["spans"]]
    assert done.returncode == (101 if errors else 0), done.stderr
    assert all(it["code"]["code"].startswith("clippy::disallowed") for it in errors), errors
    return {expressions[it["spans"][0]["line_start"] - 1] for it in errors}


def test_clippy_refuses_each_way_out_of_core(workspace):
    assert refused_by_clippy(workspace, "core/cell") == set(PLANTED)


def test_the_other_floors_may_take_them(workspace):
    assert refused_by_clippy(workspace, "router/node") == set()


@pytest.mark.parametrize("section", ["dependencies", "dev-dependencies"])
def test_core_may_not_depend_on_a_library_for_io(workspace, section):
    manifest = f'[{section}]\nruntime = {{ package = "tokio", version = "1" }}\n'
    workspace.add_crate("router/node", manifest)
    assert workspace.faults() == []

    workspace.add_crate("core/cell", manifest)
    assert workspace.faults() == ["error: cell depends on tokio, but crates/core does no I/O"]


def test_core_may_not_name_the_systems_generator(workspace):
    source = "fn f() { StdRng::try_from_rng(&mut rand::rngs::SysRng); }"
    workspace.add_crate("router/node", lib=source)
    assert workspace.faults() == []

    workspace.add_crate("core/cell", lib=source)
    assert workspace.faults() == [
        "error: crates/core/cell/src/lib.rs:1: take an Rng as an argument, not SysRng"
    ]


def test_a_crate_may_not_hide_the_rules_behind_its_own(workspace):
    workspace.add_crate("core/cell")
    workspace.write("crates/core/cell/.clippy.toml", "")
    assert workspace.faults() == [f"error: crates/core/cell/.clippy.toml hides {RULES}"]
