"""Shipped files are uploaded once, unpacked once, kept within limits, and shared with no other user."""

import ctypes
import hashlib
import io
import os
import random
import select
import shutil
import signal
import subprocess
import sys
import sysconfig
import tarfile
import venv
from pathlib import Path

import pytest
from harness import CHECKOUT, INTERRUPTED, ONE_MAP_A_FILE, OVER_LIMIT, PATIENCE, lines, script, wait_until, write

MIB = 2**20
IN_OPEN = 0x20
#: Tells one copy of a file from any other, even one that was given the same inode.
IDENTITY = "stat -L -c %i/%z"


@pytest.fixture
def one_node(start_cluster):
    return start_cluster("--nodes", 1)


@pytest.fixture(params=["heddle", "one_node"], ids=["embedded", "cluster"])
def anywhere(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["embedded", "cluster"])
def configured(request, heddle, start_cluster, tmp_path):
    """Returns a command line, the options that it needs, and its cache's folder."""

    def start(config):
        options = ["--config", write("config.yaml", config)]
        if request.param == "embedded":
            return heddle, options, tmp_path / "cache/heddle/files"
        cluster = start_cluster("--nodes", 1, *options)
        return cluster, [], cluster.folder / "node-1/cache"

    return start


def noise(size, seed=1):
    return random.Random(seed).randbytes(size)


def write_archive(path, files, modes=None):
    with tarfile.open(path, "w:gz" if path.endswith("gz") else "w") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size, info.mode = len(content), (modes or {}).get(name, 0o644)
            archive.addfile(info, io.BytesIO(content))


def run(heddle, command, *files, options=(), **more):
    shipped = [word for file in files for word in ("--file", file)]
    return heddle("run", *options, *shipped, "--", "sh", "-ec", command, **more).out


def with_archive(heddle, archive, command, *options, code=0):
    """Runs `command` as a mapper, beside the archive unpacked as `env`. Returns its lines, or the failure."""
    write("in", "x\n")
    shutil.rmtree("out", ignore_errors=True)
    words = ["-archives", f"{archive}#env", "-mapper", script("map.sh", f"set -e; {command}"), "-numReduceTasks", 0]
    result = heddle.streaming(*ONE_MAP_A_FILE, *options, *words, code=code)
    return [line.decode().rstrip("\t") for line in lines()] if code == 0 else result


def staged(cluster):
    """The identity of each whole file that the ResourceManager has, by hash."""
    files = [path for path in cluster.folder.glob("resourcemanager/staging/*") if not path.suffix]
    return {path.name[-64:]: path.stat().st_ino for path in files}


def hash_of(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def await_staged(cluster, names, among):
    def found():
        return [name for name in among if any(cluster.folder.glob(f"resourcemanager/staging/*-{hash_of(name)}"))]

    wait_until(lambda: found() == list(names), f"of {among}, only {names} are staged")


def await_cached(cache, markers):
    def found():
        return sorted(name for _, _, names in os.walk(cache) for name in names if name.startswith("marker-"))

    wait_until(lambda: found() == [f"marker-{name}" for name in markers], f"the cache has only {markers}")


def bytes_read(heddle, *words):
    """What a command and its children read. The shell that waits for them inherits their count."""
    counting = ["sh", "-c", '"$@" && grep rchar /proc/$$/io', "sh"]
    return int(heddle(*words, under=counting).out.split()[-1])


def test_a_python_environment_runs_from_its_archive_and_is_unpacked_once(anywhere):
    version = f"python{sysconfig.get_python_version()}"
    unwanted = shutil.ignore_patterns("__pycache__", "test", "config-*", "site-packages", "lib2to3", "idlelib")
    shutil.copytree(sysconfig.get_path("stdlib"), f"source/lib/{version}", symlinks=True, ignore=unwanted)
    write(f"source/lib/{version}/fitted.py", "ANSWER = 42\n")
    write("source/secret", "").chmod(0o600)
    write(f"source/bin/{version}", Path(sys.executable).read_bytes(), executable=True)
    os.symlink(version, "source/bin/python")
    os.link(f"source/bin/{version}", "source/bin/twin")
    subprocess.run(["tar", "-cf", "env.tar", "-C", "source", "."], check=True)
    shutil.rmtree("source")

    program = "import fitted, json, os, sys; print(json.dumps([fitted.ANSWER, os.path.samefile(sys.prefix, 'env')]))"
    command = f"""env/bin/python -I -c "{program}"; readlink env/bin/python
        stat -c '%a %h' env/bin/twin env/secret; ls env/lib/*/__pycache__ | grep -c fitted; {IDENTITY} env/secret"""
    first = with_archive(anywhere, "env.tar", command)
    assert first[:5] == ["[42, true]", version, "755 2", "600 1", "1"]
    assert with_archive(anywhere, "env.tar", command) == first


def test_a_virtual_environment_is_shipped_as_it_is(anywhere):
    venv.create("env", symlinks=True)
    write(f"env/lib/python{sysconfig.get_python_version()}/site-packages/fitted.py", "print(__file__)\n")
    found = run(anywhere, "env/bin/python fit.py", "env", write("fit.py", "import fitted\n"))
    assert found.endswith("/fitted.py\n") and not found.startswith(os.getcwd())


def test_modes_are_kept_whatever_the_umask_but_never_setuid(anywhere):
    modes = {"open": 0o666, "closed": 0o400, "inner/setuid": 0o6755}
    write_archive("env.tar", dict.fromkeys(modes, b"x"), modes)
    said = with_archive(anywhere, "env.tar", "stat -c %a env/open env/closed env/inner/setuid env/inner")
    assert said == ["666", "400", "755", "755"]


def test_a_shipped_folder_keeps_its_links(anywhere):
    os.link(script("folder/tool", "echo ran"), "folder/twin")
    os.symlink("tool", "folder/alias")
    command = "folder/twin; readlink folder/alias; stat -c %h folder/tool"
    assert run(anywhere, command, "folder") == "ran\ntool\n2\n"


def test_a_script_imports_the_module_that_was_shipped_beside_it(anywhere):
    files = write("main.py", "import helper\n"), write("helper.py", "print('imported')\n")
    assert run(anywhere, f"{sys.executable} main.py", *files) == "imported\n"


@pytest.mark.parametrize("shipped", ["folder", "folder/large"])
def test_what_has_not_changed_is_not_read_again(anywhere, shipped):
    size = write("folder/large", noise(16 * MIB)).stat().st_size
    words = ["run", "--file", shipped, "--", "true"]
    assert bytes_read(anywhere, *words) > size
    assert bytes_read(anywhere, *words) < size / 4


@pytest.mark.parametrize("shipped", ["folder#it", "folder/large#it"])
def test_an_edit_that_keeps_size_and_time_is_shipped(anywhere, shipped):
    large = write("folder/large", noise(9 * MIB))
    for word in (b"one", b"two"):
        before = large.stat()
        with large.open("r+b") as file:
            file.write(word)
        os.utime(large, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert run(anywhere, "head -c 3 $(find -L it -type f)", shipped) == word.decode()


def test_a_damaged_or_unwritable_cache_folder_costs_only_time(heddle, tmp_path):
    write("folder/large", noise(9 * MIB))
    check = f"cmp folder/large {Path.cwd()}/folder/large"
    run(heddle, check, "folder")
    hashes = tmp_path / "cache/heddle/hashes"
    hashes.write_bytes(hashes.read_bytes().translate(bytes.maketrans(b"ab", b"ba")))
    run(heddle, check, "folder")
    run(heddle, check, "folder", env={"XDG_CACHE_HOME": str(write("a-file", ""))})


SPOILERS = {
    "edit": "printf CHANGED | dd of=folder/inner/data conv=notrunc status=none",
    "edit in disguise": "cp -p folder/inner/data old; echo CHANGED > folder/inner/data; touch -r old folder/inner/data",
    "add": "touch folder/inner/more",
    "remove": "rm -r folder/inner",
    "lock": "chmod 0 folder/inner",
    "large file": "chmod u+w large; printf CHANGED | dd of=large conv=notrunc status=none",
    "small file": "chmod u+w small; echo CHANGED > small",
}


def test_a_job_that_changes_its_files_spoils_no_later_job(anywhere):
    files = "folder", write("large", noise(2 * MIB)), write("small", "shipped\n")
    write("folder/inner/data", "shipped\n")
    look = "ls folder/inner; stat -c %a folder/inner; cat folder/inner/data small large | cksum"
    clean = run(anywhere, look, *files)
    for name, spoiler in SPOILERS.items():
        run(anywhere, spoiler, *files)
        assert run(anywhere, look, *files) == clean, name


def test_a_running_job_keeps_its_changes_and_a_new_job_does_not_see_them(anywhere, gate):
    write("folder/data", "shipped\n")
    command = f"echo changed > folder/data; {gate.wait}; cat folder/data"
    first = anywhere.start("run", "--cpus", 0.1, "--file", "folder", "--", "sh", "-c", command)
    gate.await_arrivals()
    assert run(anywhere, "cat folder/data", "folder", options=["--cpus", 0.1]) == "shipped\n"
    gate.open()
    assert first.finish().out == "changed\n"


def test_commands_that_start_together_share_one_copy(anywhere):
    write("folder/large", noise(12 * MIB))
    words = ["run", "--cpus", 0.1, "--file", "folder", "--", *IDENTITY.split(), "folder/large"]
    jobs = [anywhere.start(*words) for _ in range(4)]
    assert len({job.finish().out for job in jobs}) == 1


def test_the_least_recently_used_archive_goes_first_by_its_unpacked_size(configured):
    heddle, options, cache = configured("nodes: {cache_size: 5M}")
    for name in "abc":
        write_archive(f"{name}.tgz", {f"marker-{name}": bytes(2 * MIB)})
    for name in "abac":
        with_archive(heddle, f"{name}.tgz", "true", *options)
    await_cached(cache, "ac")


def test_a_file_in_use_outlasts_the_limit_and_goes_afterwards(configured, gate):
    heddle, options, cache = configured("nodes: {cache_size: 1M}")
    options = [*options, "--cpus", 0.1]
    for name in "ab":
        write(f"{name}/marker-{name}", bytes(2 * MIB))
    first = heddle.start("run", *options, "--file", "a", "--", "sh", "-c", f"{gate.wait}; wc -c < a/marker-a")
    gate.await_arrivals()
    run(heddle, "true", "b", options=options)
    await_cached(cache, "a")
    gate.open()
    assert int(first.finish().out) == 2 * MIB
    await_cached(cache, "")


@pytest.mark.parametrize("way", ["one huge file", "many folders"])
def test_an_archive_that_unpacks_to_an_absurd_size_is_stopped(configured, way):
    heddle, options, cache = configured("nodes: {cache_size: 1M}")
    with open("sparse", "wb") as file:
        file.truncate(2**40 if way == "one huge file" else 0)
    subprocess.run(["tar", "-cSf", "bomb.tar", "sparse"], check=True)
    if way == "many folders":
        write_archive("bomb.tar", {"d/" * 200_000 + "file": b""})
    result = with_archive(heddle, "bomb.tar", "true", *options, code=None)
    assert result.code > 0
    assert "unpacks to more than 256 MiB" in result.err and "nodes.cache_size" in result.err
    wait_until(lambda: not list(cache.glob("*/*")), "nothing of it is left")


def test_an_interrupt_ends_the_wait_for_another_commands_copy(heddle, tmp_path):
    write("folder/data", "shipped\n")
    run(heddle, "true", "folder")
    (seal,) = tmp_path.glob("cache/heddle/files/*/*.seal")
    holding = ["flock", seal, "sh", "-c", "echo; read _"]
    with subprocess.Popen(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as maker:
        maker.stdout.readline()
        watch = ctypes.CDLL(None).inotify_init()
        assert ctypes.CDLL(None).inotify_add_watch(watch, bytes(seal), IN_OPEN) >= 0
        job = heddle.start("run", "--file", "folder", "--", "true")
        assert select.select([watch], [], [], PATIENCE)[0], "it never looked into the cache"
        os.close(watch)
        job.send_signal(signal.SIGINT)
        job.finish(INTERRUPTED)


def test_both_caches_survive_a_restart_but_nothing_half_made_does(start_cluster, request, tmp_path):
    cluster = start_cluster("--nodes", 1, within=request.getfixturevalue("site") if os.geteuid() == 0 else tmp_path)
    for name in ("whole", "half"):
        write(f"{name}/marker-{name}", noise(MIB, name))
    look = f"{IDENTITY} whole/* half/*"
    before, uploaded = run(cluster, look, "whole", "half").splitlines(), staged(cluster)
    for daemon in cluster.daemons():
        cluster.kill_daemon(daemon)
    (half,) = cluster.folder.glob("node-1/cache/*/*/marker-half")
    write(f"{half.parent}.seal", "")
    write(half.parent.with_name("application_1_0001-abc"), "")
    write(cluster.folder / "resourcemanager/staging" / f"00-{64 * '0'}.part", "")
    cluster.up()
    after = run(cluster, look, "whole", "half").splitlines()
    assert after[0] == before[0] and after[1] != before[1]
    assert staged(cluster) == uploaded


def test_a_staged_file_that_was_deleted_is_uploaded_again(one_node):
    write("small", "shipped\n")
    run(one_node, "true", "small")
    for path in one_node.folder.glob("resourcemanager/staging/*"):
        path.unlink()
    assert run(one_node, "cat small", "small") == "shipped\n"


def test_staged_files_go_least_recently_used_first_even_across_a_restart(start_cluster):
    cluster = start_cluster("--nodes", 1, "--config", write("config.yaml", "limits: {staged_bytes: 5M}"))
    for name in "abcd":
        write(name, noise(2 * MIB, name))
    for name in "abac":
        run(cluster, "true", name)
    await_staged(cluster, "ac", among="abcd")
    run(cluster, "true", "a")
    cluster("cluster", "down")
    cluster.up()
    run(cluster, "true", "d")
    await_staged(cluster, "ad", among="abcd")


def test_a_shipment_past_the_quota_is_refused_before_it_is_read(start_cluster, gate):
    cluster = start_cluster("--nodes", 1, "--config", write("config.yaml", "limits: {staged_bytes: 3M}"))
    with open("huge", "wb") as file:
        file.truncate(2**42)  # Hashing it would take an hour.
    for name in "ab":
        write(name, noise(2 * MIB, name))
    for files in (["huge"], ["a", "b"]):
        refusal = cluster("run", *(f"--file={name}" for name in files), "--", "true", code=OVER_LIMIT).err
        assert "a user may stage 3 MiB" in refusal and "limits.staged_bytes" in refusal
    cluster("submit", write("app.yaml", "files: huge\nmaster: {command: 'true'}\n"), code=OVER_LIMIT)
    assert list(cluster.folder.glob("resourcemanager/staging/*")) == []

    holder = cluster.start("run", "--file", "a", "--", "sh", "-c", gate.wait)
    gate.await_arrivals()
    assert "unfinished applications hold 2 MiB" in cluster("run", "--file", "b", "--", "true", code=OVER_LIMIT).err
    gate.open()
    holder.finish()
    run(cluster, "true", "b")


STOCK_CLIENT = """
import hashlib, struct, sys
from thrift.protocol.TCompactProtocol import TCompactProtocol
from thrift.transport import TSocket, TTransport
from heddle.wire.client import ClientProtocol
from heddle.wire.staging import StagingProtocol, ttypes as staging
from heddle.wire.types import Session, ttypes as types

socket = TSocket.TSocket(unix_socket=sys.argv[1])
transport = TTransport.TFramedTransport(socket)
transport.open()
protocol = TCompactProtocol(transport)
Session.Client(protocol).hello(types.Hello(version=1))
first, second = (ClientProtocol.Client(protocol).new_application(types.Empty()).application_id for _ in "12")

def send(application, content, offset, piece):
    socket.write(struct.pack(">I", 1 << 31 | len(piece)) + piece)
    request = staging.StageFileRequest(application, hashlib.sha256(content).hexdigest(), len(content), offset)
    try:
        return StagingProtocol.Client(protocol).stage_file(request).offset
    except types.Error as error:
        return types.ErrorCode._VALUES_TO_NAMES[error.code]

def wanted(application, content):
    file = types.StagedFile("name", hashlib.sha256(content).hexdigest(), len(content))
    request = staging.OfferFilesRequest(application, [file])
    return list(StagingProtocol.Client(protocol).offer_files(request).wanted.values())

assert send(first, b"abcdef", 0, b"abc") == 3
assert send(first, b"abcdef", 0, b"abc") == 3, "a repeat"
assert send(first, b"abcdef", 5, b"f") == 3, "a gap"
assert wanted(second, b"abcdef") == [3], "another application goes on from there"
assert send(second, b"abcdef", 3, b"deX") == "INVALID"
assert wanted(first, b"abcdef") == [0]
assert send(first, b"abcdef", 0, b"abcdefg") == "INVALID"
assert send(first, b"abcdef", 0, b"abcdef") == 6
assert wanted(second, b"abcdef") == [] and send(second, b"abcdef", 0, b"") == 6
assert send(first, b"", 0, b"") == 0 and wanted(first, b"") == []
contents = [b"%04d" % number for number in range(257)]
assert [send(first, content, 0, content[:1]) for content in contents] == [1] * 256 + ["LIMIT"]
assert all(send(first, content, 1, content[1:]) == 4 for content in contents[:-1])
"""


def test_a_stock_thrift_client_can_resume_an_upload_and_cannot_begin_too_many(one_node):
    for name in ("client", "staging"):
        subprocess.run(["thrift", "-r", "--gen", "py", "-out", ".", CHECKOUT / f"thrift/{name}.thrift"], check=True)
    address = os.path.relpath(one_node.folder / "resourcemanager.socket")
    subprocess.run(["/usr/bin/python3", "-c", STOCK_CLIENT, address], check=True, timeout=PATIENCE)


def test_tenants_share_no_copy_and_cannot_reach_each_others(start_shared_cluster):
    cluster, first, second = start_shared_cluster("--nodes", 1)
    paths = []
    for tenant in (first, second):
        tenant.write("folder/data", "private\n")
        tenant.write("large", noise(2 * MIB))
        said = run(tenant, "stat -L -c %u folder/data large; realpath folder/data", "folder", "large").split()
        assert said[:2] == [str(tenant.uid)] * 2
        paths.append(Path(said[2]))
    assert len(list(cluster.folder.glob(f"resourcemanager/staging/*-{hash_of(first.home / 'large')}"))) == 2
    assert {path.lstat().st_uid for path in paths[0].parents[1].rglob("*")} == {first.uid}

    tries = [f"cat {paths[0]}", *(f"ls {folder}" for folder in paths[0].parents[:3])]
    tries.append(f"ls {cluster.folder}/resourcemanager/staging")
    said = run(second, "; ".join(f"{command} 2>&1 || true" for command in tries))
    assert [line.endswith("Permission denied") for line in said.splitlines()] == [True] * len(tries)


def test_links_that_a_tenant_puts_in_their_cache_lead_the_node_nowhere(start_shared_cluster, site):
    _, tenant, _ = start_shared_cluster("--nodes", 1, "--config", write("config.yaml", "nodes: {cache_size: 3M}"))
    canary = write(site / "roots/canary", "intact")
    tenant.write("a/marker-a", bytes(2 * MIB))
    tenant.write("b/marker-b", bytes(2 * MIB))
    plant = f"""it=$(realpath a); rm -r $it; ln -s {canary.parent} $it; ln -s {canary} $it.part
        ln -s {canary} $it-link.seal; mkfifo $it-pipe.seal; echo $it"""
    folder = Path(run(tenant, plant, "a").strip()).parent
    assert run(tenant, "ls a/", "a") == "marker-a\n"
    run(tenant, "true", "b")
    await_cached(folder, "b")
    assert canary.read_text() == "intact"
    for planted in folder.glob("*-[lp]i??.seal"):
        planted.unlink()


def test_all_users_together_stay_within_the_total(start_shared_cluster):
    config = write("config.yaml", "limits: {staged_bytes: 3M, total_staged_bytes: 3M}")
    cluster, first, second = start_shared_cluster("--nodes", 1, "--config", config)
    files = [tenant.write("large", noise(2 * MIB, tenant.name)) for tenant in (first, second)]
    holder = first.detach("run", "--file", "large", "--", "sleep", "1000")
    assert "limits.total_staged_bytes" in second("run", "--file", "large", "--", "true", code=OVER_LIMIT).err
    first("app", "kill", holder)
    first("app", "wait", holder, code=None)
    run(second, "true", "large")
    await_staged(cluster, files[1:], among=files)
