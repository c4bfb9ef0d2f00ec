# /// script
# requires-python = "==3.11.*"
# dependencies = ["diffprivlib==0.6.6", "scikit-learn==1.5.2"]
# ///
"""diffprivlib's KMeans, which needs a curator who sees every row. Prints the runs' centroids as a JSON line.

The rows are a .npy file of values from 0 to 1.
"""

import argparse
import json

import numpy as np
from diffprivlib.models import KMeans

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", required=True)
parser.add_argument("--clusters", type=int, required=True)
parser.add_argument("--epsilon", type=float, default=1.0)
parser.add_argument("--runs", type=int, default=20)
options = parser.parse_args()

rows = np.load(options.rows)
fitted = (
    KMeans(options.clusters, epsilon=options.epsilon, bounds=(0, 1), random_state=seed).fit(rows)
    for seed in range(options.runs)
)
print(json.dumps({"centroids": [model.cluster_centers_.tolist() for model in fitted]}))
