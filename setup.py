"""What pyproject.toml cannot say: found packages, and one more that lives elsewhere.

`configs/` is installed as `lipread.configs`, because another distribution owns that import name.
"""

from setuptools import find_packages, setup

LIBRARIES = ["diffnet*", "hmm*", "lipread*", "manifold*", "seqbatch*", "tracking*"]

setup(
    packages=[*find_packages(include=LIBRARIES), "lipread.configs"],
    package_dir={"lipread.configs": "configs"},
)
