"""What `--allow` lets a model file run."""

import importlib.util
import pickle
import py_compile
import shlex
import statistics
import subprocess
import sys

import pytest
from support.kernels import ROOT
from support.runs import array_manifest, command, refusal

from lipread.common.targets import allowing, resolve_target
from lipread.errors import InputError

MUST_NOT_RUN = "raise AssertionError('a file that was not allowed ran')"


def write(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source)
    return path


def returning(value, name="states"):
    return f"def {name}():\n    return {value}\n"


def resolved(target, *allowed):
    with allowing(allowed):
        return resolve_target(target)


def test_a_file_runs_and_nothing_beside_it(tmp_path):
    file = write(tmp_path / "sizes.py", MUST_NOT_RUN)
    py_compile.compile(file, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    write(file, "from shutil import rmtree\n" + returning(8))
    for name in "__init__.py", "sizes/__init__.py", "sizes/more.py":
        write(tmp_path / name, MUST_NOT_RUN)
    states = resolved("sizes.states", file)
    assert states() == 8
    for target, reason in [
        ("sizes.more.states", "--allow"),
        ("sizes.rmtree", "defines no such"),
        (f"{states.__module__}.states", "must be a module and a name"),
    ]:
        with pytest.raises(InputError, match=reason):
            resolved(target, file)


def test_a_package_runs_and_not_the_file_beside_it(tmp_path):
    write(tmp_path / "sizes.py", MUST_NOT_RUN)
    write(tmp_path / "sizes/more.py", returning(8))
    with pytest.raises(InputError, match="in its place"):
        resolved("sizes.more.states", tmp_path / "sizes")
    write(tmp_path / "sizes/__init__.py", "")
    assert resolved("sizes.more.states", tmp_path / "sizes")() == 8


def test_a_file_may_have_the_name_of_a_standard_module(tmp_path):
    source = "import statistics\n" + returning("statistics.mean([7, 9])")
    file = write(tmp_path / "statistics.py", source)
    assert resolved("statistics.states", file)() == 8
    with pytest.raises(InputError, match="defines no such"):
        resolved("statistics.mean", file)
    assert sys.modules["statistics"] is statistics


def test_files_of_one_name_and_their_siblings_are_kept_apart(tmp_path):
    files = []
    for name in "ab":
        write(tmp_path / name / "parts/value.py", f"VALUE = {name!r}")
        write(tmp_path / name / "early.py", "from parts.value import VALUE")
        late = f"def {name}():\n    import parts.value\n    return parts.value.VALUE\n"
        source = "import early\n" + returning("early.VALUE") + late
        files.append(write(tmp_path / name / "sizes.py", source))
    assert [resolved("sizes.states", file)() for file in files * 2] == [*"abab"]
    assert [resolved(f"sizes.{name}", *files)() for name in "ab"] == [*"ab"]
    with pytest.raises(InputError, match="allow only one"):
        resolved("sizes.states", *files)


@pytest.mark.parametrize("allowed", ["sizes.py", "sizes", "sizes.states"])
def test_other_code_cannot_import_from_the_folder(tmp_path, monkeypatch, allowed):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [entry for entry in sys.path if entry not in ("", ".")])
    write(tmp_path / "optional_extra.py", MUST_NOT_RUN)
    source = "from importlib.util import find_spec\nSEEN = find_spec('optional_extra')\n"
    write(tmp_path / "sizes.py", source + returning("SEEN"))
    assert resolved("sizes.states", allowed)() is None
    assert importlib.util.find_spec("optional_extra") is None


def test_a_file_that_the_program_imported_is_not_run_again(tmp_path, monkeypatch):
    file = write(tmp_path / "imported_before.py", returning(8))
    other = write(tmp_path / "other/imported_before.py", returning(9))
    monkeypatch.syspath_prepend(tmp_path)
    states = importlib.import_module("imported_before").states
    assert resolved("imported_before.states", file) is states
    assert resolved("imported_before.states", other)() == 9


def test_a_spawned_worker_can_unpickle_what_a_file_defines(tmp_path):
    write(tmp_path / "é 1.0/value.py", "VALUE = 8")
    file = write(tmp_path / "é 1.0/sizes.py", "from value import VALUE\n" + returning("VALUE"))
    worker = [sys.executable, "-c", "import pickle, sys; print(pickle.load(sys.stdin.buffer)())"]
    pickled = pickle.dumps(resolved("sizes.states", file))
    assert int(subprocess.check_output(worker, input=pickled, cwd=ROOT)) == 8


def test_a_class_can_be_allowed_alone():
    assert resolved("torch.nn.GELU", "torch.nn.GELU").__name__ == "GELU"
    for target in "torch.nn.GLU", "torch.nn.GELUs", "torch.load":
        with pytest.raises(InputError, match=f"--allow {target} "):
            resolved(target, "torch.nn.GELU")


NET = """
from torch import nn
from lipread.recognisers import WordRecogniser

class Net(WordRecogniser):
    def __init__(self, width, words, activation):
        super().__init__(width, words)
        self.layers = nn.Sequential(activation, nn.Linear(width, len(words)))

    def fit(self, batches, generator, group=None):
        return [0.0]

    def forward(self, batch):
        return self.layers(batch.x[:, 0]).log_softmax(-1)
"""


@pytest.mark.parametrize(
    ("module", "path"), [("net", "net.py"), ("code", "code.py"), ("nets.small", "nets")]
)
def test_the_printed_command_allows_what_the_model_needs(tmp_path, module, path):
    own, manifest = tmp_path / "my own", array_manifest(tmp_path / "data")
    write(own / f"{module.replace('.', '/')}.py", NET)
    write(own / "model/net.yaml", f"_target_: {module}.Net\nactivation:\n  _target_: torch.nn.GELU")
    places = f"--config-dir={own}", f"data.root={manifest}", f"run_dir={tmp_path}/run"
    output = command("train", *places, "data=manifest", "model=net", "protocol=once")
    _, predict, run, _, *flags = shlex.split(output.partition("To read new clips:")[2])
    assert flags == ["--allow", str(own / path), "--allow", "torch.nn.GELU"]
    clip = tmp_path / "data/0.npy"
    assert command(predict, run, clip, *flags).startswith(f"{clip}: ")
    assert "--allow torch.nn.GELU" in refusal(command, predict, run, clip, *flags[:2])
