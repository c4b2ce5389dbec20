import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "imports",
    [
        "import steelyard; assert 'gymnasium' not in sys.modules; import gymnasium",
        "import gymnasium, steelyard",
        "import steelyard.envs.registration, gymnasium",
    ],
)
def test_the_built_in_ids_are_registered_in_any_import_order(imports):
    code = f"import sys; {imports}; print(gymnasium.spec('steelyard/Minecart-v0').id)"
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output == "steelyard/Minecart-v0\n"
