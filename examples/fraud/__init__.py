"""Score each payment for fraud, from its user's history and its shop's recent past.

    python -m examples.fraud.train

`raw_files.py` stands in for a bank's exports. `fraud.yaml` is all that lies between those and the model in `train.py`.
"""
