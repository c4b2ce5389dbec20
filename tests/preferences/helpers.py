import numpy as np

from steelyard.preferences.parsing import make_schedule

OBJECTIVES = ("cost", "carbon", "wear")
CSV_TEXT = "step,cost,carbon,wear\n0,1,0,0\n5000,0.5,0.25,0.25\n"


def get_weights(spec, indices, seed=0, objectives=OBJECTIVES):
    return make_schedule(spec, objectives, seed).get_weights(np.array(indices))


def write_csv_file(directory, text):
    path = directory / "weights.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path
