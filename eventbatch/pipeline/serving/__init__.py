"""Use a fitted state again.

`encode.py` is the place to start: the rows of some requests come in, and one batch goes out.

- Once for a state: `inference.py` cuts a spec down to its inputs, and `plan.py` opens it.
- For each call: `intake.py` and `records.py` take the rows, and `together.py` lets several requests share a batch.
- What a request must bring: `requirements.py`, `fetches.py`, `reach.py`, and `known_options.py`, where a new key of the
  spec is listed. `deployment.py` checks logged requests.
- Behind the other methods of `Fitted`: `encoder_info.py`, `pinning.py`, `exporting.py` and `weights.py`.
- `onnx.py` exports a model.
"""
