"""`up`, `node`, `get` and `status`, as a user runs them."""

import json
import os
import re
import signal
import ssl
import subprocess
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from testnet import curl, pattern, pqntor, process, run, up, wait_until

SHARED = Path(os.environ.get("PQNTOR_SHARED", Path(__file__).parents[3] / "shared"))
PAPER = SHARED / "papers" / "berger-pq-migration-of-tor.txt"


def command(*arguments, **options):
    return subprocess.run(
        [pqntor(), *arguments], capture_output=True, timeout=60, check=False, **options
    )


def complaint(status, *arguments):
    """The one line that a failing command prints."""
    done = command(*arguments, text=True)
    assert (done.returncode, done.stdout) == (status, "")
    (line,) = done.stderr.splitlines()
    return line


def is_running(pid):
    return Path(f"/proc/{pid}/exe").exists()


def started():
    argv = [pqntor(), "up", "--json", "--socks", "0"]
    return process(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_up_leaves_no_process_behind(how):
    with started() as child:
        nodes = json.loads(child.stdout.readline())["nodes"]
        assert [node["role"] for node in nodes] == [
            "authority",
            "guard",
            "middle",
            "exit",
            "client",
        ]
        assert all(is_running(node["pid"]) for node in nodes)
        # A terminal signals the whole group.
        os.killpg(child.pid, how)
        assert child.communicate(timeout=10) == (b"", b"")
    if how == signal.SIGKILL:
        wait_until("the orphans to end", lambda: not any(is_running(n["pid"]) for n in nodes), 5)
    else:
        assert child.returncode == 0
        assert not any(is_running(node["pid"]) or Path(node["torrc"]).exists() for node in nodes)


def test_up_reports_a_death_and_the_node_can_be_started_by_hand():
    with started() as child:
        ready = json.loads(child.stdout.readline())
        middle = ready["nodes"][2]
        os.kill(middle["pid"], signal.SIGKILL)
        assert b"middle has died" in child.stderr.readline()
        with process([pqntor(), "node", "-f", middle["torrc"]]):
            assert curl(ready["socks"], "--retry", "3", "--retry-all-errors", ready["origin"])


def test_up_keeps_its_identities_and_ports_in_a_folder(tmp_path):
    folder = tmp_path / 'a "net" #1'
    runs = []
    for _ in range(2):
        with up("--dir", folder, "--relays", "4") as ready:
            runs.append((ready["tor_lines"], [(n["fingerprint"], n["or"]) for n in ready["nodes"]]))
            assert "another network runs there" in complaint(1, "up", "--dir", folder)
    assert runs[0] == runs[1]
    assert {file.stat().st_mode & 0o077 for file in folder.rglob("*")} == {0}


def test_up_refuses_in_one_line(plain):
    for flag in ("--socks", "--control", "--origin"):
        assert f"{plain['socks']} is in use" in complaint(1, "up", flag, plain["socks"])
    assert "hybrid" in complaint(2, "up", "--suite", "kyber")
    assert "one-pass needs" in complaint(2, "up", "--suite", "ntor", "--build", "one-pass")


@pytest.mark.parametrize("suite", ["hybrid", "pq512", "pq768", "pq1024", "ntor", "unauth512"])
def test_get_and_status_on_each_suite(suite):
    with up("--suite", suite) as ready:
        fetched = command("get", f"{ready['origin']}/bytes/300000", "--socks", ready["socks"])
        report = json.loads(run(pqntor(), "status", "--json", "--control", ready["control"]))
        table = run(pqntor(), "status", "--control", ready["control"])
    assert fetched.stdout == pattern(300_000)
    hops = [(hop["nickname"], hop["suite"], hop["pq"]) for hop in report["circuits"][0]["hops"]]
    assert hops == [(name, suite, suite != "ntor") for name in ("guard", "middle", "exit")]
    assert re.search(rf"3 +exit +{suite} +{'no' if suite == 'ntor' else 'yes'} ", table)


def test_a_failed_get_leaves_the_file_alone(plain, tmp_path):
    file = tmp_path / "kept"
    file.write_text("before")
    get = ("get", "--socks", plain["socks"], "-o", file)
    assert "404" in complaint(1, *get, f"{plain['origin']}/missing")
    assert "refused" in complaint(1, *get, "127.0.0.1:1")
    assert (list(tmp_path.iterdir()), file.read_text()) == ([file], "before")
    run(pqntor(), *get, f"{plain['origin']}/bytes/10")
    assert file.read_bytes() == pattern(10)


def test_get_checks_the_servers_certificate(plain, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    run(
        *("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"),
        *("-keyout", key, "-out", certificate),
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        get = (
            "get",
            "--socks",
            plain["socks"],
            f"https://127.0.0.1:{server.server_port}/Cargo.toml",
        )
        assert "certificate" in complaint(1, *get)
        trusting = command(*get, env={"SSL_CERT_FILE": str(certificate)})
        server.shutdown()
    assert trusting.stdout == Path("Cargo.toml").read_bytes()


def test_logs_name_no_destination(plain):
    with pytest.raises(RuntimeError):
        curl(plain["socks"], "http://127.0.0.77:1/")
    assert not any("127.0.0.77" in Path(node["log"]).read_text() for node in plain["nodes"])


@pytest.mark.skipif(not PAPER.exists(), reason="the paper is not in ../shared")
@pytest.mark.parametrize("listing", ["A5", "A6"])
def test_the_torrcs_of_berger_et_al(listing, tmp_path):
    printed = re.search(
        rf"^Listing {listing}\..*?```\n(.*?)```", PAPER.read_text(), re.MULTILINE | re.DOTALL
    )[1]
    # The typesetter wrapped each DirAuthority line twice, the first time inside a fingerprint.
    joined = re.sub(r"\n +(.*)\n +", r"\1 ", printed)
    torrc = tmp_path / "torrc"
    if "ClientOnlv" in joined:
        torrc.write_text(joined)
        refusal = complaint(2, "node", "-f", torrc, "--verify-config")
        assert re.search(r"line 12: .*did you mean ClientOnly", refusal)
    torrc.write_text(joined.replace("ClientOnlv", "ClientOnly"))
    done = command("node", "-f", torrc, "--verify-config", text=True)
    assert (done.returncode, done.stdout) == (0, "Configuration was valid\n")
    assert "RunAsDaemon has no effect under `pqntor node`" in done.stderr
