"""Starts a model in this fresh process, and prints the time of each step as JSON.

The clock starts before any import of NumPy or of an engine.
"""

import json
import sys
import time


def main(engine: str, model: str, image: str, result: str) -> None:
    marks = [time.perf_counter()]
    if engine == "onnxruntime":
        import onnxruntime

        def start(path):
            session = onnxruntime.InferenceSession(path)
            return lambda x: session.run(None, {session.get_inputs()[0].name: x})[0]
    else:
        import fusec

        start = getattr(fusec, engine)
    import numpy as np

    marks.append(time.perf_counter())
    call = start(model)
    marks.append(time.perf_counter())
    x = np.load(image)
    y = call(x)
    marks.append(time.perf_counter())
    call(x)
    marks.append(time.perf_counter())
    np.save(result, y)
    compiled = "xdsl" in sys.modules

    from benchmarks.worker import peak_memory

    steps = np.diff(marks).tolist()
    print(json.dumps({"steps": steps, "peak_bytes": peak_memory(), "compiled": compiled}))


if __name__ == "__main__":
    main(*sys.argv[1:])
