import re
import runpy

from support.kernels import ROOT


def test_the_training_loop_learns_which_way_a_circle_turns(capsys):
    runpy.run_path(str(ROOT / "examples/own_training_loop.py"), run_name="__main__")
    assert float(re.search(r"new sequences: ([\d.]+)%", capsys.readouterr().out)[1]) > 95
