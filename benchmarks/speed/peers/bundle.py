"""What each peer loads: the scaler, a threshold and the network. Peers import nothing of the product."""

import json
from operator import itemgetter
from pathlib import Path

import numpy as np
import onnxruntime

BEST_BATCH = 256


class Bundle:
    def __init__(self, folder, threads=1):
        self.folder = Path(folder)
        facts = json.loads((self.folder / "peer.json").read_text())
        self.sensors, self.lookback, self.threshold = facts["sensors"], facts["lookback"], facts["threshold"]
        self.centre, self.scale = np.array(facts["centre"]), np.array(facts["scale"])
        self.client = facts["client"]
        self.values_of = itemgetter(*self.sensors)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(str(self.folder / "network.onnx"), options)

    def scaled(self, values):
        return ((np.asarray(values) - self.centre) / self.scale).astype(np.float32)

    def errors(self, windows):
        parts = (windows[start : start + BEST_BATCH] for start in range(0, len(windows), BEST_BATCH))
        return np.concatenate(
            [self.session.run(None, {"windows": np.ascontiguousarray(p)})[0] for p in parts]
        )
