"""The package as a server gets it: a wheel of the files that Docker gets, with no extras."""

import fnmatch
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import sba_infer
from sba_infer import _native

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[1]


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def copy_dockers_context(folder):
    """Applies .dockerignore's rules in order, as Docker does: the last that matches decides."""
    files = set()
    for rule in (CHECKOUT / ".dockerignore").read_text().splitlines():
        if rule == "*":  # without a walk of the whole checkout
            files.clear()
        elif rule.startswith("!"):
            for path in CHECKOUT.glob(rule[1:]):
                files |= {file for file in (path, *path.rglob("*")) if file.is_file()}
        elif rule and not rule.startswith("#"):
            assert rule.startswith("**/"), f"this test cannot apply {rule}"
            files = {file for file in files if not fnmatch.filter(file.parts, rule[3:])}
    for file in files:
        (copy := folder / file.relative_to(CHECKOUT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    source = copy_dockers_context(tmp_path_factory.mktemp("context"))
    assert (source / "constraints.txt").exists()  # the Dockerfile installs by it
    # The install that runs these tests has compiled the core, so that one is copied in.
    build = sys.executable, "-m", "build", "--no-isolation", "-Cwheel.cmake=false"
    run(*build, "--outdir", folder, source, cwd=folder)  # via the sdist
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    pip = sys.executable, "-m", "pip", "--python", folder / "venv/bin/python"
    run(*pip, "install", "--no-compile", *folder.glob("*.whl"))
    shutil.copy(_native.__file__, next(folder.glob("venv/lib/*/site-packages/sba_infer")))
    (folder / "home").mkdir()
    return folder


def installed(folder, command, *arguments, status=0):
    environment = {"HOME": str(folder / "home"), "PATH": os.defpath}
    return run(
        folder / "venv/bin" / command, *arguments, status=status, cwd=folder, env=environment
    )


def test_the_source_archive_has_all_that_the_core_is_built_from(folder):
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    sources = [*CHECKOUT.glob("sba_infer/native/**/*.*"), *CHECKOUT.glob("toolchain/*.*")]
    assert {"CMakeLists.txt", *(str(path.relative_to(CHECKOUT)) for path in sources)} <= names


@pytest.mark.parametrize(("compiler", "fetched"), [(None, True), ("exit 1", True), ("", False)])
def test_a_compiler_is_fetched_only_where_none_works(python, tmp_path, compiler, fetched):
    if compiler is not None:
        (tmp_path / "c++").write_text(f"#!/bin/sh\n{compiler}\n")
        (tmp_path / "c++").chmod(0o755)
    code = """if True:
        import os, sys, build_backend
        os.chdir(sys.argv[1])
        print(build_backend.get_requires_for_build_wheel())
    """
    environment = {"PATH": str(tmp_path), "CXX": "", "PYTHONPATH": str(CHECKOUT / "toolchain")}
    assert ("ziglang" in python(code, CHECKOUT, **environment)) == fetched


def test_the_wheel_has_four_packages(folder):
    names = zipfile.ZipFile(next(folder.glob("*.whl"))).namelist()
    tops = {name.split("/")[0] for name in names if ".dist-info" not in name}
    assert tops == {"sba_infer", "sba_train", "sba_export", "sba_bench"}
    data = ("sba_train/examples/faq.tsv", "sba_infer/service/page.html")
    assert {*data, "sba_infer/backends/cuda/fused.cu"} <= set(names)


def test_the_ready_made_model_needs_nothing_more(folder):
    (folder / "faq.csv").write_text("question,answer\nHow do I get a refund?,Write to us.\n")
    installed(folder, "sba", "index", "base-1", "--data", "faq.csv", "--out", "faq.index")
    found = installed(folder, "sba", "search", "base-1", "faq.index", "how do I get my money back")
    assert "Write to us." in found.stdout
    assert "Not run: stock fp32" in installed(folder, "sba", "demo").stdout
    assert not list((folder / "home").iterdir())


def test_the_plain_install_scores_with_an_empty_home_folder(folder, bundle):
    scored = installed(folder, "sba", "score", bundle, "取消订单", "撤销订单", "--json")
    assert json.loads(scored.stdout)["score"] == sba_infer.load(bundle).score(
        "取消订单", "撤销订单"
    )
    assert not list((folder / "home").iterdir())
    assert not list(folder.glob("venv/lib/*/site-packages/torch"))


def test_a_gpu_request_on_the_plain_install_is_one_line(folder, bundle):
    score = ("sba", "score", bundle, "a", "b", "--backend")
    for command in ((*score, "cuda"), (*score, "onnx-cuda"), ("sba-build", bundle)):
        (line,) = installed(folder, *command, status=1).stderr.splitlines()
        assert "not installed" in line or "no GPU" in line


def test_a_missing_extra_is_one_line(folder, checkpoint, bundle):
    assert "train" in installed(folder, "sba", "--help").stdout
    for command in (("sba-export", checkpoint), ("sba", "demo", "--out", "demo.sba")):
        (line,) = installed(folder, *command, status=1).stderr.splitlines()
        assert "torch is not installed" in line
        assert "[train]" in line
    (folder / "texts.txt").write_text("one text\n")
    encode = ("encode", bundle, "--data", "texts.txt", "--out", "vectors.npy", "--ray")
    for extra, command in (("serve", ("serve", bundle)), ("ray", encode)):
        assert f"[{extra}]" in installed(folder, "sba", *command, status=1).stderr.splitlines()[-1]
